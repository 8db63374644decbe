"""Scattered frames. A keyed permutation of page numbers needs no table, and suits any thread."""

import numpy as np

from simulator.compiler import Vector, inlined, shift_right
from simulator.engine.mmu.tlb import Mmu
from simulator.records import has_address

FIRST_FACTOR, SECOND_FACTOR = -0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15
FIRST_INVERSE, SECOND_INVERSE = (pow(factor, -1, 2**63) for factor in (FIRST_FACTOR, SECOND_FACTOR))


@inlined
def physical(mmu: Mmu, address: int) -> int:
    """Each step can be undone, so no two pages share a frame."""
    shift, mask = mmu.page_shift, shift_right(-1, mmu.page_shift)
    frame = (shift_right(address, shift) ^ mmu.key) * FIRST_FACTOR & mask
    frame = (frame ^ frame >> 23) * SECOND_FACTOR & mask
    frame ^= frame >> 21
    return frame << shift | address & ((1 << shift) - 1) if mmu.maps_pages else address


@inlined
def virtual_of(mmu: Mmu, address: int) -> int:
    """The inverse of `physical`."""
    if not mmu.maps_pages:
        return address
    shift, mask = mmu.page_shift, shift_right(-1, mmu.page_shift)
    page = shift_right(address, shift)
    page = (page ^ page >> 21 ^ page >> 42) * SECOND_INVERSE & mask
    page = ((page ^ page >> 23 ^ page >> 46) * FIRST_INVERSE ^ mmu.key) & mask
    return page << shift | address & ((1 << shift) - 1)


@inlined
def map_pages(
    mmu: Mmu, kinds: Vector[np.uint8], virtual: Vector[np.int64], mapped: Vector[np.int64]
) -> None:
    for row in range(len(kinds)):
        mapped[row] = physical(mmu, virtual[row]) if has_address(kinds[row]) else virtual[row]
