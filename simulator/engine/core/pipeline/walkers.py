"""Starts page walks, for the pipeline's accesses and for prefetches."""

from simulator.compiler import NONE, compiled
from simulator.engine.core.pipeline.state import SEND, add_event
from simulator.engine.core.state import Core
from simulator.engine.mmu.tlb import Tlb
from simulator.engine.mmu.walks import ENTRY_BYTES, begin_walk
from simulator.plugins.replacement import WALK


@compiled
def request_walk(core: Core, tlb: Tlb, page: int, instruction: tuple[int, int], cycle: int) -> None:
    """Unless one is under way for the page, or no walker is idle. Either way, a walk will end."""
    queue, idle = core.pipeline.queue, NONE
    for each in range(queue.fetch + 1, len(queue.accesses)):
        if queue.accesses[each].kind != WALK:
            idle = each
        elif queue.accesses[each].virtual == page:
            return
    if idle != NONE:
        walk = queue.accesses[idle]
        walk.kind, walk.virtual, walk.size, walk.stage = WALK, page, ENTRY_BYTES, SEND
        walk.pc, walk.position = instruction
        walk.level, walk.address = begin_walk(core.mmu, tlb, page)
        add_event(queue, cycle, idle)
