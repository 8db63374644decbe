"""The front end: fetching instructions, and recovering from mispredicted branches."""

from simulator.compiler import NONE, inlined, unlikely
from simulator.engine.cache.state import FROM_L1, request_for
from simulator.engine.chip import Chip
from simulator.engine.core.loadstore import ask, complete, operand_time
from simulator.engine.core.predictor import RIGHT, predict
from simulator.engine.core.state import (
    BRANCHING,
    FETCHING,
    TRANSLATING,
    Core,
    hold,
    issue,
    issue_time,
)
from simulator.engine.core.window import stall
from simulator.engine.fastpath.filter import count_passed
from simulator.engine.mmu.tlb import translation_cycles
from simulator.engine.timeline import delay, to_cycle
from simulator.plugins.replacement import FETCH
from simulator.records import BranchKind, Kind, is_branch


@inlined
def fetch(chip: Chip, core: Core, kind: int, address: int, size: int, crossings: int) -> bool:
    """Fetch and issue an instruction. True if it is a mispredicted branch."""
    front_end = core.front_end
    issue(core, 1)
    core.pc = address
    if unlikely(core.mmu.translates):
        walk = translation_cycles(core.mmu.instructions, core.records.virtual[core.records.cursor])
        if walk > 0 and chip.timed:
            hold(core, core.cycle + walk, TRANSLATING)
    if crossings != NONE:
        count_passed(core.filter, FETCH, crossings)
    else:
        request = request_for(FETCH, address, size, issue_time(core))
        reply = ask(chip, core, front_end.cache, request)
        done = complete(chip, core, request, reply.time, reply.source)
        if chip.timed and reply.source != FROM_L1:  # the pipeline hides a hit
            stall(chip, core, done, FETCHING)
    if not (is_branch(kind) and front_end.predicts):
        return False
    taken, conditional = kind == Kind.BRANCH_TAKEN.value, BranchKind.CONDITIONAL.value
    wrong = predict(front_end.predictor, address, conditional, taken, 0) != RIGHT
    if wrong and chip.timed:  # fetch resumes once the branch has its operand and has executed
        ready, _ = operand_time(chip, core, issue_time(core))
        resolved = to_cycle(chip.timeline, ready, core.clock)
        resumed = delay(chip.timeline, resolved, 1 + front_end.misprediction_penalty)
        stall(chip, core, resumed, BRANCHING)
    return wrong
