"""Where in the source code a program's instructions came from, and where its variables are."""

import bisect
import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Place(NamedTuple):
    """Of one instruction. A name that is not known is empty, and such a line is 0."""

    function: str = ""
    object: str = ""  # the executable or shared library
    file: str = ""
    line: int = 0


class Variable(NamedTuple):
    """One that stays at the same address throughout the run."""

    start: int
    size: int
    name: str


@dataclasses.dataclass(frozen=True, eq=False)
class Symbols:
    """A row for each PC, in ascending order. Names are held once, and rows index their lists."""

    pc: NDArray[np.uint64]
    function: NDArray[np.int32]
    object: NDArray[np.int32]
    file: NDArray[np.int32]
    line: NDArray[np.int32]
    functions: list[str]
    objects: list[str]
    files: list[str]
    variables: Sequence[Variable] = ()  # in ascending order, and not overlapping

    @classmethod
    def from_places(
        cls, places: Iterable[tuple[int, Place]], variables: Iterable[Variable] = ()
    ) -> "Symbols":
        """From pairs of a PC and its place, in any order. A PC given twice keeps the last."""
        rows = sorted(dict(places).items())
        function, functions = _numbered(place.function for _, place in rows)
        objects_at, objects = _numbered(place.object for _, place in rows)
        file, files = _numbered(place.file for _, place in rows)
        pc = np.array([pc for pc, _ in rows], np.uint64)
        line = np.array([place.line for _, place in rows], np.int32)
        return cls(
            pc, function, objects_at, file, line, functions, objects, files, sorted(variables)
        )

    def __len__(self) -> int:
        return len(self.pc)

    def places(self, pcs: NDArray[np.uint64]) -> list[Place]:
        """The place of each PC: `Place()` for one that is not in the table."""
        if not len(self):
            return [Place()] * len(pcs)
        rows = np.minimum(np.searchsorted(self.pc, pcs), len(self) - 1)
        columns = self.pc[rows] == pcs, self.function[rows], self.object[rows], self.file[rows]
        return [
            Place(self.functions[function], self.objects[held_in], self.files[file], line)
            if known
            else Place()
            for known, function, held_in, file, line in zip(
                *(column.tolist() for column in (*columns, self.line[rows])), strict=True
            )
        ]

    def variables_in(self, start: int, end: int) -> Sequence[Variable]:
        """Those with a byte in a range of addresses."""
        first = bisect.bisect_right(self.variables, start, key=lambda each: each.start + each.size)
        last = bisect.bisect_left(self.variables, end, key=lambda each: each.start)
        return self.variables[first:last]


def _numbered(names: Iterable[str]) -> tuple[NDArray[np.int32], list[str]]:
    numbers: dict[str, int] = {}
    column = [numbers.setdefault(name, len(numbers)) for name in names]
    return np.array(column, np.int32), list(numbers)
