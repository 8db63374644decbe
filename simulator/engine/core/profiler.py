"""Charges a core's counts to the PCs of its instructions.

The core counts as it always does. Before each instruction, `settle` gives the previous one all that
has not been charged yet. So only a wait for another instruction need be charged where it happens.
"""

import numpy as np
from numpy.typing import NDArray

from simulator.compiler import (
    USED,
    VALUE,
    HashTable,
    add_row,
    compiled,
    inlined,
    outlined,
    row_of,
    unlikely,
)
from simulator.engine.cache.state import Cache
from simulator.engine.chip import MOST_EFFORT, Chip
from simulator.engine.core.predictor import LONGEST_CALL
from simulator.engine.core.state import BASE, CAUSES, SYNCHRONISING, UNTIMED, Core
from simulator.engine.fastpath.plans import planned_steps
from simulator.plugins.replacement import is_demand
from simulator.records import is_fetch

# The columns of a PC's row, with those that every instruction touches first. NEXT is the row that
# followed it last time. There is a column of WAITS for each cause, and of MISSES for each cache.
PC, NEXT, STEPS, MISPREDICTIONS, BASE_CYCLES, WAITS = range(6)
MISSES = WAITS + CAUSES
SPARE_ROWS = 2048  # more PCs than a core can meet in a streak, or before Python has made room
# Untimed streaks count in a direct-mapped table, so that no look-up waits for the one before. The
# low bits of a PC choose its word, which has the rest of the PC, and a count in their place.
LOW_BITS = 2**18 - 1


@outlined
def row_for(chip: Chip, core: Core, pc: int) -> int:
    """Rows are in order of first use, so straight-line code goes through them in order."""
    profiler = core.profiler
    index, known = profiler.index, profiler.index.count
    place = add_row(index, pc, 0)
    if unlikely(index.count > known):
        index.rows[place, VALUE], profiler.rows[known, PC] = known, pc
        if index.count + SPARE_ROWS > len(profiler.rows):
            chip.effort = MOST_EFFORT + 1  # so that Python makes room
            if core.has_pipeline:
                core.pipeline.queue.quiet_until = 0
    return index.rows[place, VALUE]


@inlined
def charge_wait(core: Core, row: int, cause: int, cycles: int) -> None:
    profiler = core.profiler
    profiler.rows[row, WAITS + cause] += cycles
    profiler.cycles[cause] += cycles
    profiler.cycle += cycles


@outlined
def charge_miss(chip: Chip, cache: Cache, kind: int) -> None:
    core = chip.cores[cache.core]
    if is_demand(kind):
        core.profiler.rows[row_for(chip, core, core.pc), MISSES + cache.level] += 1


@outlined
def charge_misprediction(chip: Chip, core: Core) -> None:
    """To the latest branch, where that is not the instruction that will be settled next."""
    core.profiler.rows[row_for(chip, core, core.front_end.branch_pc), MISPREDICTIONS] += 1
    core.profiler.mispredictions += 1


@inlined
def _following(chip: Chip, core: Core, row: int, pc: int) -> int:
    """The row of a PC that comes after a row's, which is mostly the same as last time."""
    rows = core.profiler.rows
    if unlikely(rows[rows[row, NEXT], PC] != pc):
        rows[row, NEXT] = row_for(chip, core, pc)
    return rows[row, NEXT]


@inlined
def move_to(chip: Chip, core: Core, pc: int) -> None:
    """Make an instruction the one that `settle` charges."""
    if unlikely(core.profiler.waited):
        _charge_caller(core, pc)
    core.profiler.row = _following(chip, core, core.profiler.row, pc)


@outlined
def _charge_caller(core: Core, pc: int) -> None:
    """A recording waits for a mutex as the function that takes it returns. That says little, so if
    a jump follows a wait, it goes to the instruction before the target: the call."""
    profiler, rows, index = core.profiler, core.profiler.rows, core.profiler.index
    waited, row, profiler.waited = profiler.waited, profiler.waiting_row, 0
    if not core.records.has_registers or row == 0 or 0 <= pc - rows[row, PC] <= LONGEST_CALL:
        return
    for length in range(1, LONGEST_CALL + 1):
        call = row_of(index, pc - length, 0)
        if index.rows[call, USED]:
            rows[row, WAITS + SYNCHRONISING] -= waited
            rows[index.rows[call, VALUE], WAITS + SYNCHRONISING] += waited
            return


@inlined
def settle(core: Core) -> None:
    profiler, cycles = core.profiler, core.counts.cycles
    row, rows = profiler.row, profiler.rows
    steps = core.position - core.control.skipped_steps
    mispredictions = core.front_end.predictor.mispredictions
    base = cycles[BASE] - profiler.cycles[BASE]
    rows[row, STEPS] += steps - profiler.steps
    rows[row, MISPREDICTIONS] += mispredictions - profiler.mispredictions
    rows[row, BASE_CYCLES] += base
    profiler.steps, profiler.mispredictions = steps, mispredictions
    profiler.cycles[BASE], profiler.cycle = cycles[BASE], profiler.cycle + base
    if unlikely(core.cycle - cycles[UNTIMED] != profiler.cycle):
        _settle_waits(core)


@outlined
def _settle_waits(core: Core) -> None:
    profiler = core.profiler
    waited = core.counts.cycles[SYNCHRONISING] - profiler.cycles[SYNCHRONISING]
    if waited:
        profiler.waited = waited + profiler.waited * (profiler.waiting_row == profiler.row)
        profiler.waiting_row = profiler.row
    for cause in range(UNTIMED):
        charge_wait(core, profiler.row, cause, core.counts.cycles[cause] - profiler.cycles[cause])


@inlined
def begin_step(chip: Chip, core: Core, cursor: int) -> None:
    """On a core with no pipeline, before the record that starts a step. It may be repeated."""
    records = core.records
    settle(core)
    if is_fetch(records.kind[cursor]):
        move_to(chip, core, records.virtual[cursor])
    elif len(records.pc):
        move_to(chip, core, records.pc[cursor])


@inlined
def charge_fetches(chip: Chip, core: Core, first: int, end: int) -> int:
    """For a run of records that take no time. Returns how many instructions it has."""
    profiler, records = core.profiler, core.records
    settle(core)
    kinds, virtual, recent = records.kind, records.virtual, profiler.recent
    count, pcs = 0, core.filter.listed
    for cursor in range(first, end):  # apart, as the host cannot foresee which are fetches
        pcs[count] = virtual[cursor]
        count += is_fetch(kinds[cursor])
    for each in range(count):
        pc = pcs[each]
        word = recent[pc & LOW_BITS] + 1
        if unlikely((word ^ pc) & ~LOW_BITS != 0) or unlikely(word & LOW_BITS == 0):
            word = _replace_recent(chip, core, pc)
        recent[pc & LOW_BITS] = word
    if count:
        profiler.row = row_for(chip, core, pcs[count - 1])
    profiler.steps += count
    return count


@outlined
def _replace_recent(chip: Chip, core: Core, pc: int) -> int:
    """A PC's word is another's, or is full. Returns the word for its next step."""
    word = core.profiler.recent[pc & LOW_BITS]
    if word & LOW_BITS:
        row = row_for(chip, core, word & ~LOW_BITS | pc & LOW_BITS)
        core.profiler.rows[row, STEPS] += word & LOW_BITS
    return pc & ~LOW_BITS | 1


@inlined
def charged_elsewhere(chip: Chip, core: Core, steps: int) -> None:
    """Before steps up to `core.pc` issue, which take no time, and which plans have counted."""
    settle(core)
    core.profiler.row = row_for(chip, core, core.pc)
    core.profiler.steps += steps


@inlined
def settle_latest(chip: Chip, core: Core) -> None:
    """On a pipeline, once an instruction has dispatched and before the next one does."""
    if core.profiler.rows[core.profiler.row, PC] != core.pc:
        move_to(chip, core, core.pc)
    settle(core)


@compiled
def _settle_now(chip: Chip, core: Core) -> None:
    if core.has_pipeline and chip.timed:
        settle_latest(chip, core)
    else:
        settle(core)


def read_profile(chip: Chip, core: Core) -> NDArray[np.int64]:
    """The rows so far. A PC may have several."""
    _settle_now(chip, core)
    profiler = core.profiler
    low = np.flatnonzero(profiler.recent)
    words, (planned, runs) = profiler.recent[low], planned_steps(core.path)
    untimed = np.zeros((len(low) + len(planned), profiler.rows.shape[1]), np.int64)
    untimed[:, PC] = np.append(words & ~LOW_BITS | low, planned)
    untimed[:, STEPS] = np.append(words & LOW_BITS, runs)
    return np.concatenate([profiler.rows[: profiler.index.count], untimed])


def start_profile(core: Core) -> None:
    profiler = core.profiler
    profiler.index, profiler.active = HashTable.empty(), True
    profiler.rows = np.zeros((1, MISSES + len(core.caches)), np.int64)
    add_row(profiler.index, 0, 0)  # row 0 is PC 0's, and takes what comes before any PC
    profiler.entry_rows = np.zeros(len(core.pipeline.entries) if core.has_pipeline else 0, np.int64)
    profiler.recent = np.zeros(LOW_BITS + 1, np.int64)
    make_room(core)


def make_room(core: Core) -> None:
    profiler = core.profiler
    if profiler.active and profiler.index.count + SPARE_ROWS > len(profiler.rows):
        more = len(profiler.rows) + 2 * SPARE_ROWS
        profiler.rows = np.pad(profiler.rows, ((0, more), (0, 0)))
        profiler.index.make_room(len(profiler.rows) - profiler.index.count)


def restart_profile(core: Core) -> None:
    """Forget the counts so far, as the measured region begins."""
    profiler = core.profiler
    if profiler.active:
        profiler.rows[:, STEPS:] = core.path.plans.column("runs")[:] = 0
        profiler.recent = np.zeros(LOW_BITS + 1, np.int64)
        profiler.steps = core.position - core.control.skipped_steps
        profiler.mispredictions = core.front_end.predictor.mispredictions
        profiler.cycles[:], profiler.waited = core.counts.cycles, 0
        profiler.cycle = core.cycle - int(core.counts.cycles[UNTIMED])
