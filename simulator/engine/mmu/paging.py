"""Scattered frames. A keyed permutation of page numbers needs no table, and suits any thread."""

import numpy as np

from simulator.compiler import Vector, inlined, shift_right
from simulator.engine.mmu.tlb import Mmu
from simulator.records import has_address


@inlined
def physical(mmu: Mmu, address: int) -> int:
    """Each step can be undone, so no two pages share a frame."""
    shift, mask = mmu.page_shift, shift_right(-1, mmu.page_shift)
    frame = (shift_right(address, shift) ^ mmu.key) * -0x40A7B892E31B1A47 & mask
    frame = (frame ^ frame >> 23) * -0x6B2FB644ECCEEE15 & mask
    frame ^= frame >> 21
    return frame << shift | address & ((1 << shift) - 1) if mmu.maps_pages else address


@inlined
def map_pages(
    mmu: Mmu, kinds: Vector[np.uint8], virtual: Vector[np.int64], mapped: Vector[np.int64]
) -> None:
    for row in range(len(kinds)):
        mapped[row] = physical(mmu, virtual[row]) if has_address(kinds[row]) else virtual[row]
