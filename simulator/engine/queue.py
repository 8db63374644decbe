"""The cores that are ready to run, earliest first.

A tie goes by core number XOR a hash of the time. Either of two cores then wins half the time, and
the order does not depend on how often a core has yielded.
"""

import numpy as np

from simulator.compiler import Struct, Vector, compiled, inlined, spread
from simulator.engine.clock import NEVER

CORE_BITS = 8


class ReadyQueue(Struct):
    """A binary heap from index 1, padded with NEVER so that every entry has two children."""

    times: Vector[np.int64]
    tickets: Vector[np.int64]  # the tie-break, above the core's number
    count: int = 0


def build_queue(cores: int) -> ReadyQueue:
    return ReadyQueue(
        times=np.full(2 * cores + 2, NEVER), tickets=np.zeros(2 * cores + 2, np.int64)
    )


@inlined
def earliest(queue: ReadyQueue) -> int:
    return queue.times[1]


@inlined
def _ticket(core: int, time: int) -> int:
    return (core ^ spread(time, 64 - CORE_BITS)) << CORE_BITS | core


@inlined
def last_time_first(queue: ReadyQueue, core: int) -> int:
    """The latest time at which a core outside the queue would come before all in it."""
    time = earliest(queue)
    return time - ((queue.tickets[1] < _ticket(core, time)) & (time != NEVER))


@inlined
def _sift_down(queue: ReadyQueue, time: int, ticket: int) -> None:
    times, tickets, place = queue.times, queue.tickets, 1
    while True:
        child = 2 * place
        child += _precedes(times[child + 1], tickets[child + 1], times[child], tickets[child])
        if _precedes(time, ticket, times[child], tickets[child]):
            break
        times[place], tickets[place] = times[child], tickets[child]
        place = child
    times[place], tickets[place] = time, ticket


@compiled
def push(queue: ReadyQueue, core: int, time: int) -> None:
    queue.count += 1
    _sift_up(queue, queue.count, core, time)


@compiled
def bring_forward(queue: ReadyQueue, core: int, time: int) -> None:
    """Give a core that is in the queue an earlier time."""
    place = 1
    while queue.tickets[place] & ((1 << CORE_BITS) - 1) != core:
        place += 1
    _sift_up(queue, place, core, time)


@inlined
def _sift_up(queue: ReadyQueue, place: int, core: int, time: int) -> None:
    times, tickets, ticket = queue.times, queue.tickets, _ticket(core, time)
    while place > 1 and _precedes(time, ticket, times[place >> 1], tickets[place >> 1]):
        times[place], tickets[place] = times[place >> 1], tickets[place >> 1]
        place >>= 1
    times[place], tickets[place] = time, ticket


@compiled
def pop(queue: ReadyQueue) -> int:
    core = queue.tickets[1] & ((1 << CORE_BITS) - 1)
    time, ticket = queue.times[queue.count], queue.tickets[queue.count]
    queue.times[queue.count] = NEVER
    queue.count -= 1
    if queue.count:
        _sift_down(queue, time, ticket)
    return core


@inlined
def exchange(queue: ReadyQueue, core: int, time: int) -> int:
    """Pop the earliest core and push a later one, in one pass."""
    first = queue.tickets[1] & ((1 << CORE_BITS) - 1)
    _sift_down(queue, time, _ticket(core, time))
    return first


@inlined
def _precedes(time: int, ticket: int, other_time: int, other_ticket: int) -> bool:
    return (time < other_time) | ((time == other_time) & (ticket < other_ticket))
