"""The streak of a functional run that also translates addresses or predicts branches.

With no time, the predictor and the caches know nothing of each other. So a streak goes through the
TLBs and the caches first, and through the predictor afterwards, each in a tight loop of its own.
"""

from simulator.compiler import NONE, assume, inlined, outlined, shift_right, unlikely
from simulator.engine.cache.state import request_for
from simulator.engine.chip import Chip
from simulator.engine.clock import NEVER
from simulator.engine.core.frontend import check_prediction, note_branch
from simulator.engine.core.predictor import RIGHT
from simulator.engine.core.profiler import charge_misprediction
from simulator.engine.core.state import Core, pc_at
from simulator.engine.fastpath.filter import crossings_if_passing
from simulator.engine.fastpath.streak import CROSSING, end_streak, pass_one, safe_length
from simulator.engine.lru import is_latest
from simulator.engine.mmu.tlb import is_at_hand
from simulator.plugins.replacement import FETCH
from simulator.records import BRANCH_NOT_TAKEN, BRANCH_SHIFT, FIELD_MASK, is_branch, is_fetch


@outlined
def count_streak(chip: Chip, core: Core, stop: int) -> None:
    """It ends at a miss in a first-level TLB, and wherever a plain streak would."""
    records, mmu = core.records, core.mmu
    first = known = cursor = records.cursor
    end, tally = first + safe_length(chip, core, stop), 0
    while True:
        cursor, tally = _pass_unchanging(core, cursor, end, tally)
        if cursor >= end or records.kind[cursor] > BRANCH_NOT_TAKEN:
            break
        purpose, virtual = _purpose(core, cursor), records.virtual[cursor]
        if mmu.translates and not _is_latest_page(core, purpose, virtual):
            if not is_at_hand(
                mmu, mmu.instructions if purpose == FETCH else mmu.data, virtual, NEVER
            ):
                break
        elif _pass_unfiltered(chip, core, purpose, known, cursor):
            known, cursor, tally = cursor, cursor + 1, tally + core.filter.lanes[purpose].tally
        else:
            break
    if cursor > first:
        if core.front_end.predicts:
            _predict_branches(chip, core, first, cursor)
        end_streak(chip, core, cursor, tally)


@inlined
def _purpose(core: Core, cursor: int) -> int:
    """READ, WRITE and FETCH have the numbers of their records' kinds, and branches come next."""
    return min(core.records.kind[cursor], FETCH)


@inlined
def _is_latest_page(core: Core, purpose: int, virtual: int) -> bool:
    mmu = core.mmu
    tlb = mmu.instructions if purpose == FETCH else mmu.data
    return is_latest(tlb.entries, shift_right(virtual, mmu.page_shift))


@outlined
def _pass_unchanging(core: Core, cursor: int, end: int, tally: int) -> tuple[int, int]:
    """Pass hits on the latest page and line of their sets, which are most of all records."""
    records, hits = core.records, core.filter
    while cursor < end and records.kind[cursor] <= BRANCH_NOT_TAKEN:
        purpose = _purpose(core, cursor)
        if core.mmu.translates and not _is_latest_page(core, purpose, records.virtual[cursor]):
            break
        lane = hits.lanes[purpose]
        crossings = crossings_if_passing(hits, lane, records.address[cursor], records.size[cursor])
        if crossings == NONE:
            break
        tally += lane.tally << (CROSSING * crossings)
        cursor += 1
    return cursor, tally


@inlined
def _pass_unfiltered(chip: Chip, core: Core, purpose: int, known: int, cursor: int) -> bool:
    """`core.pc` has followed the records before `known`. If this one passes, it follows it too."""
    assume(not chip.timed)
    records, pc = core.records, core.pc
    cache = core.front_end.cache if purpose == FETCH else core.data
    request = request_for(purpose, records.address[cursor], int(records.size[cursor]), 0)
    core.pc = pc_at(core, known, cursor)
    if core.filter.takes_misses:
        passed = pass_one(chip, core, cache, request, True)
    else:
        passed = pass_one(chip, core, cache, request, False)
    core.pc = core.pc if passed else pc
    return passed


@inlined
def _list_branches(core: Core, first: int, end: int) -> int:
    """Put in `filter.listed` the records that the predictor is told of, and count them."""
    records, listed, count = core.records, core.filter.listed, 0
    kinds, instructions, has_registers = records.kind, records.instruction, records.has_registers
    all_fetches = core.front_end.predictor.sees_instructions
    for cursor in range(first, end):  # with no test, as the host cannot foresee which they are
        kind, instruction = kinds[cursor], instructions[cursor] if has_registers else 0
        jumps = instruction >> BRANCH_SHIFT & FIELD_MASK != 0
        listed[count] = cursor
        count += is_branch(kind) | is_fetch(kind) & (jumps | all_fetches)
    return count


@outlined
def _predict_branches(chip: Chip, core: Core, first: int, end: int) -> None:
    records, front_end, pc = core.records, core.front_end, core.pc
    count, following = _list_branches(core, first, end), first
    for each in range(count + 1):
        if front_end.branch:
            target = 0
            if records.has_registers:
                while following < end and not is_fetch(records.kind[following]):
                    following += 1
                if following == end:  # the next fetch will give its target
                    break
                target = records.virtual[following]
            verdict = check_prediction(core, target)
            if unlikely(verdict != RIGHT) and core.profiler.active:
                charge_misprediction(chip, core)
        if each < count:
            cursor = core.filter.listed[each]
            core.pc, following = records.virtual[cursor], cursor + 1
            instruction = int(records.instruction[cursor]) if records.has_registers else 0
            note_branch(core, records.kind[cursor], instruction)
    core.pc = pc
