"""Two levels of LRU TLBs. They cost time; `paging.py` gives the addresses."""

from typing import Final

from simulator.compiler import NONE, Inside, Struct, compiled, inlined, likely, shift_right
from simulator.engine.lru import LruTable, recall, remember


class Tlb(Struct):
    """A first-level TLB. Each entry has the cycle from which its translation is there."""

    entries: Inside[LruTable]
    page: int = NONE  # the latest one used
    ready: int = 0  # and its entry's cycle
    misses: int = 0
    walks: int = 0


class Mmu(Struct):
    page_shift: Final[int]
    maps_pages: Final[bool]
    key: Final[int]  # decides how its program's frames are scattered
    translates: Final[bool] = False
    instructions: Inside[Tlb]
    data: Inside[Tlb]
    second: Inside[LruTable]
    second_latency: Final[int] = 0
    walk_latency: Final[int] = 0

    reads_tables: Final[bool] = False  # or else a walk takes `walk_latency`
    top_level: Final[int] = 0
    last_level: Final[int] = 0
    walk_caches: tuple[LruTable, ...]  # the lowest level's first
    fault_latency: Final[int] = 0
    # The walk of a core that waits for each.
    level: int = NONE
    address: int = 0


@inlined
def _look_up(mmu: Mmu, tlb: Tlb, address: int) -> bool:
    page = shift_right(address, mmu.page_shift)
    if page != tlb.page:
        place = recall(tlb.entries, page)
        if not likely(place != NONE):
            return False
        tlb.page, tlb.ready = page, tlb.entries.values[place]
    return True


@inlined
def is_at_hand(mmu: Mmu, tlb: Tlb, address: int, cycle: int) -> bool:
    """Whether it hits in the first level, which is hidden behind the cache's own look-up."""
    return _look_up(mmu, tlb, address) and tlb.ready <= cycle


@compiled
def translate(mmu: Mmu, tlb: Tlb, address: int, cycle: int) -> int:
    """The cycle in which an access can look in L1, or NONE if it needs a walk of the tables."""
    if not _look_up(mmu, tlb, address):
        page = shift_right(address, mmu.page_shift)
        place = _refill(mmu, tlb, page, cycle)
        if place == NONE:
            return NONE
        tlb.page, tlb.ready = page, tlb.entries.values[place]
    # Accesses come here in program order, so the one that missed may start later than this one.
    return max(cycle, min(tlb.ready, cycle + mmu.second_latency + mmu.walk_latency))


@inlined
def _refill(mmu: Mmu, tlb: Tlb, page: int, cycle: int) -> int:
    cycle += mmu.second_latency
    place = recall(mmu.second, page)
    if place == NONE:
        if mmu.reads_tables:
            return NONE
        tlb.walks += 1
        place = remember(mmu.second, page, cycle + mmu.walk_latency)
    tlb.misses += 1
    return remember(
        tlb.entries, page, max(cycle, min(mmu.second.values[place], cycle + mmu.walk_latency))
    )
