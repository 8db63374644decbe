"""Requests, and the queues that hold them. All are linked through one pool, by index."""

import numpy as np

from simulator.compiler import Rows, Struct, Vector, inlined, spread

NO_REQUEST = 0  # no request has this index, so a new pool needs no initialising


class DramRequest(Struct):
    line: int
    write: bool
    core: int
    token: int
    arrival: int  # in DRAM cycles
    order: int  # of submission, which breaks ties
    bank: int
    row: int
    bursts: int  # still to be issued
    turn: int  # its place among those that entered the channel's bank queues
    done: int  # when a read's data ends
    next: int  # in its queue, or its left child among the arrivals
    right: int  # its right child among the arrivals
    same_hash: int  # the next admitted request in its bucket
    repeat: int  # a later read of the line, answered by the same burst
    after_read: bool  # a write that must wait for an earlier read of its line
    awaited: bool  # in unified queues, a read for which such a write waits
    priority: int  # as the scheduling policy last gave it
    entered: int  # the cycle in which the scheduler first saw it
    waited: int  # cycles since then in which it was in the running


class Queue(Struct):
    head: int = NO_REQUEST
    tail: int = NO_REQUEST
    length: int = 0


class Pool(Struct):
    requests: Rows[DramRequest]
    buckets: Vector[np.int64]  # admitted requests, hashed by line
    hash_shift: int
    free: int = NO_REQUEST
    used: int = 0  # the highest index ever handed out


def build_pool(waiting: int, admitted: int) -> Pool:
    bits = min(admitted.bit_length() + 1, 14)
    return Pool(
        requests=Rows(DramRequest, 1 + waiting + admitted),
        buckets=np.zeros(1 << bits, np.int64),
        hash_shift=64 - bits,
    )


@inlined
def allocate(pool: Pool) -> int:
    index = pool.free
    if index == NO_REQUEST:
        pool.used += 1
        return pool.used
    pool.free = pool.requests[index].next
    return index


@inlined
def release(pool: Pool, index: int) -> None:
    pool.requests[index].next = pool.free
    pool.free = index


@inlined
def append(pool: Pool, queue: Queue, index: int) -> None:
    pool.requests[index].next = NO_REQUEST
    if queue.length:
        pool.requests[queue.tail].next = index
    else:
        queue.head = index
    queue.tail = index
    queue.length += 1


@inlined
def insert_by_turn(pool: Pool, queue: Queue, index: int) -> None:
    requests, turn = pool.requests, pool.requests[index].turn
    if queue.length == 0 or requests[queue.tail].turn < turn:
        append(pool, queue, index)
        return
    previous, later = NO_REQUEST, queue.head
    while requests[later].turn < turn:
        previous, later = later, requests[later].next
    requests[index].next = later
    if previous == NO_REQUEST:
        queue.head = index
    else:
        requests[previous].next = index
    queue.length += 1


@inlined
def remove(pool: Pool, queue: Queue, index: int, previous: int) -> None:
    if previous == NO_REQUEST:
        queue.head = pool.requests[index].next
    else:
        pool.requests[previous].next = pool.requests[index].next
    if queue.tail == index:
        queue.tail = previous
    queue.length -= 1


@inlined
def _is_earlier(first: DramRequest, second: DramRequest) -> bool:
    if first.arrival != second.arrival:
        return first.arrival < second.arrival
    return first.order < second.order


@inlined
def meld(pool: Pool, first: int, second: int) -> int:
    """Join two skew heaps of arrivals, and return the earliest request: the new root."""
    if first == NO_REQUEST or second == NO_REQUEST:
        return first + second
    requests = pool.requests
    if _is_earlier(requests[second], requests[first]):
        first, second = second, first
    root = first
    while second != NO_REQUEST:
        parent = requests[first]
        first, parent.right = parent.right, parent.next
        if first == NO_REQUEST or _is_earlier(requests[second], requests[first]):
            first, second = second, first
        parent.next = first
    return root


@inlined
def find_pending(pool: Pool, line: int) -> int:
    """The request for a line that was admitted last and is not yet served, or NO_REQUEST."""
    index = pool.buckets[spread(line, pool.hash_shift)]
    while index != NO_REQUEST and pool.requests[index].line != line:
        index = pool.requests[index].same_hash
    return index


@inlined
def add_pending(pool: Pool, index: int) -> None:
    bucket = spread(pool.requests[index].line, pool.hash_shift)
    pool.requests[index].same_hash = pool.buckets[bucket]
    pool.buckets[bucket] = index


@inlined
def drop_pending(pool: Pool, index: int) -> None:
    """Forget a served request, and free a write that was waiting for it."""
    request = pool.requests[index]
    bucket = spread(request.line, pool.hash_shift)
    if pool.buckets[bucket] == index:
        pool.buckets[bucket] = request.same_hash
        return
    later = pool.requests[pool.buckets[bucket]]
    while True:
        if later.line == request.line:
            later.after_read = False
        if later.same_hash == index:
            later.same_hash = request.same_hash
            return
        later = pool.requests[later.same_hash]
