"""Splitting a stream in which threads are merged, so that each can be read at its own pace."""

import collections
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator import InputError
from simulator.plugins import Block, Source, Turns, skip_steps

MOST_THREADS = 4096

Merged = Iterable[tuple[Block, NDArray[np.int64]]]  # records, and the thread id of each


class _Stored(NamedTuple):
    """Where one array is in the temporary file."""

    offset: int
    dtype: np.dtype[Any]
    length: int


class SplitThreads(Source):
    """The threads of a merged stream, which is read once into a temporary file.

    Threads are numbered in the order of their ids, or by their ids if `renumber` is off.
    """

    def __init__(self, whole: Source, merged: Merged, renumber: bool = True) -> None:
        self.name, self.traits, self._files = whole.name, whole.traits, whole.files()
        self._spill = tempfile.TemporaryFile(prefix="archsim-")  # noqa: SIM115
        weakref.finalize(self, self._spill.close)
        self._parts: dict[int, list[dict[str, _Stored]]] = collections.defaultdict(list)
        self._turns: list[tuple[_Stored, _Stored]] = []
        for block, thread in merged:
            self._add(block, thread)
        self._spill.flush()
        ids = sorted(self._parts) or [0]
        self._ids = np.array(ids) if renumber else np.arange(ids[-1] + 1)
        self.threads = len(self._ids)

    def _add(self, block: Block, thread: NDArray[np.int64]) -> None:
        starts = np.flatnonzero(np.diff(thread, prepend=~thread[0]))
        steps = np.add.reduceat(block.steps(self.traits), starts)
        self._turns.append((self._write(thread[starts][steps > 0]), self._write(steps[steps > 0])))
        for each in np.unique(thread[starts]):
            columns = block[thread == each].columns().items()
            self._parts[int(each)].append({name: self._write(array) for name, array in columns})
        if len(self._parts) > MOST_THREADS:
            raise InputError(f"{self.name} has more than {MOST_THREADS} threads")

    def _write(self, array: NDArray[Any]) -> _Stored:
        stored = _Stored(self._spill.tell(), array.dtype, len(array))
        self._spill.write(array.data)
        return stored

    def _read(self, stored: _Stored) -> NDArray[Any]:
        array = np.empty(stored.length, stored.dtype)
        os.preadv(self._spill.fileno(), [array.data], stored.offset)
        return array

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        parts = self._parts[int(self._ids[thread])]
        blocks = (Block(**{name: self._read(at) for name, at in part.items()}) for part in parts)
        return skip_steps(blocks, self.traits, start)

    def order(self) -> Iterator[Turns]:
        for thread, steps in self._turns:
            yield Turns(np.searchsorted(self._ids, self._read(thread)), self._read(steps))

    def files(self) -> list[Path]:
        return self._files
