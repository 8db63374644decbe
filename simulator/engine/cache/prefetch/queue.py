"""Prefetches leave their queue in order, each once an MSHR is free that no demand is waiting for.

Most leave at once, after the access that asked for them. For the rest, a queue takes turns of its
own in the engine's loop.
"""

from simulator.compiler import NONE, inlined, outlined, shift_right
from simulator.engine.cache.hierarchy import access_line
from simulator.engine.cache.mshrs import soonest_mshr
from simulator.engine.cache.prefetch.hooks import EARLY_HIT, tell_fills, train
from simulator.engine.cache.prefetch.requests import retry_translations, wake_queue
from simulator.engine.cache.prefetch.state import Prefetch
from simulator.engine.cache.state import Cache, Request, describe, request_for, slot_of
from simulator.engine.cache.tags import note_hit, set_of
from simulator.engine.chip import Chip, look_ahead
from simulator.engine.clock import NEVER, cycle_at, time_of
from simulator.engine.coherence.protocol import INVALID
from simulator.engine.core.pipeline.state import MemoryAccess, look_again
from simulator.engine.core.state import Core
from simulator.engine.timeline import PENDING, delay, is_known
from simulator.plugins.replacement import PREFETCH


@outlined
def issue_prefetches(chip: Chip, core: Core, issued: int) -> None:
    """After an access that began at a time. One level's prefetches may set off the next one's."""
    for level in range(len(core.caches)):
        if core.prefetching.asked >> level & 1 and not core.prefetching.tells_later:
            _drain(chip, core, core.caches[level], issued)


@inlined
def tell_early_hit(chip: Chip, core: Core, access: MemoryAccess, cycle: int) -> None:
    """The cycle has come in which a pipeline's access hit in L1."""
    cache, time = core.data, time_of(core.clock, cycle)
    pc, position, core.pc, core.position = core.pc, core.position, access.pc, access.position
    core.lag = core.cycle - 1 - cycle
    request = request_for(access.kind, access.address, access.size, time)
    train(chip, cache, request, EARLY_HIT, time + cache.latency * cache.clock.period)
    if core.prefetching.asked:
        issue_prefetches(chip, core, time)
        look_ahead(chip)
        look_again(core.pipeline)
    core.pc, core.position, core.lag = pc, position, 0


@outlined
def resume_after_walk(chip: Chip, core: Core, time: int) -> None:
    retry_translations(chip, core, time)
    issue_prefetches(chip, core, time)
    look_ahead(chip)
    look_again(core.pipeline)


@outlined
def wake_queues(chip: Chip) -> None:
    """Give a turn to each queue that is due first."""
    time, chip.prefetch_due = chip.prefetch_due, NEVER
    for number in range(len(chip.cores)):
        core = chip.cores[number]
        for level in range(len(core.caches)):
            cache = core.caches[level]
            if cache.prefetches:
                if cache.prefetch_queue.backlog.due <= time:
                    _take_turn(chip, core, cache, time)
                chip.prefetch_due = min(chip.prefetch_due, cache.prefetch_queue.backlog.due)


@inlined
def _take_turn(chip: Chip, core: Core, cache: Cache, time: int) -> None:
    backlog, next_fill = cache.prefetch_queue.backlog, NEVER
    core.lag = core.cycle - 1 - cycle_at(core.clock, time)
    if cache.prefetch_queue.unit.fills.prompt:
        next_fill = tell_fills(chip, cache, time)
    backlog.due, backlog.awaits_dram = next_fill, False
    _drain(chip, core, cache, time)
    core.lag = 0


@outlined
def _drain(chip: Chip, core: Core, cache: Cache, time: int) -> None:
    """Requests that these set off in the same cache are left for later, so that it ends."""
    backlog, waits = cache.prefetch_queue.backlog, False
    time, end = max(time, chip.timeline.cells[cache.prefetch_queue.asked_cell]), backlog.tail
    while backlog.head < end and not waits:
        request = backlog.ring[backlog.head & (len(backlog.ring) - 1)]
        target = _target(cache, request.below)
        if _is_present(cache, request):
            backlog.head += 1
            continue
        # A lower level is asked even for a line that it has, so its policy cannot move its input.
        misses = not (request.below and _holds(target, request.address))
        if chip.timed and misses:
            waits = _demands_wait(core, target) or _lacks_mshr(chip, cache, target, time)
        if not waits:
            backlog.head += 1
            cache.prefetch_queue.issued += misses
            _send(chip, cache, target, request, max(time, request.translated))
    # Behind a demand, it is looked at again when that leaves.
    again = waits and _demands_wait(core, cache)
    core.prefetching.asked = core.prefetching.asked & ~(1 << cache.level) | again << cache.level
    if chip.timed and not waits and backlog.head < backlog.tail:
        wake_queue(chip, cache, delay(chip.timeline, time, cache.clock.period))


@inlined
def _target(cache: Cache, below: int) -> Cache:
    """The lowest level stands for any under it. An exclusive one holds only victims."""
    for _ in range(below):
        if cache.link.to_memory or cache.link.to_exclusive:
            break
        cache = cache.link.below
    return cache


@inlined
def _is_present(cache: Cache, request: Prefetch) -> bool:
    line = shift_right(request.address, cache.line_shift)
    slot = slot_of(cache, line, cache.asid)
    if slot != NONE and cache.prefetch_queue.promotes:
        index = set_of(cache.tags, line)
        describe(cache, request_for(PREFETCH, request.address, 1, 0), line, index, request.pc)
        note_hit(cache.tags, cache.access, index, slot)
    return slot != NONE


@inlined
def _holds(cache: Cache, address: int) -> bool:
    return slot_of(cache, shift_right(address, cache.line_shift), cache.asid) != NONE


@inlined
def _demands_wait(core: Core, cache: Cache) -> bool:
    """Only a pipeline's misses of L1 wait without having booked their MSHRs."""
    is_l1 = core.has_pipeline and cache.level == core.data.level
    return is_l1 and core.pipeline.queue.first_blocked != NONE


@inlined
def _lacks_mshr(chip: Chip, cache: Cache, target: Cache, time: int) -> bool:
    """For the queue's first request. If so, the queue gets a turn when there is one."""
    backlog = cache.prefetch_queue.backlog
    address = backlog.ring[backlog.head & (len(backlog.ring) - 1)].address
    # If the look-up itself awaits DRAM, only the MSHRs that also do count as busy.
    time = min(time, PENDING - 1)
    free = soonest_mshr(chip.timeline, target, shift_right(address, target.line_shift), time)
    if free > time and (is_known(free) or not backlog.awaits_dram):
        backlog.awaits_dram |= not is_known(free)
        wake_queue(chip, cache, free)
    return free > time


@inlined
def _send(chip: Chip, cache: Cache, target: Cache, request: Prefetch, time: int) -> None:
    core = chip.cores[cache.core]
    chip.effort += 1
    if chip.timed and target.level != cache.level:
        time = delay(chip.timeline, time, cache.latency * cache.clock.period)
    # Policies and the log are told of the instruction that set it off.
    pc, position, core.pc, core.position = core.pc, core.position, request.pc, request.position
    core.prefetching.level, core.prefetching.word = cache.level, request.word
    access_line(chip, target, Request(PREFETCH, request.address, 1, INVALID, time))
    core.pc, core.position = pc, position
