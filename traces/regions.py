"""Part of a source, as a source."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from simulator import InputError
from simulator.compiler import Vector, compiled
from simulator.plugins import Block, Kind, Source, Symbols, Traits, Turns

ENDLESS = 2**62


def take_steps(blocks: Iterable[Block], traits: Traits, count: int) -> Iterator[Block]:
    """The first `count` steps, with the records that belong to them."""
    for block in blocks if count else ():
        if (total := block.total_steps(traits)) <= count:
            count -= total
            yield block
            continue
        steps = block.steps(traits)
        ends = np.cumsum(steps)
        beyond = int(np.searchsorted(ends, count, side="right"))
        wanted = count - int(ends[beyond] - steps[beyond])
        last = block[: beyond + (wanted > 0)]
        if wanted:
            assert last.kind[-1] == Kind.COMPUTE
            last = dataclasses.replace(last, address=last.address.copy())
            last.address[-1] = wanted
        yield last
        return


@compiled
def _clip(
    thread: Vector[np.int64], steps: Vector[np.int64], done: Vector[np.int64], first: int, end: int
) -> None:
    """Shorten each turn to its steps from `first` to `end`, counting them in `done`."""
    for turn in range(len(thread)):
        before = done[thread[turn]]
        done[thread[turn]] += steps[turn]
        steps[turn] = max(min(before + steps[turn], end) - max(before, first), 0)


class Region(Source):
    """`limit` steps of every thread, or of just `thread`, after the first `fast_forward`."""

    def __init__(
        self,
        source: Source,
        fast_forward: int = 0,
        limit: int | None = None,
        thread: int | None = None,
    ) -> None:
        source.require_whole()
        if fast_forward < 0 or (limit or 0) < 0:
            raise InputError("a region's start and length cannot be negative")
        if thread is not None and not 0 <= thread < source.threads:
            raise InputError(f"{source.name} has threads 0 to {source.threads - 1}, not {thread}")
        self.whole, self.first, self.limit, self.only = source, fast_forward, limit, thread
        self.name, self.traits, self.seeks = source.name, source.traits, source.seeks
        self.threads = source.threads if thread is None else 1

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        rest = self.whole.blocks(thread if self.only is None else self.only, self.first + start)
        if self.limit is None:
            return rest
        return take_steps(rest, self.traits, max(self.limit - start, 0))

    def order(self) -> Iterator[Turns] | None:
        order = self.whole.order() if self.only is None else None
        return None if order is None else self._clipped(order)

    def _clipped(self, order: Iterator[Turns]) -> Iterator[Turns]:
        done = np.zeros(self.threads, np.int64)
        end = min(self.first + (ENDLESS if self.limit is None else self.limit), ENDLESS)
        for turns in order:
            steps = turns.steps.copy()
            _clip(turns.thread, steps, done, min(self.first, ENDLESS), end)
            yield Turns(turns.thread[steps > 0], steps[steps > 0])
            if done.min() >= end:
                return

    @property
    def symbols(self) -> Symbols | None:
        return self.whole.symbols

    def files(self) -> list[Path]:
        return self.whole.files()

    def progress(self) -> float | None:
        return self.whole.progress()
