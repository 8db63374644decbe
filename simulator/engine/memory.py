"""Main memory: DRAM behind its controllers, or a fixed latency."""

from typing import Final

import numpy as np

from simulator.compiler import NONE, Struct, Vector, inlined, outlined
from simulator.engine.clock import NEVER, Clock
from simulator.engine.dram.system import Dram, channel_of, submit
from simulator.engine.timeline import (
    PENDING,
    READ_DRAM,
    WRITE_DRAM,
    Timeline,
    continuation_of,
    defer,
    delay,
    is_known,
    new_continuation,
)

PROGRAM_STRIDE = 0x1_4F1B_A000  # whole pages, and no multiple of a DRAM bank or row


class Memory(Struct):
    line_shift: Final[int]  # a request moves one line
    latency: Final[int]  # a time: of a whole read, or with DRAM, of the way to its controller
    clock: Clock
    nodes: Vector[np.int64]  # of each channel's controller, on the mesh
    has_dram: Final[bool]
    dram: Dram
    most_backlog: Final[int]  # requests that DRAM has not admitted, before cores are held back


@inlined
def physical_address(address: int, asid: int) -> int:
    """Equal addresses of separate programs lie in different DRAM rows and banks."""
    return address + asid * PROGRAM_STRIDE


@inlined
def controller_node(memory: Memory, address: int, asid: int) -> int:
    if not memory.has_dram:
        return memory.nodes[0]
    return memory.nodes[channel_of(memory.dram, physical_address(address, asid))]


@inlined
def next_dram_event(memory: Memory) -> int:
    return memory.dram.next_event if memory.has_dram else NEVER


@outlined
def use_memory(
    timeline: Timeline, memory: Memory, time: int, address: int, write: bool, core: int
) -> int:
    """When a read's data is back. A write is posted, and is done when the controller has it."""
    if not memory.has_dram:
        return time if write else delay(timeline, time, memory.latency)
    time = delay(timeline, time, memory.latency)
    if not is_known(time):
        done = defer(timeline, time, WRITE_DRAM if write else READ_DRAM, core, 0)
        continuation_of(timeline, done).source = address
        return done
    token = NONE if write else new_continuation(timeline, READ_DRAM, 0, 0)
    submit(memory.dram, address, write, time, token, core)
    return time if write else PENDING + token
