"""A slow trace, decoded once into a temporary file that every run then reads."""

import bisect
import contextlib
import dataclasses
import io
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from simulator.errors import InputError
from simulator.plugins.source import Source
from simulator.records import Block, Traits, Turns, skip_steps
from simulator.results.writing import writing


class _Frame(NamedTuple):
    """Columns of equal length, one after another."""

    offset: int
    packed_size: int | None  # None if it is not compressed
    rows: int
    dtypes: dict[str, str]


def is_slow(source: Source) -> bool:
    """A recorded trace that can be read only from its start: all formats but HDF5."""
    replayed = source.reads_ahead and type(source).for_run is Source.for_run
    plain = replayed and type(source).attach is Source.attach
    return plain and bool(source.files()) and not source.seeks


@dataclasses.dataclass(eq=False)
class Decoded(Source):
    """A run reads this copy in place of the trace. Its pickle holds only the file's index."""

    name: str
    traits: Traits
    path: Path
    frames: list[list[_Frame]]  # of each thread
    starts: list[list[int]]  # the steps before each of them
    turns: list[_Frame] | None
    own_outcomes: dict[str, Any]
    partial: bool  # it holds only the beginning
    original: Source | None = None  # to read on from, where that may not be enough
    seeks = True

    def __post_init__(self) -> None:
        self.threads = len(self.frames)

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        # The last frame that begins strictly before the step, as a step may span two.
        first = max(bisect.bisect_left(self.starts[thread], start) - 1, 0)
        blocks = (Block(**columns) for columns in self._read(self.frames[thread][first:]))
        whole = itertools.chain(blocks, self._beyond())
        return skip_steps(whole, self.traits, start - self.starts[thread][first])

    def _beyond(self) -> Iterator[Block]:
        """A program of a mix goes on past its limit, by an amount that nobody knows beforehand."""
        copied = sum(frame.rows for frame in self.frames[0])
        for block in self.original.blocks() if self.partial and self.original else ():
            if copied < len(block):
                yield block[copied:]
            copied = max(copied - len(block), 0)

    def order(self) -> Iterator[Turns] | None:
        return None if self.turns is None else (Turns(**c) for c in self._read(self.turns))

    def outcomes(self) -> Mapping[str, Any]:
        return self.own_outcomes

    def _read(self, frames: list[_Frame]) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as file:
            for frame in frames:
                file.seek(frame.offset)
                stream: Any = file
                if frame.packed_size is not None:
                    packed = io.BytesIO(file.read(frame.packed_size))
                    stream = xopen(packed, "rb", threads=0, format="zst")
                columns = {name: np.empty(frame.rows, t) for name, t in frame.dtypes.items()}
                if any(stream.readinto(c.view(np.uint8)) < c.nbytes for c in columns.values()):
                    raise InputError(f"the decoded copy of {self.name} has been cut short")
                yield columns


def _write(file: BinaryIO, columns: Mapping[str, NDArray[Any]], plain_bytes: int) -> _Frame:
    offset = file.tell()
    plain = offset + sum(column.nbytes for column in columns.values()) <= plain_bytes
    options: dict[str, Any] = {"compresslevel": 1, "threads": 0, "format": "zst"}
    with contextlib.nullcontext(file) if plain else xopen(file, "wb", **options) as stream:
        for column in columns.values():
            stream.write(column.view(np.uint8).data)
    rows, dtypes = len(next(iter(columns.values()))), {n: c.dtype.str for n, c in columns.items()}
    return _Frame(offset, None if plain else file.tell() - offset, rows, dtypes)


def decode(source: Source, steps: float, path: Path, plain_bytes: int) -> Decoded:
    """All of a source, or a little more than `steps` of a single thread.

    The first `plain_bytes` are left uncompressed: 25 times the space, but quicker to read.
    """
    frames: list[list[_Frame]] = [[] for _ in range(source.threads)]
    starts = [[0] for _ in frames]
    with writing(path) as partial, partial.open("wb") as file:
        for thread, before in enumerate(starts):
            for block in source.blocks(thread):
                frames[thread].append(_write(file, block.columns(), plain_bytes))
                before.append(before[-1] + block.total_steps(source.traits))
                if source.threads == 1 and before[-1] > steps:
                    break
        order = source.order()
        turns = None if order is None else [_write(file, vars(each), plain_bytes) for each in order]
    outcomes = dict(source.outcomes())
    cut = source.threads == 1 and starts[0][-1] > steps
    return Decoded(source.name, source.traits, path, frames, starts, turns, outcomes, cut)
