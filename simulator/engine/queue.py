"""The cores that are ready to run, earliest first. At equal times, first come is first served."""

import numpy as np

from simulator.compiler import Struct, Vector, compiled, inlined
from simulator.engine.clock import NEVER

CORE_BITS = 8


class Queue(Struct):
    """A binary heap from index 1, padded with NEVER so that every entry has two children."""

    times: Vector[np.int64]
    tickets: Vector[np.int64]  # order of arrival, above the core's number
    count: int = 0
    arrivals: int = 0


def build_queue(cores: int) -> Queue:
    return Queue(times=np.full(2 * cores + 2, NEVER), tickets=np.zeros(2 * cores + 2, np.int64))


@inlined
def earliest(queue: Queue) -> int:
    return queue.times[1]


@compiled
def push(queue: Queue, core: int, time: int) -> None:
    queue.count += 1
    queue.arrivals += 1
    place = queue.count
    while place > 1 and time < queue.times[place >> 1]:
        queue.times[place], queue.tickets[place] = (
            queue.times[place >> 1],
            queue.tickets[place >> 1],
        )
        place >>= 1
    queue.times[place], queue.tickets[place] = time, queue.arrivals << CORE_BITS | core


@inlined
def _precedes(time: int, ticket: int, other_time: int, other_ticket: int) -> bool:
    return (time < other_time) | ((time == other_time) & (ticket < other_ticket))


@compiled
def pop(queue: Queue) -> int:
    times, tickets = queue.times, queue.tickets
    core = tickets[1] & ((1 << CORE_BITS) - 1)
    time, ticket = times[queue.count], tickets[queue.count]
    times[queue.count] = NEVER
    queue.count -= 1
    if queue.count == 0:
        return core
    place = 1
    while True:
        child = 2 * place
        child += _precedes(times[child + 1], tickets[child + 1], times[child], tickets[child])
        if _precedes(time, ticket, times[child], tickets[child]):
            break
        times[place], tickets[place] = times[child], tickets[child]
        place = child
    times[place], tickets[place] = time, ticket
    return core
