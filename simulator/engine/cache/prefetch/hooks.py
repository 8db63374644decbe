"""What a prefetcher is told of its cache, and how its prefetches are judged.

A cache changes when a request is made, but a prefetcher must hear of a fill when the line arrives.
So fills are kept until a look-up comes that is later than they are.
"""

from simulator.compiler import NONE, call_hook, compiled, inlined, outlined, shift_right, unlikely
from simulator.engine.cache.prefetch.requests import known_time, take_requests, wake_queue
from simulator.engine.cache.prefetch.state import SAMPLE_CYCLES, UTILISATION_SAMPLES, BusMeter
from simulator.engine.cache.state import PREFETCHER, Cache, Request, bank_of, is_own_prefetch
from simulator.engine.chip import Chip, log_event, log_when_done
from simulator.engine.clock import NEVER, cycle_at
from simulator.engine.coherence.protocol import MODIFIED
from simulator.engine.dram.system import Dram
from simulator.engine.log import EVICTED, FILLED, LATE
from simulator.engine.mmu.paging import virtual_of
from simulator.engine.timeline import PENDING, is_known, may_be_after, set_cell, to_cycle
from simulator.plugins import prefetcher as port
from simulator.plugins.replacement import FETCH, PREFETCH, READ, WALK, WRITE, WRITEBACK

EARLY_HIT = -2  # one that was made ahead of its time, on a line that had arrived and been used


@outlined
def train(chip: Chip, cache: Cache, request: Request, slot: int, time: int) -> None:
    """A look-up ends at a time. The slot is NONE if it missed, or EARLY_HIT."""
    core, unit = chip.cores[cache.core], cache.prefetch_queue.unit
    own = is_own_prefetch(request) and core.prefetching.level == cache.level
    if request.kind in (WRITEBACK, WALK) or own or core.prefetching.tells_later:
        return
    if unit.fills.end:
        tell_fills(chip, cache, known_time(chip, core, time))
    lookup, translates = unit.lookup, cache.prefetch_queue.translates
    lookup.physical, lookup.virtual = request.address, virtual_of(core.mmu, request.address)
    lookup.address = lookup.virtual if translates else request.address
    lookup.line = shift_right(lookup.address, cache.line_shift)
    lookup.kind, lookup.pc, lookup.core = request.kind, core.pc, core.number
    lookup.for_store = request.kind == WRITE or request.state == MODIFIED
    lookup.hit = slot != NONE
    lookup.in_flight = slot >= 0 and _is_in_flight(chip, cache, slot, time)
    lookup.prefetched = slot >= 0 and cache.lines[slot, PREFETCHER] == 1 + cache.level
    lookup.prefetched &= not is_own_prefetch(request)
    lookup.word = unit.words[slot] if lookup.prefetched else 0
    if request.kind == PREFETCH:
        lookup.word = core.prefetching.word
    _brief(chip, cache, lookup.line, time)
    if unlikely(unit.on_branch.function != 0) and request.kind == FETCH and cache.first_level:
        _tell_branch(chip, cache)
    call_hook(unit.on_access, lookup)
    if unit.port[port.REQUEST_COUNT]:
        take_requests(chip, cache, time, True)


@inlined
def _is_in_flight(chip: Chip, cache: Cache, slot: int, time: int) -> bool:
    return chip.timed and may_be_after(chip.timeline.cells[cache.first_arrival + slot], time)


@inlined
def _tell_branch(chip: Chip, cache: Cache) -> None:
    """The fetch in hand gives the target of the branch before it."""
    core, unit = chip.cores[cache.core], cache.prefetch_queue.unit
    front_end, branch = core.front_end, unit.branch
    if front_end.untold_branch:
        branch.pc, branch.kind = front_end.branch_pc, front_end.untold_branch
        branch.taken, branch.target = front_end.taken, core.pc if front_end.taken else 0
        front_end.untold_branch = 0
        call_hook(unit.on_branch, branch)


@inlined
def _brief(chip: Chip, cache: Cache, line: int, time: int) -> None:
    """Write down what a hook about this line may read."""
    queue, unit = cache.prefetch_queue, cache.prefetch_queue.unit
    unit.port[port.QUEUED] = queue.backlog.tail - queue.backlog.head
    unit.port[port.QUEUE_SIZE], unit.port[port.MSHRS] = queue.size, cache.mshrs.count
    unit.port[port.FIRST_LINE] = line & ~queue.page_mask if queue.page_mask != NONE else -NEVER - 1
    unit.port[port.LAST_LINE] = line | queue.page_mask if queue.page_mask != NONE else NEVER
    if unit.reads_clock | unit.reads_mshrs | unit.reads_dram:
        _take_readings(chip, cache, line, known_time(chip, chip.cores[cache.core], time))


@outlined
def _take_readings(chip: Chip, cache: Cache, line: int, time: int) -> None:
    unit = cache.prefetch_queue.unit
    if unit.reads_clock:
        unit.port[port.CYCLE] = max(unit.port[port.CYCLE], cycle_at(cache.clock, time))
    if unit.reads_mshrs:
        first, busy = cache.mshrs.first_cell + bank_of(cache, line) * cache.mshrs.count, 0
        for cell in range(first, first + cache.mshrs.count):
            busy += chip.timeline.cells[cell] > time
        unit.port[port.BUSY_MSHRS] = busy * chip.timed
    if unit.reads_dram and chip.memory.has_dram and time >= unit.meter.next_time:
        unit.port[port.UTILISATION] = _utilisation(unit.meter, chip.memory.dram, time)


@outlined
def _utilisation(meter: BusMeter, dram: Dram, time: int) -> int:
    """Take a reading, and compare it with the latest that is a whole window old."""
    bursts = 0
    for number in range(len(dram.channels)):
        devices = dram.channels[number].scheduler.devices
        bursts += devices.read_bursts + devices.write_bursts
    start = time - UTILISATION_SAMPLES * SAMPLE_CYCLES * dram.period
    old = max(meter.count - UTILISATION_SAMPLES, 0)
    while old + 1 < meter.count and meter.times[(old + 1) % UTILISATION_SAMPLES] <= start:
        old += 1
    busy = float(bursts - meter.bursts[old % UTILISATION_SAMPLES]) * dram.burst_cycles * dram.period
    share = busy / max(time - meter.times[old % UTILISATION_SAMPLES], 1) / dram.fields.channels
    meter.times[meter.count % UTILISATION_SAMPLES] = time
    meter.bursts[meter.count % UTILISATION_SAMPLES] = bursts
    meter.count, meter.next_time = meter.count + 1, time + SAMPLE_CYCLES * dram.period
    return int(min(max(share, 0.0), 1.0) * port.FULL_UTILISATION)


@outlined
def note_use(chip: Chip, cache: Cache, request: Request, slot: int, time: int) -> None:
    """A look-up has found a prefetched line that had not been used."""
    if request.kind in (WRITEBACK, WALK) or is_own_prefetch(request):
        return
    queue = chip.cores[cache.core].caches[cache.lines[slot, PREFETCHER] - 1].prefetch_queue
    late, cache.lines[slot, PREFETCHER] = _is_in_flight(chip, cache, slot, time), 0
    queue.useful += 1
    queue.late += late
    if request.kind != PREFETCH:
        cache.counts.prefetched_hits += 1
        cache.counts.late_hits += late
    if late and cache.watched & LATE:
        log_event(chip, cache, LATE, request)


@inlined
def note_fill(
    chip: Chip, cache: Cache, request: Request, slot: int, victim: tuple[int, int]
) -> None:
    """A miss, whose look-up ended at the request's time, has put its line in a victim's slot."""
    core, unused = chip.cores[cache.core], cache.lines[slot, PREFETCHER] * (victim[0] != NONE)
    own = unused == 1 + cache.level
    if cache.prefetches:
        cache.prefetch_queue.useless += own  # with no test, as the host cannot foresee it
    if unlikely((unused != 0) & (not own)):
        core.caches[unused - 1].prefetch_queue.useless += 1
    is_heard = cache.watched != 0 or (cache.prefetches and cache.prefetch_queue.unit.follows_lines)
    if unlikely(is_heard) and victim[0] != NONE:
        _tell_eviction(chip, cache, slot, victim, request.time)
    cache.lines[slot, PREFETCHER] = (1 + core.prefetching.level) * is_own_prefetch(request)
    if unlikely(is_heard):
        _await_fill(chip, cache, request, slot)


@outlined
def _await_fill(chip: Chip, cache: Cache, request: Request, slot: int) -> None:
    core, own = chip.cores[cache.core], cache.lines[slot, PREFETCHER] == 1 + cache.level
    if cache.prefetches:
        cache.prefetch_queue.unit.words[slot] = core.prefetching.word if own else 0
    if request.kind == WRITEBACK:
        return
    asked = known_time(chip, core, request.time)
    arrival = chip.timeline.cells[cache.first_arrival + slot] if chip.timed else asked
    if unlikely(cache.watched & FILLED):
        start = shift_right(request.address, cache.line_shift) << cache.line_shift
        line = Request(request.kind, start, 1 << cache.line_shift, request.state, asked)
        done = to_cycle(chip.timeline, arrival, core.clock)
        log_when_done(chip, core, FILLED, cache.level, line, done)
    if cache.prefetches and cache.prefetch_queue.unit.on_fill.function and request.kind != WALK:
        fills = cache.prefetch_queue.unit.fills
        number = _free_row(chip, cache, asked)
        row = fills.rows[number]
        row.address, row.kind, row.pc, row.core = request.address, request.kind, core.pc, cache.core
        row.asked, row.prefetched, row.word = asked, own, core.prefetching.word if own else 0
        set_cell(chip.timeline, fills.first_cell + number, arrival)
        if not chip.timed:
            tell_fills(chip, cache, asked)
        elif fills.prompt:
            wake_queue(chip, cache, arrival)


@outlined
def _tell_eviction(chip: Chip, cache: Cache, slot: int, victim: tuple[int, int], time: int) -> None:
    (line, asid), prefetcher = victim, cache.lines[slot, PREFETCHER]
    if unlikely(cache.watched & EVICTED):
        kind, size = PREFETCH if prefetcher else READ, 1 << cache.line_shift
        log_event(chip, cache, EVICTED, Request(kind, line * size, size, 0, 0))
    if cache.prefetches and cache.prefetch_queue.unit.on_evict.function:
        unit = cache.prefetch_queue.unit
        if unit.fills.end:
            tell_fills(chip, cache, known_time(chip, chip.cores[cache.core], time))
        if asid != cache.asid:
            cache = chip.cores[chip.first_cores[asid]].caches[cache.level]
        eviction = unit.eviction
        eviction.line = _line_seen(chip, cache, line << cache.line_shift)
        eviction.core, eviction.used, eviction.word = cache.core, not prefetcher, unit.words[slot]
        _brief(chip, cache, eviction.line, time)
        call_hook(unit.on_evict, eviction)
        if unit.port[port.REQUEST_COUNT]:
            take_requests(chip, cache, time, False)


@inlined
def _line_seen(chip: Chip, cache: Cache, address: int) -> int:
    if cache.prefetch_queue.translates:
        address = virtual_of(chip.cores[cache.core].mmu, address)
    return shift_right(address, cache.line_shift)


@inlined
def _free_row(chip: Chip, cache: Cache, time: int) -> int:
    fills = cache.prefetch_queue.unit.fills
    for number in range(fills.end):
        if chip.timeline.cells[fills.first_cell + number] == NEVER:
            return number
    if unlikely(fills.end == len(fills.rows)):  # so one is told early
        _tell_fill(chip, cache, 0, time)
        return 0
    fills.end += 1
    return fills.end - 1


@outlined
def tell_fills(chip: Chip, cache: Cache, time: int) -> int:
    """Tell of each line that has arrived by a time. Returns the next arrival, if it is known."""
    fills, cells = cache.prefetch_queue.unit.fills, chip.timeline.cells
    while True:
        arrival, first = PENDING, 0
        for number in range(fills.end):
            each = cells[fills.first_cell + number]
            arrival, first = min(each, arrival), number if each < arrival else first
        if arrival > time:
            return arrival if is_known(arrival) else NEVER
        _tell_fill(chip, cache, first, arrival)
        cells[fills.first_cell + first] = NEVER
        while fills.end and cells[fills.first_cell + fills.end - 1] == NEVER:
            fills.end -= 1


@compiled
def _tell_fill(chip: Chip, cache: Cache, number: int, arrival: int) -> None:
    unit = cache.prefetch_queue.unit
    row, fill = unit.fills.rows[number], unit.fill
    cache = chip.cores[row.core].caches[cache.level]
    fill.line, fill.kind, fill.pc = _line_seen(chip, cache, row.address), row.kind, row.pc
    fill.core, fill.prefetched, fill.word = row.core, row.prefetched, row.word
    fill.latency = max(arrival - row.asked, 0) // cache.clock.period
    _brief(chip, cache, fill.line, arrival)
    call_hook(unit.on_fill, fill)
    if unit.port[port.REQUEST_COUNT]:
        take_requests(chip, cache, arrival, False)
