"""A core's loads and stores: what they ask of the caches, and what they cost the core."""

from simulator.compiler import NONE, inlined, likely, outlined, unlikely
from simulator.engine.cache.hierarchy import access
from simulator.engine.cache.prefetch_queue import issue_prefetches
from simulator.engine.cache.state import FROM_L1, Cache, Reply, Request, request_for
from simulator.engine.chip import Chip, look_ahead
from simulator.engine.clock import NEVER, cycle_at
from simulator.engine.core.state import (
    LONGEST_LATENCY,
    REMEMBERED_LOADS,
    STORING,
    TRANSLATING,
    Core,
    hold,
    issue_time,
)
from simulator.engine.core.window import add_slow, stall
from simulator.engine.fastpath.filter import count_passed
from simulator.engine.log import COMPLETED, Logged, next_row
from simulator.engine.mmu.tlb import translation_cycles
from simulator.engine.timeline import (
    COUNT_LOAD,
    LOG_ACCESS,
    NOTE_START,
    PENDING,
    defer,
    delay,
    is_known,
    later,
    set_cell,
    to_cycle,
)
from simulator.plugins.replacement import READ, WRITE


@inlined
def ask(chip: Chip, core: Core, cache: Cache, request: Request) -> Reply:
    """A core's request, with the prefetches and the events that it sets off."""
    reply = access(chip, cache, request)
    if unlikely(core.prefetches):
        issue_prefetches(chip, core, issue_time(core))
    if chip.timed:
        look_ahead(chip)
    return reply


@inlined
def operand_time(chip: Chip, core: Core, time: int) -> tuple[int, int]:
    """When the current record has the load that it depends on, and where that load went."""
    distance = core.records.dependence[core.records.cursor] if core.window.has_dependences else 0
    if distance == 0:
        return time, FROM_L1
    producer = (core.loads.count - distance) & (REMEMBERED_LOADS - 1)
    value = chip.timeline.cells[core.window.first_value + producer]
    if value <= time:
        return time, FROM_L1
    return later(chip.timeline, time, value), int(core.window.value_sources[producer])


@inlined
def data_start(chip: Chip, core: Core) -> tuple[int, int]:
    """When a load or store can look in L1, and what to blame if that is late."""
    walk = 0
    if unlikely(core.mmu.translates):
        walk = translation_cycles(core.mmu.data, core.records.virtual[core.records.cursor])
    if not chip.timed:
        return 0, FROM_L1
    if unlikely(walk > 0) and core.in_order:
        hold(core, core.cycle + walk, TRANSLATING)
        walk = 0
    start, cause = operand_time(chip, core, issue_time(core))
    if unlikely(walk > 0):
        return delay(chip.timeline, start, walk * core.clock.period), TRANSLATING
    return start, cause


@inlined
def load(chip: Chip, core: Core, address: int, size: int, crossings: int) -> None:
    """`crossings` is NONE unless a fast path has found it a hit; likewise for a store or fetch."""
    start, cause = data_start(chip, core)
    request = request_for(READ, address, size, start)
    if crossings != NONE:
        count_passed(core.filter, READ, crossings)
        if chip.timed:
            value = delay(chip.timeline, start, core.data.latency * core.clock.period)
            done = core.cycle - 1 + core.data.latency
            if not likely(start == issue_time(core) and core.cycle > 0):
                done = to_cycle(chip.timeline, value, core.clock)
            await_value(chip, core, value, done, cause)
    else:
        reply = ask(chip, core, core.data, request)
        done = complete(chip, core, request, reply.time, reply.source)
        if chip.timed:
            await_value(chip, core, reply.time, done, max(cause, reply.source))
    core.loads.count += 1


@inlined
def await_value(chip: Chip, core: Core, time: int, cycle: int, cause: int) -> None:
    """The current load's value arrives at a time, which falls in the given cycle."""
    window = core.window
    if core.in_order:
        stall(chip, core, cycle, cause)
        return
    if window.has_dependences:
        index = core.loads.count & (REMEMBERED_LOADS - 1)
        set_cell(chip.timeline, window.first_value + index, time)
        window.value_sources[index] = cause
    if cycle >= core.cycle + window.hidden_cycles:
        add_slow(chip, core.loads, cycle, cause, core.position + window.size - 1)


@inlined
def store(chip: Chip, core: Core, address: int, size: int, crossings: int) -> None:
    """A hit leaves the store buffer at once. Misses overlap, and leave it in order."""
    start, _ = data_start(chip, core)
    if crossings != NONE:
        count_passed(core.filter, WRITE, crossings)
    else:
        request = request_for(WRITE, address, size, start)
        reply = ask(chip, core, core.data, request)
        done = complete(chip, core, request, reply.time, reply.source)
        if chip.timed and (reply.source != FROM_L1 or not core.data.rules.write_back):
            add_slow(chip, core.stores, done, STORING, NEVER)
    core.stores.count += 1


@inlined
def complete(chip: Chip, core: Core, request: Request, time: int, source: int) -> int:
    """Count and log an access that ends at a time. Returns its cycle, which may be pending."""
    done = to_cycle(chip.timeline, time, core.clock) if chip.timed else 0
    if chip.timed and request.kind == READ:
        if is_known(done):
            count_load(core, request.time, done)
        else:
            _when_done(chip, core, COUNT_LOAD, request.time, done)
    control = core.control
    if unlikely(core.position <= control.logged_until) and core.position > control.logged_from:
        _log(chip, core, request, done, source)
    return done


@inlined
def count_load(core: Core, start: int, done: int) -> None:
    latency = done - cycle_at(core.clock, start)
    core.counts.load_cycles += latency
    core.counts.latencies[min(latency, LONGEST_LATENCY)] += 1


@outlined
def _when_done(chip: Chip, core: Core, action: int, start: int, done: int) -> int:
    """Queue a continuation whose amount is the time that the access began; return its number."""
    number = defer(chip.timeline, done, action, core.number, start) - PENDING
    if not is_known(start):
        defer(chip.timeline, start, NOTE_START, number, 0)
    return number


@outlined
def _log(chip: Chip, core: Core, request: Request, done: int, source: int) -> None:
    number = 0 if is_known(done) else 1 + _when_done(chip, core, LOG_ACCESS, request.time, done)
    row = chip.log.unfinished[number]
    row.level, row.position, row.pc = source, core.position, core.pc
    row.kind, row.address, row.size = request.kind, request.address, request.size
    if is_known(done):
        log_finished(chip, core, row, request.time, done)


@outlined
def log_finished(chip: Chip, core: Core, access: Logged, start: int, done: int) -> None:
    row = next_row(chip.log)
    row.event, row.core, row.cycle = COMPLETED, core.number, cycle_at(core.clock, start)
    row.level, row.position, row.pc = access.level, access.position, access.pc
    row.kind, row.address, row.size = access.kind, access.address, access.size
    row.latency = done - row.cycle
