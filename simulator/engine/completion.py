"""Accounting for an access once its latency is known."""

from simulator.compiler import inlined, outlined, unlikely
from simulator.engine.cache import Request
from simulator.engine.chip import Chip
from simulator.engine.clock import cycle_at
from simulator.engine.core import LONGEST_LATENCY, Core
from simulator.engine.log import COMPLETED, next_row
from simulator.engine.timeline import COMPLETE, NOTE_START, PENDING, Step, defer, is_known
from simulator.plugins.replacement import READ


@inlined
def is_logged(core: Core, position: int) -> bool:
    return unlikely(position <= core.logged_until) and position > core.logged_from


@inlined
def complete(chip: Chip, core: Core, request: Request, done: int, source: int) -> None:
    """The access that began at `request.time` finishes in cycle `done`, which may be pending."""
    if is_known(done) and not is_logged(core, core.position):
        if request.kind == READ:
            count_load(core, done - cycle_at(core.clock, request.time))
    else:
        _complete_later(chip, core, request, done, source)


@inlined
def count_load(core: Core, latency: int) -> None:
    core.load_cycles += latency
    core.latencies[min(latency, LONGEST_LATENCY)] += 1


@outlined
def _complete_later(chip: Chip, core: Core, request: Request, done: int, source: int) -> None:
    if is_known(done):
        step = chip.timeline.scratch
    else:
        number = defer(chip.timeline, done, COMPLETE, 0, 0) - PENDING
        step = chip.timeline.steps[number]
        if not is_known(request.time):
            defer(chip.timeline, request.time, NOTE_START, number, 0)
    step.target, step.amount, step.source = core.number, request.time, source
    step.address, step.size, step.kind = request.address, request.size, request.kind
    step.position, step.pc = core.position, core.pc
    if is_known(done):
        finish_access(chip, step, done)


@outlined
def finish_access(chip: Chip, step: Step, done: int) -> None:
    core = chip.cores[step.target]
    start = cycle_at(core.clock, step.amount)
    if step.kind == READ and chip.timed:
        count_load(core, done - start)
    if is_logged(core, step.position):
        row = next_row(chip.log)
        row.event, row.level, row.core = COMPLETED, step.source, core.number
        row.position, row.cycle, row.pc = step.position, start, step.pc
        row.kind, row.address, row.size = step.kind, step.address, step.size
        row.latency = done - start
