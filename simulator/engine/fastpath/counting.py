"""The streak of a functional run that also translates addresses or predicts branches.

With no time, the predictor and the caches know nothing of each other. So a streak goes through the
TLBs and the caches first, and through the predictor afterwards, each in a tight loop of its own.
"""

from simulator.compiler import NONE, assume, inlined, likely, outlined, shift_right, unlikely
from simulator.engine.cache.state import Request, request_for
from simulator.engine.chip import Chip
from simulator.engine.clock import NEVER
from simulator.engine.core.frontend import check_prediction, is_any_branch, note_branch
from simulator.engine.core.predictor import RIGHT
from simulator.engine.core.profiler import charge_misprediction
from simulator.engine.core.state import Core, pc_at
from simulator.engine.fastpath.filter import crossings_if_passing
from simulator.engine.fastpath.streak import CROSSING, end_streak, pass_one, safe_length
from simulator.engine.lru import is_latest
from simulator.engine.mmu.tlb import is_at_hand
from simulator.plugins.replacement import FETCH
from simulator.records import BRANCH_NOT_TAKEN, is_fetch


@outlined
def count_streak(chip: Chip, core: Core, stop: int) -> None:
    """It ends at a miss in a first-level TLB, and wherever a plain streak would."""
    first = core.records.cursor
    cursor, tally = pass_translated(chip, core, first + safe_length(chip, core, stop), False)
    if cursor > first:
        finish_streak(chip, core, cursor, tally)


@inlined
def pass_translated(chip: Chip, core: Core, end: int, timed: bool) -> tuple[int, int]:
    """Take records through the TLBs and L1. Returns the first that did not pass, and the tally."""
    records, hits, pc, tally = core.records, core.filter, core.pc, 0
    known = cursor = records.cursor  # `core.pc` has followed the records before `known`
    last_kind = FETCH if timed else BRANCH_NOT_TAKEN  # a branch may cost time
    while cursor < end and likely(records.kind[cursor] <= last_kind):
        purpose = min(records.kind[cursor], FETCH)  # READ and WRITE are as LOAD and STORE
        address, size = records.address[cursor], int(records.size[cursor])
        if unlikely(not hits_tlb(core, purpose, records.virtual[cursor], timed)):
            break
        lane = hits.lanes[purpose]
        crossings = crossings_if_passing(hits, lane, address, size)
        if unlikely(crossings == NONE):
            core.pc, known, crossings = pc_at(core, known, cursor), cursor, 0
            request = request_for(purpose, address, size, 0)
            if not pass_unfiltered(chip, core, request, hits.takes_misses):
                break
        tally += lane.tally << (CROSSING * crossings)
        cursor += 1
    core.pc = pc
    return cursor, tally


@inlined
def hits_tlb(core: Core, purpose: int, virtual: int, timed: bool) -> bool:
    """With no time, a hit on the latest page of a set changes nothing, and is the commonest."""
    mmu = core.mmu
    tlb = mmu.instructions if purpose == FETCH else mmu.data
    if timed:
        return is_at_hand(mmu, tlb, virtual, core.cycle - 1)
    if not mmu.translates or likely(is_latest(tlb.entries, shift_right(virtual, mmu.page_shift))):
        return True
    return is_at_hand(mmu, tlb, virtual, NEVER)


@outlined
def pass_unfiltered(chip: Chip, core: Core, request: Request, misses_too: bool) -> bool:
    cache = core.front_end.cache if request.kind == FETCH else core.data
    if misses_too:
        assume(not chip.timed)
        return pass_one(chip, core, cache, request, True)
    return pass_one(chip, core, cache, request, False)


@outlined
def finish_streak(chip: Chip, core: Core, end: int, tally: int) -> None:
    """The records before `end` have passed the caches."""
    if core.front_end.predicts:
        _predict_branches(chip, core, core.records.cursor, end)
    end_streak(chip, core, end, tally)


@inlined
def _list_branches(core: Core, first: int, end: int) -> int:
    """Put in `filter.listed` the records that the predictor is told of, and count them."""
    records, listed, count = core.records, core.filter.listed, 0
    kinds, instructions, has_registers = records.kind, records.instruction, records.has_registers
    all_fetches = core.front_end.predictor.sees_instructions
    for cursor in range(first, end):  # with no test, as the host cannot foresee which they are
        kind, instruction = kinds[cursor], instructions[cursor] if has_registers else 0
        listed[count] = cursor
        count += is_fetch(kind) & (is_any_branch(kind, instruction) | all_fetches)
    return count


@inlined
def _predict_branches(chip: Chip, core: Core, first: int, end: int) -> None:
    records, pc = core.records, core.pc
    count, following = _list_branches(core, first, end), first
    for each in range(count + 1):
        if core.front_end.branch:
            target = 0
            if records.has_registers:
                while following < end and not is_fetch(records.kind[following]):
                    following += 1
                if following == end:  # the next fetch will give its target
                    break
                target = records.virtual[following]
            check_branch(chip, core, target)
        if each < count:
            cursor = core.filter.listed[each]
            core.pc, following = records.virtual[cursor], cursor + 1
            instruction = int(records.instruction[cursor]) if records.has_registers else 0
            note_branch(core, records.kind[cursor], instruction)
    core.pc = pc


@outlined
def check_branch(chip: Chip, core: Core, following: int) -> None:
    if unlikely(check_prediction(core, following) != RIGHT) and core.profiler.active:
        charge_misprediction(chip, core)
