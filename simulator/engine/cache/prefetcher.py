"""What a prefetcher sees of its cache, and how its prefetches are judged."""

from simulator.compiler import NONE, call_hook, compiled, inlined, shift_right
from simulator.engine.cache.state import PREFETCHED, Cache, Request, is_own_prefetch
from simulator.engine.chip import Chip
from simulator.engine.coherence.protocol import MODIFIED
from simulator.engine.timeline import may_be_after
from simulator.plugins.replacement import WALK, WRITE, WRITEBACK


@compiled
def train(chip: Chip, cache: Cache, request: Request, slot: int, time: int) -> None:
    if request.kind in (WRITEBACK, WALK) or is_own_prefetch(request):
        return
    queue, lookup = cache.prefetch_queue, cache.prefetch_queue.lookup
    lookup.hit = slot != NONE
    lookup.prefetched = lookup.hit and cache.lines[slot, PREFETCHED] != 0
    if lookup.prefetched:
        cache.lines[slot, PREFETCHED] = False
        queue.useful += 1
        arrival = chip.timeline.cells[cache.first_arrival + slot]
        queue.late += chip.timed and may_be_after(arrival, time)
    lookup.line, lookup.address = shift_right(request.address, cache.line_shift), request.address
    lookup.kind, lookup.pc = request.kind, chip.cores[cache.core].pc
    lookup.for_store = request.kind == WRITE or request.state == MODIFIED
    queue.asked_at = time
    call_hook(queue.on_access, lookup)


@inlined
def note_eviction(cache: Cache, slot: int) -> None:
    cache.prefetch_queue.useless += (
        cache.tags.lines[slot] != NONE and cache.lines[slot, PREFETCHED] != 0
    )
