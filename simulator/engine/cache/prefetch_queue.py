"""Prefetches go out after the access that asked for them, with its bandwidth and MSHRs."""

from simulator.compiler import NONE, outlined, shift_right
from simulator.engine.cache.hierarchy import access_line
from simulator.engine.cache.mshrs import soonest_mshr
from simulator.engine.cache.state import Request, slot_of
from simulator.engine.chip import Chip
from simulator.engine.coherence.protocol import INVALID
from simulator.engine.core.state import Core
from simulator.engine.timeline import PENDING
from simulator.plugins.replacement import PREFETCH


@outlined
def issue_prefetches(chip: Chip, core: Core, issued: int) -> None:
    for level in range(len(core.caches)):
        cache = core.caches[level]
        if not cache.prefetches:
            continue
        queue = cache.prefetch_queue
        requests, time = queue.requests, max(issued, queue.asked_at)
        # If the look-up itself awaits DRAM, only the MSHRs that also do count as busy.
        known_time = min(time, PENDING - 1)
        for index in range(1, requests[0] + 1):
            line = requests[index]
            address = line << cache.line_shift
            if (
                shift_right(address, cache.line_shift) != line
                or slot_of(cache, line, cache.asid) != NONE
            ):
                continue
            if chip.timed and soonest_mshr(chip.timeline, cache, line, known_time) > known_time:
                queue.dropped += 1
                continue
            queue.issued += 1
            access_line(chip, cache, Request(PREFETCH, address, 1, INVALID, time))
        requests[0] = 0
