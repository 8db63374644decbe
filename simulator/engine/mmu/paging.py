"""Scattered frames. A keyed permutation of page numbers needs no table, and suits any thread."""

import numpy as np

from simulator.compiler import Vector, inlined, shift_right
from simulator.engine.mmu.tlb import Mmu
from simulator.records import has_address

FIRST_FACTOR, FIRST_SHIFT = -0x40A7B892E31B1A47, 23
SECOND_FACTOR, SECOND_SHIFT = -0x6B2FB644ECCEEE15, 21


@inlined
def physical(mmu: Mmu, address: int) -> int:
    """Each step can be undone, so no two pages share a frame."""
    shift, mask = mmu.page_shift, shift_right(-1, mmu.page_shift)
    frame = (shift_right(address, shift) ^ mmu.key) * FIRST_FACTOR & mask
    frame = (frame ^ frame >> FIRST_SHIFT) * SECOND_FACTOR & mask
    frame ^= frame >> SECOND_SHIFT
    return frame << shift | address & ((1 << shift) - 1) if mmu.maps_pages else address


def virtual_address(mmu: Mmu, address: int) -> int:
    """Undoes `physical`, for an unsigned address."""
    if not mmu.maps_pages:
        return address
    frame, offset = divmod(address, 2**mmu.page_shift)
    frames = 2 ** (64 - mmu.page_shift)
    for factor, shift in (SECOND_FACTOR, SECOND_SHIFT), (FIRST_FACTOR, FIRST_SHIFT):
        frame = (frame ^ frame >> shift ^ frame >> 2 * shift) * pow(factor, -1, frames) % frames
    return (frame ^ mmu.key) % frames << mmu.page_shift | offset


@inlined
def map_pages(
    mmu: Mmu, kinds: Vector[np.uint8], virtual: Vector[np.int64], mapped: Vector[np.int64]
) -> None:
    for row in range(len(kinds)):
        mapped[row] = physical(mmu, virtual[row]) if has_address(kinds[row]) else virtual[row]
