"""When DRAM schedules a read, work out every time that was waiting for it."""

from simulator.compiler import compiled, inlined
from simulator.engine.chip import Chip, wake
from simulator.engine.completion import finish_access
from simulator.engine.core import now
from simulator.engine.dram import submit
from simulator.engine.tags import NONE
from simulator.engine.timeline import (
    BANK,
    COMPLETE,
    DELAY,
    JOIN,
    NOT_BEFORE,
    NOTE_START,
    READ_DRAM,
    SET_CELL,
    TO_CYCLE,
    TRAVEL,
    WAKE,
    WRITE_DRAM,
    Step,
    enter_bank,
    to_cycle,
    travel,
)


@compiled
def resolve(chip: Chip, number: int, time: int) -> None:
    timeline, steps = chip.timeline, chip.timeline.steps
    steps[number].time, steps[number].sibling = time, NONE
    ready = number
    while ready != NONE:
        number, finished = ready, steps[ready]
        ready, follower = finished.sibling, finished.follower
        while follower != NONE:
            step = steps[follower]
            current, follower = follower, step.sibling
            if step.action == READ_DRAM:  # it will be resolved in its own turn
                submit(timeline.dram, step.address, False, finished.time, current)
                continue
            step.time = _take(chip, step, finished.time)
            step.sibling, ready = ready, current
            if step.action == JOIN and steps[step.target].amount == 0:
                steps[step.target].sibling, ready = ready, step.target
        finished.sibling, timeline.free = timeline.free, number
        timeline.in_use -= 1


@inlined
def _take(chip: Chip, step: Step, time: int) -> int:
    timeline, action = chip.timeline, step.action
    if action == SET_CELL:
        if timeline.cells[step.target] == step.amount:  # unless it has been given a newer time
            timeline.cells[step.target] = time
    elif action == DELAY:
        return time + step.amount
    elif action == NOT_BEFORE:
        return max(time, step.amount)
    elif action == TO_CYCLE:
        return to_cycle(timeline, time, step.target)
    elif action == TRAVEL:
        return travel(timeline, time, step.source, step.target, step.amount)
    elif action == BANK:
        return enter_bank(timeline, time, step.target, step.source, step.amount)
    elif action == WRITE_DRAM:
        submit(timeline.dram, step.address, True, time, NONE)
    elif action == JOIN:
        join = timeline.steps[step.target]
        join.time, join.amount = max(join.time, time), join.amount - 1
    elif action == NOTE_START:
        timeline.steps[step.target].amount = time
    elif action == COMPLETE:
        finish_access(chip, step, time)
    elif action == WAKE:
        wake(chip, chip.cores[step.target], now(chip.cores[step.target]))
    return time
