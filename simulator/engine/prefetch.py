"""Prefetches go out after the access that asked for them, with its bandwidth and MSHRs."""

from simulator.compiler import outlined, shift_right
from simulator.engine.cache import Request, slot_of
from simulator.engine.chip import Chip
from simulator.engine.core import Core
from simulator.engine.hierarchy import access_line
from simulator.engine.latency import has_free_mshr
from simulator.engine.protocol import INVALID
from simulator.engine.tags import NONE
from simulator.engine.timeline import PENDING
from simulator.plugins.replacement import PREFETCH


@outlined
def issue_prefetches(chip: Chip, core: Core, issued: int) -> None:
    for level in range(len(core.caches)):
        cache = core.caches[level]
        if not cache.prefetches:
            continue
        requests, time = cache.prefetching.requests, max(issued, cache.prefetching.asked_at)
        # If the look-up itself awaits DRAM, only the MSHRs that also do count as busy.
        known_time = min(time, PENDING - 1)
        for index in range(1, requests[0] + 1):
            line = requests[index]
            address = line << cache.line_shift
            if (
                shift_right(address, cache.line_shift) != line
                or slot_of(cache, line, cache.space) != NONE
            ):
                continue
            if chip.timed and not has_free_mshr(chip.timeline, cache, line, known_time):
                cache.prefetching.dropped += 1
                continue
            cache.prefetching.issued += 1
            # Asking for no state marks it as the cache's own prefetch.
            access_line(chip, cache, Request(PREFETCH, address, 1, INVALID, time))
        requests[0] = 0
