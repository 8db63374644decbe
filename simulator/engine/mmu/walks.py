"""Page walks: which entries of the page tables a walk reads.

An entry of level 1 maps a page, and one of each level above maps 512 times as much. ChampSim's
tables have a level 0 too, with a table for each page.
"""

from simulator.compiler import ABSENT, NONE, compiled, inlined
from simulator.engine.lru import build_lru, recall, remember
from simulator.engine.mmu.paging import physical
from simulator.engine.mmu.tlb import Mmu, Tlb
from simulator.machine.machine import Machine

ENTRY_BYTES, LEVEL_BITS = 8, 9
VIRTUAL_BITS = 48
TABLES = -1 << 63  # where they lie: in a part of the address space that no program can use


def build_mmu(machine: Machine, key: int, filtered: bool) -> Mmu:
    tlb, maps_pages = machine.tlb, machine.memory.page_mapping == "first-touch"
    shift = (tlb.page if tlb else 4096).bit_length() - 1
    if filtered or not tlb:
        absent = dict.fromkeys(["instructions", "data", "second"], ABSENT)
        return Mmu(page_shift=shift, maps_pages=maps_pages, key=key, walk_caches=(), **absent)
    top_level = -((shift - VIRTUAL_BITS) // LEVEL_BITS)
    return Mmu(
        page_shift=shift,
        maps_pages=maps_pages,
        key=key,
        translates=True,
        instructions=Tlb(entries=build_lru(tlb.l1_entries, tlb.l1_ways)),
        data=Tlb(entries=build_lru(tlb.l1_entries, tlb.l1_ways)),
        second=build_lru(tlb.l2_entries, tlb.l2_ways),
        second_latency=tlb.l2_latency,
        walk_latency=tlb.walk_latency * (tlb.walk == "fixed"),
        reads_tables=tlb.walk != "fixed",
        top_level=top_level,
        last_level=int(tlb.walk != "per-page"),
        walk_caches=tuple(build_lru(entries, entries) for entries in tlb.walk_caches[:top_level]),
        fault_latency=tlb.fault_latency,
    )


@inlined
def _address(mmu: Mmu, table_page: int, table_level: int, page: int, level: int) -> int:
    """Of the entry that a level has for a page, in the table that another has for `table_page`."""
    table = (table_page >> LEVEL_BITS * table_level) & (2**44 - 1)
    index = page >> LEVEL_BITS * max(level - 1, 0) & (2**LEVEL_BITS - 1)
    return physical(mmu, TABLES | table_level << 56 | (table << LEVEL_BITS | index) * ENTRY_BYTES)


@inlined
def entry_address(mmu: Mmu, page: int, level: int) -> int:
    return _address(mmu, page, level, page, level)


@compiled
def begin_walk(mmu: Mmu, tlb: Tlb, page: int) -> tuple[int, int]:
    """The level at which the walk caches let it begin, and the address of its first read."""
    tlb.walks += 1
    level, earlier = mmu.top_level, NONE
    for above in range(len(mmu.walk_caches), 0, -1):
        cache, region = mmu.walk_caches[above - 1], page >> LEVEL_BITS * above
        place = recall(cache, region)
        if place == NONE:
            remember(cache, region, page)
        else:
            level, earlier, cache.values[place] = above, cache.values[place], page
    if mmu.last_level == 0 and earlier != NONE:
        # ChampSim's walk cache points one level too low, at the table of the region's last walk.
        return level, _address(mmu, earlier, level - 1, page, level)
    return level, entry_address(mmu, page, level)


@inlined
def end_walk(mmu: Mmu, page: int) -> None:
    if recall(mmu.second, page) == NONE:
        remember(mmu.second, page, 0)
