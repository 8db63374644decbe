"""First-touch page mapping: each new virtual page gets the program's next frame."""

import numpy as np
from numpy.typing import NDArray

from simulator.compiler import Struct, Vector, compiled, inlined, shift_right
from simulator.engine.tags import NONE, spread
from simulator.plugins.policy import mix
from simulator.plugins.source import Kind

PAGE_BITS = 12
FRAME_BITS = 32


class PageMap(Struct):
    """An open-addressed table from page to frame."""

    key: int  # decides how the frames are scattered
    pages: Vector[np.int64]
    frames: Vector[np.int64]
    count: int = 0

    @classmethod
    def empty(cls, key: int) -> "PageMap":
        return cls(key=key, pages=np.full(2**12, NONE), frames=np.zeros(2**12, np.int64))

    def translate(self, kinds: NDArray[np.uint8], virtual: NDArray[np.int64]) -> NDArray[np.int64]:
        physical, done = virtual.copy(), 0
        while (done := _translate(self, kinds, physical, done)) < len(physical):
            pages, frames = self.pages, self.frames
            self.pages, self.frames = np.full(2 * len(pages), NONE), np.tile(frames, 2)
            _rehash(self, pages, frames)
        return physical


@inlined
def _place_of(table: PageMap, page: int) -> int:
    place = spread(page, 32) & (len(table.pages) - 1)
    while table.pages[place] != NONE and table.pages[place] != page:
        place = (place + 1) & (len(table.pages) - 1)
    return place


@inlined
def _frame(number: int, key: int) -> int:
    """A keyed permutation (a Feistel network), so no frame is given out twice."""
    half = FRAME_BITS // 2
    left, right = number >> half, number & (2**half - 1)
    for step in range(4):
        left, right = right, left ^ (mix(key + 4 * right + step) & (2**half - 1))
    return left << half | right


@compiled
def _translate(
    table: PageMap, kinds: Vector[np.uint8], addresses: Vector[np.int64], start: int
) -> int:
    """Stops early when the table must grow."""
    for index in range(start, len(kinds)):
        if kinds[index] == Kind.COMPUTE.value or kinds[index] >= Kind.TIME.value:
            continue
        page = shift_right(addresses[index], PAGE_BITS)
        place = _place_of(table, page)
        if table.pages[place] == NONE:
            if 4 * table.count > len(table.pages):
                return index
            table.pages[place], table.frames[place] = page, _frame(table.count, table.key)
            table.count += 1
        addresses[index] += (table.frames[place] - page) << PAGE_BITS
    return len(kinds)


@compiled
def _rehash(table: PageMap, pages: Vector[np.int64], frames: Vector[np.int64]) -> None:
    for old in range(len(pages)):
        if pages[old] != NONE:
            place = _place_of(table, pages[old])
            table.pages[place], table.frames[place] = pages[old], frames[old]
