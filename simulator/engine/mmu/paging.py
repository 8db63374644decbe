"""First-touch page mapping: each new virtual page gets the program's next frame."""

import numpy as np
from numpy.typing import NDArray

from simulator.compiler import (
    VALUE,
    HashTable,
    Struct,
    Vector,
    add_row,
    compiled,
    inlined,
    shift_right,
)
from simulator.plugins.policy import mix
from simulator.records import has_address

PAGE_BITS = 12
FRAME_BITS = 32


class PageMap(Struct):
    key: int  # decides how the frames are scattered
    frames: HashTable

    def translate(self, kinds: NDArray[np.uint8], virtual: NDArray[np.int64]) -> NDArray[np.int64]:
        physical = virtual.copy()
        self.frames.make_room(len(physical))
        _translate(self, kinds, physical)
        return physical


@inlined
def _frame(number: int, key: int) -> int:
    """A keyed permutation (a Feistel network), so no frame is given out twice."""
    half = FRAME_BITS // 2
    left, right = number >> half, number & (2**half - 1)
    for round in range(4):
        left, right = right, left ^ (mix(key + 4 * right + round) & (2**half - 1))
    return left << half | right


@compiled
def _translate(pages: PageMap, kinds: Vector[np.uint8], addresses: Vector[np.int64]) -> None:
    frames = pages.frames
    for index in range(len(kinds)):
        if has_address(kinds[index]):
            page, mapped = shift_right(addresses[index], PAGE_BITS), frames.count
            row = add_row(frames, page, 0)
            if frames.count > mapped:
                frames.rows[row, VALUE] = _frame(mapped, pages.key)
            addresses[index] += (frames.rows[row, VALUE] - page) << PAGE_BITS
