"""The inner loop: cores and DRAM take turns in time order, until Python is needed."""

from simulator.compiler import NONE, compiled, inlined
from simulator.engine.cache.prefetch.queue import wake_queues
from simulator.engine.chip import (
    AT_PAUSE,
    AT_REST,
    AT_STOP,
    BLOCKED,
    CHECK_IN,
    HALTED,
    NEEDS_TURNS,
    PROCEED,
    YIELDED,
    Chip,
    look_ahead,
    must_check_in,
)
from simulator.engine.clock import NEVER
from simulator.engine.core.execute import take_turn
from simulator.engine.core.pipeline.dispatch import take_pipelined_turn
from simulator.engine.core.pipeline.waiting import drain
from simulator.engine.core.state import Core, now
from simulator.engine.core.window import empty_windows
from simulator.engine.dram.system import flush_writes, run_until
from simulator.engine.log import DRAIN_AT
from simulator.engine.memory import next_dram_event
from simulator.engine.mmu.paging import map_pages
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
        if core.mmu.maps_pages:
            _map_pages(core)
        pipelined = core.has_pipeline and chip.timed
        if core.control.finishing:
            reason = _finish(chip, core, pipelined)
        else:
            reason = take_pipelined_turn(chip, core) if pipelined else take_turn(chip, core)
        if reason == YIELDED:
            time = core.pipeline.wake if pipelined else now(core)
            others = min(next_dram_event(chip.memory), chip.prefetch_due, chip.pause)
            if earliest(chip.queue) < min(time, others):
                chip.running = exchange(chip.queue, core.number, time)
                continue
            push(chip.queue, core.number, time)
        elif reason != BLOCKED and not (reason == AT_STOP and core.position < core.control.stop):
            return reason
        chip.running = NONE
        if core.control.reports_halts and core.control.stopped:
            return HALTED


@inlined
def _map_pages(core: Core) -> None:
    records = core.records
    first, end = records.mapped, records.length
    if first < end:
        map_pages(
            core.mmu,
            records.kind[first:end],
            records.virtual[first:end],
            records.address[first:end],
        )
        records.mapped = end


@inlined
def _finish(chip: Chip, core: Core, pipelined: bool) -> int:
    reason = drain(chip, core) if pipelined else PROCEED if empty_windows(chip, core) else BLOCKED
    core.control.stopped = reason == PROCEED
    return BLOCKED if reason == PROCEED else reason


@inlined
def _choose_earliest(chip: Chip) -> int:
    """DRAM goes first at equal times, as it may wake a core. Prefetches go last."""
    if chip.restarting:
        _restart(chip)
    while True:
        core_time = min(earliest(chip.queue), chip.prefetch_due)
        dram_time = next_dram_event(chip.memory)
        if min(core_time, dram_time) == NEVER:
            if chip.flushed or not chip.memory.has_dram:
                return AT_REST
            flush_writes(chip.memory.dram)
            chip.flushed = True
        elif min(core_time, dram_time) >= chip.pause:
            return AT_PAUSE
        elif core_time < min(dram_time, earliest(chip.queue)):
            wake_queues(chip)
            if must_check_in(chip):
                return CHECK_IN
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
