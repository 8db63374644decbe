"""Fetching and branches: for a core with no pipeline, and what both kinds share."""

from simulator.compiler import NONE, inlined, unlikely
from simulator.engine.cache.state import FROM_L1, request_for
from simulator.engine.chip import Chip
from simulator.engine.core.loadstore import ask, complete, wait_for_tlb
from simulator.engine.core.predictor import RIGHT, WRONG, pass_instruction, predict
from simulator.engine.core.state import BRANCHING, FETCHING, Core, hold, issue, issue_time
from simulator.engine.core.window import stall
from simulator.engine.fastpath.filter import count_passed
from simulator.plugins.replacement import FETCH
from simulator.records import BRANCH_NOT_TAKEN, BRANCH_SHIFT, FIELD_MASK, BranchKind, is_branch

CONDITIONAL = BranchKind.CONDITIONAL.value


@inlined
def is_any_branch(kind: int, instruction: int) -> bool:
    """Of a fetch."""
    return is_branch(kind) | (instruction >> BRANCH_SHIFT & FIELD_MASK != 0)


@inlined
def note_branch(core: Core, kind: int, instruction: int) -> bool:
    """Whether the latest instruction is a branch. If the source has targets, the next gives its."""
    front_end = core.front_end
    front_end.branch = CONDITIONAL if is_branch(kind) else instruction >> BRANCH_SHIFT & FIELD_MASK
    front_end.untold_branch = front_end.branch
    front_end.taken, front_end.branch_pc = kind != BRANCH_NOT_TAKEN, core.pc
    if unlikely(front_end.predictor.sees_instructions) and not front_end.branch:
        pass_instruction(front_end.predictor, core.pc)
    return front_end.branch != 0


@inlined
def check_prediction(core: Core, following: int) -> int:
    front_end = core.front_end
    kind, front_end.branch = front_end.branch, 0
    if not front_end.predicts:
        return RIGHT
    return predict(front_end.predictor, front_end.branch_pc, kind, front_end.taken, following)


@inlined
def fetch(chip: Chip, core: Core, kind: int, address: int, size: int, crossings: int) -> None:
    """Fetch and issue an instruction."""
    front_end, records = core.front_end, core.records
    issue(core, 1)
    core.pc = records.virtual[records.cursor]
    if unlikely(core.mmu.translates):
        wait_for_tlb(chip, core, core.mmu.instructions)
    if crossings != NONE:
        count_passed(core.filter, FETCH, crossings)
    else:
        request = request_for(FETCH, address, size, issue_time(core))
        reply = ask(chip, core, front_end.cache, request)
        fetched = complete(chip, core, request, reply.time, reply.source)
        if chip.timed and reply.source != FROM_L1:  # the pipeline hides a hit
            stall(chip, core, fetched, FETCHING)
    if front_end.predicts | front_end.cache.prefetches:
        has_targets = records.has_registers
        instruction = int(records.instruction[records.cursor]) if has_targets else 0
        if note_branch(core, kind, instruction) and not has_targets:
            pay_for_branch(chip, core, 0)


@inlined
def pay_for_branch(chip: Chip, core: Core, following: int) -> None:
    """The latest instruction was a branch."""
    front_end, verdict = core.front_end, check_prediction(core, following)
    if verdict != RIGHT and chip.timed:
        penalty = (
            front_end.misprediction_penalty if verdict == WRONG else front_end.redirect_penalty
        )
        hold(core, max(core.cycle, 1) + penalty, BRANCHING)
