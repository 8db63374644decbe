"""Two-level LRU TLBs with a fixed walk latency. They cost time and change no address."""

from typing import Final

from simulator.compiler import ABSENT, NONE, Struct, inlined, shift_right
from simulator.engine.cache.tags import Geometry, TagArray, build_tags, touch
from simulator.machine.core import TlbSettings
from simulator.plugins.policy import Starter
from simulator.plugins.registry import look_up
from simulator.plugins.replacement import Access


class Tlb(Struct):
    """A first-level TLB, and the second level that it shares with the core's other one."""

    page_shift: Final[int]
    first: TagArray
    second: TagArray
    access: Access
    second_latency: Final[int]
    walk_latency: Final[int]
    last_page: int = NONE
    misses: int = 0
    walks: int = 0


class Mmu(Struct):
    translates: Final[bool]
    instructions: Tlb
    data: Tlb


def build_mmu(settings: TlbSettings | None) -> Mmu:
    if not settings:
        return Mmu(translates=False, instructions=ABSENT, data=ABSENT)
    lru = Starter(look_up("replacement", "lru")())

    def level(entries: int, ways: int) -> TagArray:
        return build_tags(Geometry(entries // ways, ways, settings.page), lru, seed=0)

    second = level(settings.l2_entries, settings.l2_ways)
    instructions, data = (
        Tlb(
            page_shift=settings.page.bit_length() - 1,
            first=level(settings.l1_entries, settings.l1_ways),
            second=second,
            access=Access(),
            second_latency=settings.l2_latency,
            walk_latency=settings.walk_latency,
        )
        for _ in range(2)
    )
    return Mmu(translates=True, instructions=instructions, data=data)


@inlined
def translation_cycles(tlb: Tlb, address: int) -> int:
    """A first-level hit is hidden behind the cache's own look-up."""
    page = shift_right(address, tlb.page_shift)
    if page == tlb.last_page:
        return 0
    tlb.last_page = page
    if touch(tlb.first, tlb.access, page):
        return 0
    tlb.misses += 1
    if touch(tlb.second, tlb.access, page):
        return tlb.second_latency
    tlb.walks += 1
    return tlb.second_latency + tlb.walk_latency
