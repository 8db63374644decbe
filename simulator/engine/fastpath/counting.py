"""The streak of a functional run that also translates addresses or predicts branches.

It is a loop of its own, so that the plain streak need not look at pages or at kinds of branch.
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
from simulator.engine.mmu.tlb import is_at_hand
from simulator.plugins.replacement import FETCH, READ, WRITE
from simulator.records import BRANCH_SHIFT, FIELD_MASK, LOAD, STORE, is_branch, is_fetch


@outlined
def count_streak(chip: Chip, core: Core, stop: int) -> None:
    """It ends at a miss in a first-level TLB, and wherever a plain streak would."""
    records, hits, predicts = core.records, core.filter, core.front_end.predicts
    first = cursor = records.cursor
    end, tally, known = first + safe_length(chip, core, stop), 0, first
    while cursor < end:
        kind = int(records.kind[cursor])
        fetched = is_fetch(kind)
        if unlikely(not (fetched | (kind == LOAD) | (kind == STORE))):
            break
        if core.mmu.translates and unlikely(not _hits_tlb(core, fetched, records.virtual[cursor])):
            break
        purpose = FETCH if fetched else WRITE if kind == STORE else READ
        lane = hits.lanes[purpose]
        crossings = crossings_if_passing(hits, lane, records.address[cursor], records.size[cursor])
        if unlikely(crossings == NONE):
            if not _pass_unfiltered(chip, core, purpose, known, cursor):
                break
            crossings, known = 0, cursor
        if predicts:
            _predict(chip, core, kind, cursor)
        tally += lane.tally << (CROSSING * crossings)
        cursor += 1
    if cursor > first:
        end_streak(chip, core, cursor, tally)


@inlined
def _hits_tlb(core: Core, fetched: bool, address: int) -> bool:
    """A hit on the latest page of a set changes nothing, and is much the commonest."""
    mmu = core.mmu
    tlb = mmu.instructions if fetched else mmu.data
    page, table = shift_right(address, mmu.page_shift), tlb.entries
    # Unless the sets are a power of two this may be the wrong one, which then lacks the page.
    if unlikely(table.keys[(page & (table.sets - 1)) * table.ways] != page):
        return is_at_hand(mmu, tlb, address, NEVER)
    return True


@outlined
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
def _predict(chip: Chip, core: Core, kind: int, cursor: int) -> None:
    records, front_end = core.records, core.front_end
    instruction = int(records.instruction[cursor]) if records.has_registers else 0
    branches = is_branch(kind) | (instruction >> BRANCH_SHIFT & FIELD_MASK != 0)
    is_told = branches | (front_end.branch != 0) | front_end.predictor.sees_instructions
    if is_fetch(kind) & is_told:  # one test, as the host cannot foresee which records are fetches
        core.pc = records.virtual[cursor]
        if front_end.branch:
            _check(chip, core, core.pc)
        if note_branch(core, kind, instruction) and not records.has_registers:
            _check(chip, core, 0)


@inlined
def _check(chip: Chip, core: Core, following: int) -> None:
    verdict = check_prediction(core, following)
    if unlikely(core.profiler.active) and verdict != RIGHT:
        charge_misprediction(chip, core)
