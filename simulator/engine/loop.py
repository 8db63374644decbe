"""The inner loop: cores and DRAM take turns in time order, until Python is needed."""

from simulator.compiler import NONE, compiled, inlined
from simulator.engine.chip import (
    AT_PAUSE,
    AT_REST,
    AT_STOP,
    BLOCKED,
    CHECK_IN,
    NEEDS_TURNS,
    PROCEED,
    YIELDED,
    Chip,
    look_ahead,
)
from simulator.engine.clock import NEVER
from simulator.engine.core.execute import take_turn
from simulator.engine.core.state import Core, now
from simulator.engine.core.window import empty_windows
from simulator.engine.dram.system import flush_writes, run_until
from simulator.engine.log import DRAIN_AT
from simulator.engine.memory import next_dram_event
from simulator.engine.queue import earliest, exchange, pop, push
from simulator.engine.resolve import resolve


@compiled
def advance(chip: Chip) -> int:
    """Run until there is a reason to return. `chip.running` resumes its turn at the next call."""
    while True:
        if chip.running == NONE:
            reason = _follow_order(chip) if chip.ordered else _choose_earliest(chip)
            if reason != PROCEED:
                return reason
        core = chip.cores[chip.running]
        look_ahead(chip)
        reason = _finish(chip, core) if core.control.finishing else take_turn(chip, core)
        if reason == YIELDED:
            if earliest(chip.queue) < min(now(core), next_dram_event(chip.memory), chip.pause):
                chip.running = exchange(chip.queue, core.number, now(core))
                continue
            push(chip.queue, core.number, now(core))
        elif reason != BLOCKED and not (reason == AT_STOP and core.position < core.control.stop):
            return reason
        chip.running = NONE


@inlined
def _finish(chip: Chip, core: Core) -> int:
    if empty_windows(chip, core):
        core.control.stopped = True
    return BLOCKED


@inlined
def _choose_earliest(chip: Chip) -> int:
    """DRAM goes first at equal times, as it may wake a core."""
    if chip.restarting:
        _restart(chip)
    while True:
        core_time, dram_time = earliest(chip.queue), next_dram_event(chip.memory)
        if min(core_time, dram_time) == NEVER:
            if chip.flushed or not chip.memory.has_dram:
                return AT_REST
            flush_writes(chip.memory.dram)
            chip.flushed = True
        elif min(core_time, dram_time) >= chip.pause:
            return AT_PAUSE
        elif core_time < dram_time:
            chip.running = pop(chip.queue)
            return PROCEED
        else:
            token, done = run_until(chip.memory.dram, min(core_time, chip.pause - 1))
            if token != NONE:
                resolve(chip, token, done)
            if chip.log.count >= DRAIN_AT:
                return CHECK_IN


@inlined
def _restart(chip: Chip) -> None:
    chip.restarting = chip.flushed = False
    for number in range(len(chip.cores)):
        core = chip.cores[number]
        if core.control.stopped and not core.control.finishing:
            core.control.stopped = False
            push(chip.queue, number, now(core))


@inlined
def _follow_order(chip: Chip) -> int:
    while chip.next_turn < len(chip.turn_cores):
        core = chip.cores[chip.turn_cores[chip.next_turn]]
        core.control.turn_end += chip.turn_steps[chip.next_turn]
        chip.next_turn += 1
        if core.control.turn_end > core.position and not core.control.finishing:
            chip.running = core.number
            return PROCEED
    return NEEDS_TURNS
