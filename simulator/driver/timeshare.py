"""A program with more threads than it has cores: thread t runs on core t modulo the cores."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from simulator.errors import InputError
from simulator.plugins.source import Source
from simulator.records import BARRIER, UNLOCK, Block, Traits, Turns, skip_steps

QUANTUM = 10_000  # steps per turn, where no order was recorded
BATCH = 2**18  # steps merged at once


class _Reader:
    """Takes a thread's records a given number of steps at a time."""

    def __init__(self, blocks: Iterator[Block], traits: Traits) -> None:
        self.blocks, self.traits, self.ended = blocks, traits, False
        self.rest: Block | None = None

    def take(self, count: int) -> Iterator[Block]:
        while not self.ended:
            block = self.rest or next(self.blocks, None)
            self.rest, self.ended = None, block is None
            if not block:
                continue
            window = block[: 2 * count + 64]  # so that a short turn does not scan a whole block
            ends = np.cumsum(window.steps(self.traits))
            cut = int(np.searchsorted(ends, count, side="right"))
            count -= int(ends[cut - 1]) if cut else 0
            yield block[:cut]
            self.rest = block[cut:]
            if cut < len(window):
                if count:  # the turn ends inside a run of arithmetic
                    yield dataclasses.replace(self.rest[:1], address=np.array([count], np.uint64))
                    self.rest = next(skip_steps([self.rest], self.traits, count))
                return


class TimeShared(Source):
    """One thread per core. Threads take turns in the recorded order, or else round robin.

    A mark is posted before it is waited for in that order, so no core waits for itself.
    """

    def __init__(self, program: Source, cores: int) -> None:
        self.program, self.threads = program, cores
        self.name, self.traits = program.name, program.traits

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        return skip_steps(self._merged(thread), self.traits, start)

    def order(self) -> Iterator[Turns] | None:
        order = self.program.order()
        return order and (Turns(turns.thread % self.threads, turns.steps) for turns in order)

    def _merged(self, core: int) -> Iterator[Block]:
        is_own = np.arange(self.program.threads) % self.threads == core
        own = np.flatnonzero(is_own)
        readers = {int(t): _Reader(self.program.blocks(int(t)), self.traits) for t in own}
        round_robin = itertools.repeat(Turns(own, np.full(len(own), QUANTUM)))
        for turns in itertools.chain(self.program.order() or (), round_robin):
            if all(reader.ended for reader in readers.values()):
                return
            mine = np.flatnonzero(is_own.take(turns.thread))
            threads, steps = turns.thread[mine], turns.steps[mine]
            edges = np.flatnonzero(np.diff(np.cumsum(steps) // BATCH)) + 1
            long = np.flatnonzero(steps > BATCH)
            edges = np.unique(np.concatenate([edges, long, long + 1]))
            for batch in map(Turns, np.split(threads, edges), np.split(steps, edges)):
                for block in self._interleave(readers, batch):
                    if ((block.kind >= BARRIER) & (block.kind <= UNLOCK)).any():
                        raise InputError(
                            f"{self.name} synchronises its {self.program.threads} threads, "
                            "so each needs a core of its own"
                        )
                    yield block

    def _interleave(self, readers: dict[int, _Reader], batch: Turns) -> Iterator[Block]:
        if len(batch.thread) == 1:
            yield from readers[int(batch.thread[0])].take(int(batch.steps[0]))
            return
        blocks, turn_of_record = [], []
        for thread in np.unique(batch.thread).tolist():
            turns = np.flatnonzero(batch.thread == thread)
            ends, taken = np.cumsum(batch.steps[turns]), 0
            for block in readers[thread].take(int(ends[-1])):
                steps = block.steps(self.traits)
                blocks.append(block)
                turn_of_record.append(turns[np.searchsorted(ends, taken + np.cumsum(steps))])
                taken += int(steps.sum())
        if blocks:
            columns = {
                n: np.concatenate([b.columns()[n] for b in blocks]) for n in blocks[0].columns()
            }
            yield Block(**columns)[np.argsort(np.concatenate(turn_of_record), kind="stable")]


def share_cores(programs: Sequence[Source], cores: int) -> list[Source]:
    """Each program gets a core, and spare cores go in turn to those that have more threads."""
    if len(programs) > cores:
        raise InputError(f"{len(programs)} programs need as many cores; the machine has {cores}")
    shares = [1] * len(programs)
    for rank in range(2, cores + 1):
        for index, program in enumerate(programs):
            shares[index] += program.threads >= rank and sum(shares) < cores
    return [
        p if p.threads == n else TimeShared(p, n) for p, n in zip(programs, shares, strict=True)
    ]
