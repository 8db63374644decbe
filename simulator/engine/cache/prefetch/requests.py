"""A prefetch's way into the queue: from the hook that asked for it, through the TLBs."""

from simulator.compiler import NONE, compiled, inlined, outlined, shift_right, unlikely
from simulator.engine.cache.prefetch.state import Prefetch
from simulator.engine.cache.state import Cache, Request
from simulator.engine.chip import Chip, log_event
from simulator.engine.clock import cycle_at, time_of
from simulator.engine.core.pipeline.walkers import request_walk
from simulator.engine.core.state import Core
from simulator.engine.log import DROPPED
from simulator.engine.mmu.paging import physical
from simulator.engine.mmu.tlb import translate
from simulator.engine.timeline import WAKE_QUEUE, defer, is_known, set_cell
from simulator.plugins import prefetcher as port
from simulator.plugins.replacement import PREFETCH


@inlined
def known_time(chip: Chip, core: Core, time: int) -> int:
    """For a time that is pending, or in a run that has none, when the access in hand began."""
    if chip.timed and is_known(time):
        return time
    return time_of(core.clock, max(core.cycle - 1 - core.lag, 0))


@compiled
def wake_queue(chip: Chip, cache: Cache, time: int) -> None:
    """Give a queue a turn of its own at a time, which may be pending."""
    if is_known(time):
        backlog = cache.prefetch_queue.backlog
        backlog.due = min(backlog.due, time)
        chip.prefetch_due = min(chip.prefetch_due, time)
    else:
        defer(chip.timeline, time, WAKE_QUEUE, cache.core, cache.level)


@outlined
def take_requests(chip: Chip, cache: Cache, time: int, for_lookup: bool) -> None:
    """Queue what a hook has asked for."""
    core, queue, asked = (
        chip.cores[cache.core],
        cache.prefetch_queue,
        cache.prefetch_queue.unit.port,
    )
    backlog, count = queue.backlog, asked[port.REQUEST_COUNT]
    asked[port.REQUEST_COUNT] = 0
    queue.requested += count
    queue.dropped += max(count - port.MOST_REQUESTS, 0)
    # Prefetches whose fills or victims set off others must not keep an idle chip going for ever.
    wanted = for_lookup or not (core.control.finishing or core.control.stopped)
    for number in range(min(count, port.MOST_REQUESTS)):
        row, new = port.FIRST_REQUEST + number * port.REQUEST_WORDS, _last(cache)
        new.address, new.below = asked[row + port.LINE] << cache.line_shift, asked[row + port.BELOW]
        new.word, new.pc, new.position = asked[row + port.WORD], core.pc, core.position
        new.translated = 0
        if unlikely(not (wanted and asked[row + port.ACCEPTED])):
            _drop(chip, cache, new.address)
        elif queue.translates:
            _translate(chip, cache, known_time(chip, core, time))
        else:
            backlog.tail += 1
    _announce(chip, cache, time)


@inlined
def _last(cache: Cache) -> Prefetch:
    """The place after the ring's last request."""
    backlog = cache.prefetch_queue.backlog
    return backlog.ring[backlog.tail & (len(backlog.ring) - 1)]


@inlined
def _announce(chip: Chip, cache: Cache, time: int) -> None:
    """New requests leave after the running core's access, or else in a turn of the queue's own."""
    core = chip.cores[cache.core]
    set_cell(chip.timeline, cache.prefetch_queue.asked_cell, time if chip.timed else 0)
    if chip.running == core.number:
        core.prefetching.asked |= 1 << cache.level
    elif chip.timed:
        wake_queue(chip, cache, known_time(chip, core, time))


@outlined
def _drop(chip: Chip, cache: Cache, address: int) -> None:
    cache.prefetch_queue.dropped += 1
    if cache.watched & DROPPED:
        log_event(chip, cache, DROPPED, Request(PREFETCH, address, 1 << cache.line_shift, 0, 0))


@inlined
def _copy(to: Prefetch, source: Prefetch) -> None:
    to.address, to.below, to.word = source.address, source.below, source.word
    to.pc, to.position, to.translated = source.pc, source.position, source.translated


@outlined
def _translate(chip: Chip, cache: Cache, time: int) -> None:
    """Add the request in the ring's next place, unless it needs a walk. Then it stands aside."""
    core, backlog, new = chip.cores[cache.core], cache.prefetch_queue.backlog, _last(cache)
    mmu, cycle = core.mmu, cycle_at(core.clock, time)
    if mmu.translates:
        tlb = mmu.instructions if cache.holds_code else mmu.data
        translated = translate(mmu, tlb, new.address, cycle)
        if translated == NONE:
            # Only a pipeline has walkers to spare, and only in its own turn can it start one.
            can_walk = chip.timed and core.has_pipeline and chip.running == core.number
            if can_walk and backlog.untranslated_count < len(backlog.untranslated):
                page = shift_right(new.address, mmu.page_shift)
                request_walk(core, tlb, page, (new.pc, new.position), cycle)
                _copy(backlog.untranslated[backlog.untranslated_count], new)
                backlog.untranslated_count += 1
                core.prefetching.untranslated |= 1 << cache.level
            else:
                _drop(chip, cache, new.address)
            return
        new.translated = time_of(core.clock, translated) if chip.timed else 0
    new.address = physical(mmu, new.address)
    backlog.tail += 1


@outlined
def retry_translations(chip: Chip, core: Core, time: int) -> None:
    """A walk has ended."""
    levels, core.prefetching.untranslated = core.prefetching.untranslated, 0
    for level in range(len(core.caches)):
        if levels >> level & 1:
            cache = core.caches[level]
            backlog = cache.prefetch_queue.backlog
            count, backlog.untranslated_count = backlog.untranslated_count, 0
            for number in range(count):
                _copy(_last(cache), backlog.untranslated[number])
                _translate(chip, cache, time)
            _announce(chip, cache, time)
