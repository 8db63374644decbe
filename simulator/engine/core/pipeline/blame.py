"""In a profiled run, which instruction each wait of the pipeline is charged to."""

from simulator.compiler import inlined, outlined
from simulator.engine.chip import Chip
from simulator.engine.core.pipeline.issue import store_number
from simulator.engine.core.pipeline.state import cause_of, cycle_of
from simulator.engine.core.profiler import charge_wait, row_for, settle_latest
from simulator.engine.core.state import BRANCHING, FETCHING, STORING, Core


@outlined
def blame(chip: Chip, core: Core, until: int) -> None:
    """Before each wait for a stamp, and so at least once before each instruction dispatches."""
    pipeline, profiler = core.pipeline, core.profiler
    settle_latest(chip, core)
    while profiler.entries < pipeline.count:
        profiler.entry_rows[profiler.entries & pipeline.mask] = profiler.row
        profiler.entries += 1
    cause, cycles = cause_of(until), cycle_of(until) - core.cycle
    if cycles <= 0 or cause == BRANCHING:  # the branch is the latest instruction, so it is settled
        return
    if cause == FETCHING:
        fetched = core.records.virtual[core.records.cursor]
        charge_wait(core, row_for(chip, core, fetched), cause, cycles)
    elif cause == STORING:
        charge_wait(core, row_for(chip, core, _oldest_store(core)), cause, cycles)
    else:
        _blame_heads(core, cause, cycle_of(until))


@inlined
def _oldest_store(core: Core) -> int:
    """The PC of the first that still holds its place."""
    queue = core.pipeline.queue
    for count in range(max(queue.stores - core.stores.size, 0), queue.stores):
        store = queue.accesses[store_number(core, count)]
        if store.freed > core.cycle:
            return store.pc
    return core.pc


@inlined
def _blame_heads(core: Core, cause: int, end: int) -> None:
    """Each cycle goes to the entry that is then at the head of the reorder buffer."""
    pipeline, profiler = core.pipeline, core.profiler
    head, cycle = max(profiler.head, pipeline.oldest), core.cycle
    while head < pipeline.count:
        index = head & pipeline.mask
        leaves = min(cycle_of(pipeline.retirements[index]), end)
        if leaves > cycle:
            charge_wait(core, profiler.entry_rows[index], cause, leaves - cycle)
            cycle = leaves
        if cycle == end:
            break
        head += 1
    profiler.head = head
