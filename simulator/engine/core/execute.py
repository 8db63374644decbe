"""A core's turn: records one after another, until something else must happen first.

Every check comes before its record changes anything, and looks only at simulated state. So a
turn can be suspended at any of them, and neither block size nor pauses can change a result.
"""

from simulator.compiler import NONE, inlined, likely, outlined, unlikely
from simulator.engine.cache.hits import stays_in_l1
from simulator.engine.cache.maintenance import maintain
from simulator.engine.cache.state import Request
from simulator.engine.chip import (
    AT_PAUSE,
    AT_STOP,
    BLOCKED,
    CHECK_IN,
    LONGEST_RUN,
    MOST_EFFORT,
    NEEDS_RECORDS,
    PROCEED,
    YIELDED,
    Chip,
    look_ahead,
)
from simulator.engine.clock import NEVER, cycle_at
from simulator.engine.coherence.protocol import MODIFIED
from simulator.engine.core.frontend import fetch
from simulator.engine.core.loadstore import ask, load, store
from simulator.engine.core.skipping import skips
from simulator.engine.core.state import IDLE, STORING, Core, hold, issue, now
from simulator.engine.core.synchronisation import synchronise
from simulator.engine.core.window import compute, has_room
from simulator.engine.fastpath.dependent_streak import pass_dependent_streak
from simulator.engine.fastpath.filter import crossings_if_passing
from simulator.engine.fastpath.streak import pass_streak
from simulator.engine.log import DRAIN_AT
from simulator.engine.memory import next_dram_event
from simulator.plugins.replacement import WRITEBACK
from simulator.records import (
    COMPUTE,
    FETCH,
    LOAD,
    STORE,
    Kind,
    is_access,
    is_fetch,
    is_flush,
    is_step,
    is_sync,
)

TOO_LONG = "the run is past the limit of 2,300 simulated seconds"


@outlined
def take_turn(chip: Chip, core: Core) -> int:
    """Returns why the turn was interrupted."""
    records, control = core.records, core.control
    stop = min(control.stop, control.turn_end) if chip.ordered else control.stop
    while True:
        if core.filter.streaks:
            pass_streak(chip, core, stop)
        elif core.filter.dependent_streaks:
            pass_dependent_streak(chip, core, stop)
        if unlikely(records.cursor == records.length):
            return NEEDS_RECORDS
        kind = int(records.kind[records.cursor])
        if unlikely(core.position >= stop) and (is_step(kind, records.fetches) or kind == COMPUTE):
            return AT_STOP
        if chip.timed and not has_room(chip, core, kind):
            return BLOCKED
        # Arithmetic touches nothing shared, so there is no yielding in the middle of a run of it.
        if unlikely(now(core) > chip.alarm):
            if now(core) > LONGEST_RUN:
                raise OverflowError(TOO_LONG)
            if now(core) - chip.lead > chip.horizon and records.done == 0:
                return YIELDED
            if min(now(core), chip.horizon) >= chip.pause:
                return AT_PAUSE

        if is_access(kind) | is_fetch(kind):
            outcome = _access(chip, core, kind)
        elif kind == COMPUTE:
            _compute(chip, core, stop)
            continue
        else:
            outcome = YIELDED if now(core) > chip.horizon else execute_rare(chip, core, kind)
        if unlikely(outcome != PROCEED):
            return outcome
        records.cursor += 1
        if unlikely((chip.log.count >= DRAIN_AT) | (chip.effort > MOST_EFFORT)):
            return CHECK_IN


@inlined
def _access(chip: Chip, core: Core, kind: int) -> int:
    records, hits, fetched = core.records, core.filter, is_fetch(kind)
    lane = hits.lanes[FETCH if fetched else STORE if kind == STORE else LOAD]
    address, size = records.address[records.cursor], max(int(records.size[records.cursor]), 1)
    if unlikely(not hits.splits):
        line_bytes = 1 << min(lane.line_shift, 32)
        size = min(size, line_bytes - (address & (line_bytes - 1)))
    crossings = crossings_if_passing(hits, lane, address, size)

    if crossings == NONE:
        chip.effort += 1 + size // 32
        cache = core.front_end.cache if fetched else core.data
        backed_up = chip.timed and _memory_is_backed_up(chip)
        must_wait = backed_up or now(core) > chip.horizon
        if must_wait and not stays_in_l1(chip, cache, address, size, kind == STORE):
            if backed_up:
                hold(core, cycle_at(core.clock, next_dram_event(chip.memory) + 1), STORING)
            return YIELDED

    if fetched:
        fetch(chip, core, kind, address, size, crossings)
        return PROCEED
    if not records.fetches:
        issue(core, 1)
    if len(records.pc):
        core.pc = records.pc[records.cursor]
    if kind == STORE:
        store(chip, core, address, size, crossings)
    elif kind == LOAD or not skips(chip, core, address, size):
        load(chip, core, address, size, crossings)
    return PROCEED


@inlined
def _memory_is_backed_up(chip: Chip) -> bool:
    """Nothing waits for a posted write, so this is what stops them piling up without bound."""
    memory, timeline = chip.memory, chip.timeline
    return memory.has_dram and unlikely(
        memory.dram.backlog > memory.most_backlog
        or 2 * timeline.in_use > len(timeline.continuations)
    )


@inlined
def _compute(chip: Chip, core: Core, stop: int) -> None:
    records = core.records
    count, operation = records.address[records.cursor], int(records.size[records.cursor])
    if unlikely(operation >= len(core.window.operation_latency) or count < 0):
        raise OverflowError("a COMPUTE record has an unknown class or a negative count")
    most = min(count - records.done, stop - core.position)
    if unlikely(most > core.width * 1024):
        if float(most) * core.clock.period + now(core) > LONGEST_RUN:
            raise OverflowError(TOO_LONG)
        if chip.horizon >= chip.pause:
            most = min(most, core.width * (1 + (chip.pause - now(core)) // core.clock.period))
    if likely(most > 0):
        records.done += compute(chip, core, operation, most)
    if records.done == count:
        records.cursor, records.done = records.cursor + 1, 0


@outlined
def execute_rare(chip: Chip, core: Core, kind: int) -> int:
    """Any other kind of record. Anything but PROCEED leaves it to be tried again."""
    records, control = core.records, core.control
    address, size = records.address[records.cursor], int(records.size[records.cursor])
    if is_sync(kind):
        return synchronise(chip, core, kind, address, size)
    if kind == Kind.WRITEBACK.value:
        ask(chip, core, core.data, Request(WRITEBACK, address, max(size, 1), MODIFIED, now(core)))
    elif is_flush(kind):
        maintain(chip, core, kind == Kind.INVALIDATE.value, address, size == 0)
    elif kind != Kind.TIME.value:
        raise OverflowError("a record has an unknown kind")
    elif not 0 <= address * control.tick < LONGEST_RUN:
        raise OverflowError("a time in the trace is past the limit of 2,300 seconds")
    elif not chip.timed:
        control.tick_origin = NEVER
    else:
        if control.tick_origin == NEVER:
            control.tick_origin = now(core) - int(address * control.tick)
        hold(core, cycle_at(core.clock, int(address * control.tick) + control.tick_origin), IDLE)
    look_ahead(chip)
    return PROCEED
