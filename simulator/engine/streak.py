"""The hot loop: a run of records that the filter passes, counted and timed in bulk."""

from simulator.compiler import assume, inlined, outlined, unlikely
from simulator.engine.cache import FROM_L1, Cache, Request, assume_plain
from simulator.engine.chip import Chip
from simulator.engine.core import Core, hold, issue, now
from simulator.engine.filter import FETCHES, LOADS, STORES, crossings_if_passing
from simulator.engine.hierarchy import serve
from simulator.engine.protocol import EXCLUSIVE, MODIFIED
from simulator.engine.tags import NONE
from simulator.plugins.replacement import FETCH, READ, WRITE
from simulator.plugins.source import Kind

# One word counts a streak: a field for each column, then again for accesses that cross a line.
FIELD_BITS = 10
LONGEST = 2**FIELD_BITS - 1
CROSSING = 3 * FIELD_BITS


@inlined
def safe_length(chip: Chip, core: Core, stop: int) -> int:
    """How many records can pass before any limit could be reached, whatever their kinds."""
    length = min(core.records.length - core.records.cursor, stop - core.position, LONGEST)
    if chip.timed:
        loads, stores = core.loads, core.stores
        length = min(length, loads.position_limit - core.position, loads.count_limit - loads.count)
        length = 0 if core.awaiting else min(length, stores.count_limit - stores.count)
    longest_record = core.data.latency * core.clock.period
    time_left = chip.alarm - now(core)
    if time_left < length * longest_record:
        length = time_left // longest_record
    return length


@inlined
def _pass_hits(core: Core, cursor: int, end: int, tally: int) -> tuple[int, int]:
    records, hits = core.records, core.filter
    while cursor < end:
        lane, address = hits.lanes[records.kind[cursor]], records.address[cursor]
        crossings = crossings_if_passing(hits, lane, address, records.size[cursor])
        if crossings == NONE:
            break
        tally += lane.tally << (CROSSING * crossings)
        cursor += 1
    return cursor, tally


@inlined
def _catch_up_pc(core: Core, first: int, cursor: int) -> None:
    """Find the last instruction among the records passed, which the hot loop does not track."""
    records = core.records
    while cursor > first and not core.accesses_are_steps:
        cursor -= 1
        if Kind.FETCH.value <= records.kind[cursor] <= Kind.BRANCH_NOT_TAKEN.value:
            core.pc = records.address[cursor]
            return


@inlined
def _serve_directly(chip: Chip, core: Core, cache: Cache, cursor: int, kind: int) -> bool:
    """False, with nothing done, unless the record is for one line of a plain cache."""
    records, line_bytes = core.records, 1 << cache.line_shift
    address, size = records.address[cursor], int(records.size[cursor])
    if unlikely(size == 0 or (address & (line_bytes - 1)) + size > line_bytes or not cache.plain):
        return False
    if len(records.pc):
        core.pc = records.pc[cursor]
    assume_plain(cache)
    serve(chip, cache, Request(kind, address, size, MODIFIED if kind == WRITE else EXCLUSIVE, 0))
    return True


@outlined
def _pass_hits_and_misses(chip: Chip, core: Core, cursor: int, end: int) -> tuple[int, int]:
    """With no time and no other core, nothing can come between one record and the next."""
    assume(not chip.timed)
    records, hits, tally = core.records, core.filter, 0
    while True:
        first = cursor
        cursor, tally = _pass_hits(core, cursor, end, tally)
        _catch_up_pc(core, first, min(cursor + 1, end))
        if cursor == end or records.kind[cursor] > Kind.FETCH.value:
            return cursor, tally
        column = int(records.kind[cursor])
        # Two inlined copies, so that reading a cache need not wait for the kind.
        if column == FETCHES:
            served = _serve_directly(chip, core, core.instructions, cursor, FETCH)
        else:
            served = _serve_directly(
                chip, core, core.data, cursor, WRITE if column == STORES else READ
            )
        if not served:
            return cursor, tally
        hits.passed[column] -= 1  # the tally counts it, as a step
        tally += hits.lanes[column].tally
        cursor += 1


@inlined
def pass_streak(chip: Chip, core: Core, stop: int) -> None:
    records, hits = core.records, core.filter
    first = records.cursor
    end = first + safe_length(chip, core, stop)
    if core.runs_free:
        cursor, tally = _pass_hits_and_misses(chip, core, first, end)
    else:
        cursor, tally = _pass_hits(core, first, end, 0)
        _catch_up_pc(core, first, cursor)
    if cursor == first:
        return

    records.cursor = cursor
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
