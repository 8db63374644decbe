"""Splitting a stream in which threads are merged, so that each can be read at its own pace."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator import InputError
from simulator.compiler import Struct, Vector, compiled, inlined
from simulator.plugins import Block, Kind, Source, Turns, skip_steps
from traces.columns import DTYPES
from traces.hashing import bucket_of

MOST_THREADS = 4096
_BUCKET_BITS = 13

Merged = Iterable[tuple[Block, NDArray[np.int64]]]  # records, and the thread id of each


class Sorter(Struct):
    """Gives each thread id a slot, in the order that they appear, and sorts blocks by slot."""

    steps_of: Vector[np.int64]  # that a record of each kind starts
    ids: Vector[np.int64]  # by slot
    buckets: Vector[np.int16]  # a hash table from id to slot, with -1 for none
    slots: int = 0
    # The rest describes the latest block.
    bounds: Vector[np.int64]  # where each slot's records start, once sorted
    place: Vector[np.int32]  # where each record goes
    turn_slot: Vector[np.uint16]
    turn_steps: Vector[np.int64]


@inlined
def _slot(sorter: Sorter, thread: int) -> int:
    """Or -1, for one thread too many."""
    bucket = bucket_of(thread, _BUCKET_BITS)
    while sorter.buckets[bucket] >= 0:
        if sorter.ids[sorter.buckets[bucket]] == thread:
            return sorter.buckets[bucket]
        bucket = (bucket + 1) % 2**_BUCKET_BITS
    if sorter.slots == MOST_THREADS:
        return -1
    sorter.buckets[bucket], sorter.ids[sorter.slots] = sorter.slots, thread
    sorter.slots += 1
    return sorter.slots - 1


@compiled
def _sort(
    sorter: Sorter, thread: Vector[np.int64], kind: Vector[np.uint8], address: Vector[np.int64]
) -> int:
    """Returns the number of turns, or -1 if there are too many threads."""
    bounds, place = sorter.bounds, sorter.place
    bounds[:] = 0
    turn, previous, steps = -1, -1, 0
    for row in range(len(thread)):
        slot = _slot(sorter, thread[row])
        if slot < 0:
            return -1
        place[row] = slot
        bounds[slot + 2] += 1
        starts = address[row] if kind[row] == Kind.COMPUTE else sorter.steps_of[kind[row]]
        if starts:
            changes = slot != previous  # as arithmetic, since no predictor could guess it
            turn, previous, steps = turn + changes, slot, steps * (1 - changes) + starts
            sorter.turn_slot[turn], sorter.turn_steps[turn] = slot, steps
    for slot in range(sorter.slots):
        bounds[slot + 2] += bounds[slot + 1]
    for row in range(len(thread)):
        following = place[row] + 1
        place[row] = bounds[following]
        bounds[following] += 1
    return turn + 1


@compiled
def _scatter(sorter: Sorter, column: NDArray[Any], out: NDArray[Any]) -> None:
    for row in range(len(column)):
        out[np.uint32(sorter.place[row])] = column[row]


class _Stored(NamedTuple):
    """Where one array is in the temporary file."""

    offset: int
    dtype: np.dtype[Any]
    length: int


class _Part(NamedTuple):
    """One block, sorted by slot."""

    bounds: _Stored
    columns: dict[str, _Stored]
    turn_slot: _Stored
    turn_steps: _Stored


class SplitThreads(Source):
    """The threads of a merged stream, which is read once into a temporary file.

    Threads are numbered in the order of their ids, or by their ids if `renumber` is off.
    """

    def __init__(self, whole: Source, merged: Merged, renumber: bool = True) -> None:
        self.name, self.traits, self._files = whole.name, whole.traits, whole.files()
        self._spill = tempfile.TemporaryFile(prefix="archsim-")  # noqa: SIM115
        weakref.finalize(self, self._spill.close)
        self._parts_read = 0
        every_kind = np.arange(256).astype(np.uint8)
        sorter = Sorter(
            steps_of=Block(every_kind, *[np.zeros(256, t) for t in ("u8", "u2")]).steps(
                self.traits
            ),
            ids=np.zeros(MOST_THREADS, np.int64),
            buckets=np.full(2**_BUCKET_BITS, -1, np.int16),
            bounds=np.zeros(MOST_THREADS + 2, np.int64),
            place=np.empty(0, np.int32),
            turn_slot=np.empty(0, np.uint16),
            turn_steps=np.empty(0, np.int64),
        )
        self._parts = [self._add(sorter, block, thread) for block, thread in merged]
        self._spill.flush()
        ids = sorter.ids[: max(sorter.slots, 1)]
        self._thread_of = np.argsort(np.argsort(ids)) if renumber else ids
        self._slot_of = {int(thread): slot for slot, thread in enumerate(self._thread_of)}
        self.threads = max(self._slot_of) + 1

    def _add(self, sorter: Sorter, block: Block, thread: NDArray[np.int64]) -> _Part:
        if len(block) > len(sorter.place):
            for name in ("place", "turn_slot", "turn_steps"):
                setattr(sorter, name, np.empty(2 * len(block), getattr(sorter, name).dtype))
        turns = _sort(sorter, thread, block.kind, block.address.view(np.int64))
        if turns < 0:
            raise InputError(f"{self.name} has more than {MOST_THREADS} threads")
        columns = {}
        for name, column in block.columns().items():
            _scatter(sorter, column, by_slot := np.empty_like(column))
            columns[name] = self._write(by_slot)
        return _Part(
            self._write(sorter.bounds[: sorter.slots + 1]),
            columns,
            self._write(sorter.turn_slot[:turns]),
            self._write(sorter.turn_steps[:turns]),
        )

    def _write(self, array: NDArray[Any]) -> _Stored:
        """In the narrowest type that holds it, as the file's bytes are the main cost."""
        narrow = array.astype(np.min_scalar_type(array.max(initial=0)), copy=False)
        stored = _Stored(self._spill.tell(), narrow.dtype, len(narrow))
        self._spill.write(narrow.data)
        return stored

    def _read(self, stored: _Stored, first: int = 0, end: int | None = None) -> NDArray[Any]:
        array = np.empty((stored.length if end is None else end) - first, stored.dtype)
        os.preadv(self._spill.fileno(), [array.data], stored.offset + first * array.itemsize)
        return array

    def _blocks(self, slot: int) -> Iterator[Block]:
        for self._parts_read, part in enumerate(self._parts, 1):  # noqa: B020
            if slot + 1 < part.bounds.length:
                first, end = self._read(part.bounds, slot, slot + 2).tolist()
                stored = {name: self._read(at, first, end) for name, at in part.columns.items()}
                if end > first:
                    yield Block(**{n: c.astype(DTYPES[n], copy=False) for n, c in stored.items()})

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        return skip_steps(self._blocks(self._slot_of.get(thread, MOST_THREADS)), self.traits, start)

    def order(self) -> Iterator[Turns] | None:
        return self._turns() if self.threads > 1 else None

    def _turns(self) -> Iterator[Turns]:
        for part in self._parts:
            thread = self._thread_of.take(self._read(part.turn_slot))
            yield Turns(thread, self._read(part.turn_steps).astype(np.int64))

    def files(self) -> list[Path]:
        return self._files

    def progress(self) -> float:
        return self._parts_read / max(len(self._parts), 1)
