"""Instructions that touch no memory: runs of arithmetic, and branches."""

from simulator.compiler import inlined
from simulator.engine.accesses import operand_time
from simulator.engine.branches import mispredicts
from simulator.engine.chip import Chip
from simulator.engine.core import BRANCHING, EXECUTING, Core, hold, issue, issue_time
from simulator.engine.stalls import stall
from simulator.engine.timeline import delay, to_cycle
from simulator.engine.window import add_slow
from simulator.plugins.source import Operation

DIVIDE, FLOAT_DIVIDE = Operation.DIVIDE.value, Operation.FLOAT_DIVIDE.value


@inlined
def compute(chip: Chip, core: Core, operation: int, most: int) -> int:
    """Issue up to `most` instructions of one class, and return how many went."""
    latency = core.operation_latency[operation] if chip.timed else 1
    if latency == 1 or (
        not core.in_order
        and latency <= core.hidden_cycles
        and operation != DIVIDE
        and operation != FLOAT_DIVIDE
    ):
        count = min(most, core.loads.position_limit - core.position)
        issue(core, count)
        return count
    issue(core, 1)
    if core.in_order:
        hold(core, core.cycle - 1 + latency, EXECUTING)
        return 1
    done = core.cycle - 1 + latency
    if operation in (DIVIDE, FLOAT_DIVIDE):  # the one divider is not pipelined
        done = core.divider_free = max(done, core.divider_free + latency)
    limits = core.position + core.reorder_buffer - 1, core.loads.count + core.load_queue
    add_slow(chip.timeline, core.loads, done, EXECUTING, limits)
    return 1


@inlined
def branch(chip: Chip, core: Core, taken: bool) -> bool:
    """After a misprediction, fetch resumes once the branch has its operand and has executed."""
    wrong = mispredicts(core.predictor, core.pc, taken)
    if wrong and chip.timed:
        ready, _ = operand_time(chip, core, issue_time(core))
        resolved = to_cycle(chip.timeline, ready, core.number)
        stall(chip, core, delay(chip.timeline, resolved, 1 + core.misprediction_penalty), BRANCHING)
    return wrong
