"""The cache model: a request's way down through the levels, and its reply's way back.

All state changes when a request is made. The reply says when it completes, and a new line carries
its arrival time, so that a second access waits for it and is not a second miss.
"""

from simulator.compiler import assume, compiled, inlined, likely, outlined, shift_right, unlikely
from simulator.engine.cache import (
    CONTENDED,
    FROM_OTHER_CORE,
    PREFETCHED,
    SOURCE,
    STATE,
    Cache,
    Reply,
    Request,
    arm_filter,
    assume_plain,
    at,
    bank_of,
    brings_data,
    change_state,
    clear_filter,
    is_own_prefetch,
    is_write,
)
from simulator.engine.chip import Chip, log_event
from simulator.engine.coherence import (
    COUNTS,
    DOWNGRADE_WRITEBACKS,
    Grant,
    get_to_read,
    get_to_write,
    message,
    tell_directory,
    upgrade,
)
from simulator.engine.inclusion import back_invalidate
from simulator.engine.latency import after_lookup, choose_mshr, has_arrived
from simulator.engine.log import HIT, MISS, SENT
from simulator.engine.protocol import (
    EXCLUSIVE,
    INVALID,
    MODIFIED,
    OWN_WRITE,
    SHARED,
    UPGRADE,
    cleaned,
    dirtied,
    is_dirty,
)
from simulator.engine.tags import NONE, choose_slot, find, install, note_hit, set_of
from simulator.engine.timeline import later, set_cell
from simulator.engine.training import note_eviction, train
from simulator.engine.transport import access_memory, come_back, go_down, route_below
from simulator.plugins.replacement import READ, WRITE, WRITEBACK


@inlined
def access(chip: Chip, cache: Cache, request: Request) -> Reply:
    """Serve a request of any size. Its lines are looked up in parallel, the lowest first."""
    line_bytes = 1 << cache.line_shift
    if likely((request.address & (line_bytes - 1)) + request.size <= line_bytes):
        return access_line(chip, cache, request)
    return _access_pieces(chip, cache, request)


@outlined
def _access_pieces(chip: Chip, cache: Cache, request: Request) -> Reply:
    line_bytes = 1 << cache.line_shift
    address, left = request.address, request.size
    time, source = request.time, 0
    cache.line_crossings -= 1
    while left:
        size = min(left, line_bytes - (address & (line_bytes - 1)))
        piece = Request(request.kind, address, size, request.state, request.time)
        reply = access_line(chip, cache, piece)
        time, source = later(chip.timeline, time, reply.time), max(source, reply.source)
        address, left = address + size, left - size
        cache.line_crossings += 1
    return Reply(time, EXCLUSIVE, source, False)


@inlined
def access_line(chip: Chip, cache: Cache, request: Request) -> Reply:
    """The model is compiled three times, as most caches need few of its cases."""
    if not cache.plain:
        return _serve_any(chip, cache, request)
    return _serve_plain(chip, cache, request) if chip.timed else _count_plain(chip, cache, request)


@outlined
def _serve_any(chip: Chip, cache: Cache, request: Request) -> Reply:
    if cache.is_memory:
        return access_memory(chip, cache, request)
    if not cache.holds_lines:  # the port of a core with no private L1
        return _pass_on(chip, cache, request, request.time)
    return serve(chip, cache, request)


@outlined
def _serve_plain(chip: Chip, cache: Cache, request: Request) -> Reply:
    assume_plain(cache)
    assume(chip.timed)
    return serve(chip, cache, request)


@outlined
def _count_plain(chip: Chip, cache: Cache, request: Request) -> Reply:
    assume_plain(cache)
    assume(not chip.timed)
    return serve(chip, cache, request)


@inlined
def serve(chip: Chip, cache: Cache, request: Request) -> Reply:
    """Look up one line."""
    line = shift_right(request.address, cache.line_shift)
    index = set_of(cache.tags, line)
    slot = find(cache.tags, index, line, cache.space)
    cache.lookups[request.kind] += 1
    if cache.shared:
        cache.bank_lookups[bank_of(cache, line)] += 1
    if unlikely(cache.watched & (MISS if slot == NONE else HIT)):
        log_event(chip, cache, MISS if slot == NONE else HIT, request)
    time = after_lookup(chip.timeline, cache, line, request.time) if chip.timed else 0
    if unlikely(cache.prefetches):
        train(chip, cache, request, slot, time)
    if slot == NONE:
        return _miss(chip, cache, request, line, index, time)
    _describe(chip, cache, request, line, index)
    note_hit(cache.tags, cache.access, slot)
    return _hit(chip, cache, request, line, slot, time)


@inlined
def _describe(chip: Chip, cache: Cache, request: Request, line: int, index: int) -> None:
    told = cache.access
    told.set, told.line, told.address = index, line, request.address
    told.kind, told.pc = request.kind, chip.cores[cache.core].pc


@inlined
def _hit(chip: Chip, cache: Cache, request: Request, line: int, slot: int, time: int) -> Reply:
    source, settled = cache.source, True
    if chip.timed:
        arrival = chip.timeline.cells[cache.first_arrival + slot]
        settled = has_arrived(chip.cores[cache.core], cache, arrival)
        if unlikely(arrival > time):
            source = cache.lines[slot, SOURCE]
        time = later(chip.timeline, time, arrival)

    state = int(cache.lines[slot, STATE])
    if unlikely(cache.coherent and _needs_upgrade(chip, request, state)):
        cache.upgrades += 1
        time = upgrade(chip, chip.cores[cache.core], line, time)
        source, settled = FROM_OTHER_CORE, False
        state = int(cache.lines[slot, STATE])
        if chip.timed:
            set_cell(chip.timeline, cache.first_arrival + slot, time)

    contended = cache.lines[slot, CONTENDED] != 0
    if cache.coherent and (settled or source == FROM_OTHER_CORE):
        cache.lines[slot, SOURCE] = source
    if settled and not contended:
        arm_filter(cache, line, MODIFIED if request.kind == WRITE and cache.write_back else state)
    else:
        clear_filter(cache, line)

    if brings_data(request):
        time = _write(chip, cache, request, slot, time)
    elif unlikely(cache.exclusive) and request.kind != WRITEBACK and request.state != SHARED:
        change_state(cache, slot, INVALID)  # the line moves up, dirty or not
        return Reply(time, state, source, contended)
    return Reply(time, cleaned(state), source, contended)


@inlined
def _needs_upgrade(chip: Chip, request: Request, state: int) -> bool:
    to_write = request.kind != WRITEBACK and request.state == MODIFIED
    return to_write and chip.protocol.actions[state, OWN_WRITE] & UPGRADE != 0


@inlined
def _write(chip: Chip, cache: Cache, request: Request, slot: int, time: int) -> int:
    if likely(cache.write_back):
        cache.lines[slot, STATE] = dirtied(cache.lines[slot, STATE])
        return time
    return _pass_on(chip, cache, request, time).time


@outlined
def _pass_on(chip: Chip, cache: Cache, request: Request, time: int) -> Reply:
    return send_below(chip, cache, at(request, time))


@inlined
def _miss(chip: Chip, cache: Cache, request: Request, line: int, index: int, time: int) -> Reply:
    cache.misses[request.kind] += 1
    writing = is_write(request)
    allocates = cache.write_allocate or not writing
    if cache.exclusive:
        allocates = request.kind == WRITEBACK
    if unlikely(not allocates):
        if writing:
            return _pass_on(chip, cache, request, time)
        return _read_below(chip, cache, at(request, time), line)

    reply = _obtain(chip, cache, request, line, time)
    _describe(chip, cache, request, line, index)
    slot = choose_slot(cache.tags, cache.access)
    if unlikely(slot == NONE):
        return _bypass(chip, cache, request, reply)

    # The new line goes in first, so that whatever its victim sets off can find it.
    victim, victim_state = cache.tags.lines[slot], int(cache.lines[slot, STATE])
    victim_space = int(cache.tags.spaces[slot]) if cache.tags.several_spaces else cache.space
    if unlikely(cache.prefetches):
        note_eviction(cache, slot)
    install(cache.tags, slot, line, cache.space)
    clear_filter(cache, line)
    cache.lines[slot, STATE], cache.lines[slot, SOURCE] = reply.state, reply.source
    cache.lines[slot, CONTENDED] = reply.contended
    cache.lines[slot, PREFETCHED] = is_own_prefetch(request)
    done = reply.time
    if chip.timed:
        set_cell(chip.timeline, cache.first_arrival + slot, done)
    if brings_data(request):
        done = _write(chip, cache, request, slot, done)
    if victim != NONE:
        cache.evictions += 1
        others_care = cache.coherent or cache.inclusive or cache.below.exclusive
        if is_dirty(victim_state) or others_care:
            _evict(chip, cache, (victim, victim_space, victim_state), time)
    return Reply(done, cleaned(reply.state), reply.source, reply.contended)


@inlined
def _obtain(chip: Chip, cache: Cache, request: Request, line: int, time: int) -> Reply:
    """Get a missing line, or only the right to it if the request overwrites it all."""
    line_bytes = 1 << cache.line_shift
    writing = is_write(request)
    if writing and request.size == line_bytes:
        if request.kind == WRITEBACK:
            state = EXCLUSIVE if cache.shared else cleaned(request.state)
            return Reply(time, state, cache.source, False)
        if not cache.always_fetches:
            return Reply(time, EXCLUSIVE, cache.source, False)

    kind = READ if writing else request.kind
    wanted = MODIFIED if writing or request.state == MODIFIED else EXCLUSIVE
    fill = Request(kind, line << cache.line_shift, line_bytes, wanted, time)
    return _read_below(chip, cache, fill, line)


@inlined
def _read_below(chip: Chip, cache: Cache, request: Request, line: int) -> Reply:
    """A read holds an MSHR until its reply is back."""
    mshr, time = 0, request.time
    if chip.timed:
        mshr = choose_mshr(chip.timeline, cache, line, time)
        time = later(chip.timeline, time, chip.timeline.cells[mshr])
    reply = send_below(chip, cache, at(request, time))
    if chip.timed:
        set_cell(chip.timeline, mshr, reply.time)
    return reply


@outlined
def _bypass(chip: Chip, cache: Cache, request: Request, reply: Reply) -> Reply:
    """The policy keeps nothing, so dirty data goes on down."""
    if cache.inclusive:
        cache.tags.place.failed = True
        raise ValueError("an inclusive cache cannot be bypassed")
    cache.bypasses += 1
    line = shift_right(request.address, cache.line_shift)
    clear_filter(cache, line)
    time = reply.time
    if is_dirty(reply.state):
        write_back(chip, cache, (line << cache.line_shift, cache.space, reply.state), time)
    if brings_data(request):
        time = _pass_on(chip, cache, request, time).time
    if cache.coherent and (cache.first_level or is_own_prefetch(request)):
        tell_directory(chip, chip.cores[cache.core], line)
    return Reply(time, cleaned(reply.state), reply.source, reply.contended)


@compiled
def _evict(chip: Chip, cache: Cache, victim: tuple[int, int, int], time: int) -> None:
    line, space, state = victim
    address = line << cache.line_shift
    if cache.inclusive and back_invalidate(chip, cache, address, space, time):
        state = dirtied(state)
    if is_dirty(state) or cache.below.exclusive:
        write_back(chip, cache, (address, space, state), time)
    if cache.coherent:
        tell_directory(chip, chip.cores[cache.core], line)


@compiled
def write_back(chip: Chip, cache: Cache, copy: tuple[int, int, int], time: int) -> None:
    """Send a line down in the background. It may belong to another program than this core's."""
    address, space, state = copy
    if space != cache.space:
        cache = chip.cores[chip.first_cores[space]].caches[cache.level]
    cache.writebacks += is_dirty(state)
    send_below(chip, cache, Request(WRITEBACK, address, 1 << cache.line_shift, state, time))


@inlined
def send_below(chip: Chip, cache: Cache, request: Request) -> Reply:
    writing = is_write(request)
    cache.bytes_out += request.size if writing else 0
    cache.bytes_in += 0 if writing else request.size
    if unlikely(cache.watched & SENT) and (not writing or brings_data(request)):
        log_event(chip, cache, SENT, request)
    if cache.asks_directory or (chip.timed and (cache.crosses_mesh or cache.crosses_clocks)):
        return _send_far(chip, cache, request)
    return access(chip, cache.below, request)


@outlined
def _send_far(chip: Chip, cache: Cache, request: Request) -> Reply:
    """Go down by way of the mesh, another clock, or the directory."""
    route = route_below(chip, cache, request.address)
    arrived = at(request, go_down(chip, cache, request, route))
    if not cache.asks_directory or request.kind == WRITEBACK:
        return _there_and_back(chip, cache, arrived, route)

    grant = _ask_directory(chip, cache, arrived)
    if grant.supplier != NONE and request.kind != WRITE:
        time = grant.time
        if not cache.crosses_mesh:  # the request's own trip to the directory
            time = message(chip, chip.cores[cache.core], time, route, 0)
        return Reply(time, grant.state, FROM_OTHER_CORE, grant.contended)
    granted = Request(request.kind, request.address, request.size, grant.state, arrived.time)
    reply = _there_and_back(chip, cache, granted, route)
    state = dirtied(grant.state) if is_dirty(reply.state) else grant.state
    return Reply(later(chip.timeline, reply.time, grant.time), state, reply.source, grant.contended)


@inlined
def _there_and_back(chip: Chip, cache: Cache, request: Request, route: tuple[int, int]) -> Reply:
    reply = access(chip, cache.below, request)
    if is_write(request):
        return reply
    time = come_back(chip, cache, request.size, route, reply.time)
    return Reply(time, reply.state, reply.source, reply.contended)


@inlined
def _ask_directory(chip: Chip, cache: Cache, request: Request) -> Grant:
    line, passes_through = shift_right(request.address, cache.line_shift), request.kind == WRITE
    if request.state == MODIFIED:
        grant = get_to_write(chip, cache, line, request.time, not passes_through)
    else:
        grant = get_to_read(chip, cache, line, request.time)
    if grant.writes_back and (passes_through or request.state != MODIFIED):
        # The owner has given up a dirty line, and no cache takes it over.
        chip.coherence_counts[grant.supplier * COUNTS + DOWNGRADE_WRITEBACKS] += 1
        saved = Request(WRITEBACK, line << cache.line_shift, 1 << cache.line_shift, MODIFIED, 0)
        _pass_on(chip, chip.cores[grant.supplier].caches[cache.level], saved, request.time)
    if passes_through:
        tell_directory(chip, chip.cores[cache.core], line)
    return grant
