"""The hot loop: a run of records that the filter passes, counted and timed in bulk."""

from simulator.compiler import inlined, unlikely
from simulator.engine.cache import FROM_L1
from simulator.engine.chip import Chip
from simulator.engine.clock import NEVER
from simulator.engine.core import Core, hold, issue, now
from simulator.engine.filter import FETCHES, LOADS, STORES, crossings_if_passing
from simulator.engine.tags import NONE

# One word counts a streak: a field for each column, then again for accesses that cross a line.
FIELD_BITS = 10
LONGEST = 2**FIELD_BITS - 1
CROSSING = 3 * FIELD_BITS


@inlined
def _safe_length(chip: Chip, core: Core, stop: int) -> int:
    """How many records can pass before any limit could be reached, whatever their kinds."""
    length = min(core.records.length - core.records.cursor, stop - core.position, LONGEST)
    if chip.timed:
        loads, stores = core.loads, core.stores
        length = min(length, loads.position_limit - core.position, loads.count_limit - loads.count)
        length = 0 if core.awaiting else min(length, stores.count_limit - stores.count)
    if chip.alarm != NEVER:
        longest_record = core.data.latency * core.clock.period
        time_left = chip.alarm - now(core)
        if time_left < length * longest_record:
            length = time_left // longest_record
    return length


@inlined
def pass_streak(chip: Chip, core: Core, stop: int) -> None:
    records, hits = core.records, core.filter
    cursor = first = records.cursor
    end = first + _safe_length(chip, core, stop)
    tally, pc = 0, core.pc
    while cursor < end:
        lane, address = hits.lanes[records.kind[cursor]], records.address[cursor]
        crossings = crossings_if_passing(hits, lane, address, records.size[cursor])
        if unlikely(crossings == NONE):
            break
        tally += lane.tally << (CROSSING * crossings)
        pc = address if lane.column == FETCHES else pc
        cursor += 1
    if cursor == first:
        return

    records.cursor, core.pc = cursor, pc
    crossed = tally >> CROSSING
    tally += crossed
    for column in (LOADS, STORES, FETCHES):
        hits.passed[column] += tally >> (FIELD_BITS * column) & LONGEST
        hits.crossings[column] += crossed >> (FIELD_BITS * column) & LONGEST
    loads = tally >> (FIELD_BITS * LOADS) & LONGEST
    stores = tally >> (FIELD_BITS * STORES) & LONGEST
    core.loads.count += loads
    core.stores.count += stores
    issue(core, cursor - first - (0 if core.accesses_are_steps else loads + stores))
    if chip.timed and core.in_order:
        hold(core, core.cycle + loads * (core.data.latency - 1), FROM_L1)
