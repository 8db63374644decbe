"""One channel's controller. A request waits among the arrivals, is admitted to the read queue or
the write buffer, moves to its bank's queue, and is served.

A cycle admits one request, issues one command and moves one request, in that order. Cycles in
which none of these can happen are never visited.
"""

from typing import Final

from simulator.compiler import ABSENT, Struct, inlined, outlined, unlikely
from simulator.engine.dram.arbiter import (
    Arbiter,
    arbitrate,
    build_arbiter,
    issue_chosen,
    needs_arbiter,
    note_entry,
)
from simulator.engine.dram.banks import NO_CYCLE
from simulator.engine.dram.refresh import advance_refresh, refresh_while_idle
from simulator.engine.dram.requests import (
    NO_REQUEST,
    Pool,
    Queue,
    add_pending,
    append,
    drop_pending,
    find_pending,
    meld,
    release,
    remove,
)
from simulator.engine.dram.scheduler import (
    Scheduler,
    build_scheduler,
    choose_next,
    enter,
    issue,
    review_all,
)
from simulator.machine.dram import DramSettings
from simulator.plugins.dram import PolicySupply

MOST_REPEATS = 1024  # reads that share an earlier read's burst, at one time


class Channel(Struct):
    pool: Pool
    scheduler: Scheduler
    has_arbiter: Final[bool]
    arbiter: Arbiter
    unified: Final[bool]
    read_queue: Queue
    write_buffer: Queue
    answered: Queue  # reads whose end is known; all channels share it
    read_limit: int
    write_limit: int
    bank_limit: Final[int]
    idle_drain: Final[int]
    arrivals: int = NO_REQUEST  # the root of a heap
    repeats: int = 0
    draining: int = 0  # writes left in this drain
    unmoved_writes: int = 0  # among the arrivals or in the buffer
    flushing: int = 0  # how many of them a flush still has to move
    flush_order: int = 0  # it covers those submitted before this one
    cycle: int = 0  # the first that has not been simulated
    move_cycle: int = NO_CYCLE
    next_cycle: int = NO_CYCLE
    last_end: int = 0  # of a read's data, or of a cycle that admitted a request
    reads: int = 0
    writes: int = 0
    read_cycles: int = 0
    forwarded_reads: int = 0
    merged_requests: int = 0


def build_channel(
    settings: DramSettings, pool: Pool, answered: Queue, supply: PolicySupply
) -> Channel:
    scheduler, has_arbiter = build_scheduler(settings, pool), needs_arbiter(settings)
    unified = settings.part.queues == "unified"
    return Channel(
        pool=pool,
        scheduler=scheduler,
        has_arbiter=has_arbiter,
        arbiter=build_arbiter(settings, scheduler, supply) if has_arbiter else ABSENT,
        unified=unified,
        read_queue=Queue(),
        write_buffer=Queue(),
        answered=answered,
        read_limit=settings.read_queue,
        write_limit=settings.write_buffer,
        bank_limit=NO_CYCLE if unified else settings.bank_queue,
        idle_drain=settings.idle_drain,
    )


@inlined
def _admission_cycle(channel: Channel) -> int:
    """A full queue holds back the earliest arrival, and so all those behind it."""
    if channel.arrivals == NO_REQUEST:
        return NO_CYCLE
    request = channel.pool.requests[channel.arrivals]
    if request.write:
        full = channel.write_buffer.length == channel.write_limit
    else:
        full = channel.read_queue.length == channel.read_limit or channel.repeats == MOST_REPEATS
    return NO_CYCLE if full else max(request.arrival, channel.cycle)


@inlined
def plan(channel: Channel) -> None:
    """Find the next cycle in which something can happen. Idle banks refresh in arrears."""
    scheduler = channel.scheduler
    refresh = scheduler.devices.refresh_cycle if scheduler.busy else NO_CYCLE
    channel.next_cycle = min(
        _admission_cycle(channel), channel.move_cycle, scheduler.next_cycle, refresh
    )


@inlined
def answer(channel: Channel, index: int, done: int) -> None:
    request = channel.pool.requests[index]
    request.done = done
    channel.reads += 1
    channel.read_cycles += done - request.arrival
    channel.last_end = max(channel.last_end, done)
    append(channel.pool, channel.answered, index)


@inlined
def _write_leaves(channel: Channel, index: int) -> None:
    channel.unmoved_writes -= 1
    if channel.pool.requests[index].order < channel.flush_order:
        channel.flushing -= 1


@inlined
def _admit(channel: Channel, cycle: int) -> None:
    pool, index = channel.pool, channel.arrivals
    request = pool.requests[index]
    channel.arrivals = meld(pool, request.next, request.right)
    channel.last_end = max(channel.last_end, cycle + 1)
    found = find_pending(pool, request.line)
    earlier = pool.requests[found]
    if found == NO_REQUEST or (request.write and not earlier.write):
        request.after_read = found != NO_REQUEST
        if unlikely(request.after_read):
            earlier.awaited = True
        add_pending(pool, index)
        append(pool, channel.write_buffer if request.write else channel.read_queue, index)
    elif request.write:
        channel.merged_requests += 1
        channel.writes += 1
        _write_leaves(channel, index)
        release(pool, index)
    elif earlier.write:
        channel.forwarded_reads += 1
        answer(channel, index, cycle + 1)
    else:
        channel.merged_requests += 1
        channel.repeats += 1
        request.repeat, earlier.repeat = earlier.repeat, index


@inlined
def _complete(channel: Channel, index: int, data_end: int) -> None:
    pool = channel.pool
    drop_pending(pool, index)
    if pool.requests[index].write:
        channel.writes += 1
        release(pool, index)
        return
    while index != NO_REQUEST:
        answer(channel, index, data_end)
        index = pool.requests[index].repeat
        channel.repeats -= index != NO_REQUEST


@inlined
def _oldest_with_room(channel: Channel, queue: Queue) -> tuple[int, int]:
    """The oldest request whose bank queue has room, and the one before it."""
    scheduler = channel.scheduler
    previous, index = NO_REQUEST, queue.head
    while index != NO_REQUEST:
        request = channel.pool.requests[index]
        if scheduler.queues[request.bank].length < channel.bank_limit:
            break
        previous, index = index, NO_REQUEST if scheduler.in_order else request.next
    return index, previous


@inlined
def _move(channel: Channel, cycle: int) -> bool:
    """Move one request to its bank queue, if one can go."""
    queue = channel.write_buffer
    if unlikely(channel.unified):  # a request goes on as soon as it is admitted
        channel.draining = queue.length
    elif channel.draining == 0:
        idle = queue.length > channel.idle_drain and channel.scheduler.busy == 0
        if idle or queue.length == channel.write_limit or channel.flushing:
            channel.draining = queue.length
    index = previous = NO_REQUEST
    if channel.draining:
        index, previous = _oldest_with_room(channel, queue)
    # A write waits for an earlier read of its line, so reads must keep moving meanwhile.
    if channel.draining == 0 or (channel.pool.requests[index].after_read and not channel.unified):
        queue = channel.read_queue
        index, previous = _oldest_with_room(channel, queue)
    if index == NO_REQUEST:
        return False
    if channel.pool.requests[index].write:
        channel.draining -= 1
        _write_leaves(channel, index)
    remove(channel.pool, queue, index, previous)
    enter(channel.scheduler, index)
    if unlikely(channel.has_arbiter):
        note_entry(channel.arbiter, channel.pool.requests[index], cycle)
    return True


@outlined
def _arbitrate(channel: Channel, cycle: int) -> None:
    arbiter = channel.arbiter
    arbitrate(arbiter, cycle)
    if channel.unified:  # requests keep their slots in the bank queues
        channel.read_limit = arbiter.read_limit - arbiter.reads
        channel.write_limit = arbiter.write_limit - arbiter.writes


@outlined
def _refresh(channel: Channel, cycle: int) -> None:
    """Give refresh its turn, ahead of any request."""
    scheduler, devices = channel.scheduler, channel.scheduler.devices
    refresh_while_idle(devices, cycle)
    took_bus = devices.refresh_cycle == cycle and advance_refresh(devices)
    due = devices.refresh_due <= cycle
    scheduler.barred = devices.refresh_masks[devices.refresh_turn] if due else 0
    if channel.has_arbiter:
        channel.arbiter.stale = -1
        _arbitrate(channel, cycle)
    else:
        review_all(scheduler)
        choose_next(scheduler, cycle + took_bus)


@inlined
def run_cycle(channel: Channel) -> int:
    """Simulate `next_cycle`, and return how many requests it admitted.

    With two command buses, a cycle is visited again for each further command.
    """
    scheduler, cycle = channel.scheduler, channel.next_cycle
    admits = _admission_cycle(channel) <= cycle
    if admits:
        _admit(channel, cycle)
    if unlikely(scheduler.devices.refresh_cycle <= cycle):
        _refresh(channel, cycle)
    issues = scheduler.next_cycle == cycle
    if issues:
        if unlikely(channel.has_arbiter):
            served = issue_chosen(channel.arbiter)
            data_end = channel.arbiter.data_end
        else:
            served = issue(scheduler)
            data_end = scheduler.devices.data_end
        if served != NO_REQUEST:
            _complete(channel, served, data_end)
    moved = _move(channel, cycle)
    if issues or moved:
        if unlikely(channel.has_arbiter):
            _arbitrate(channel, cycle)
        else:
            choose_next(scheduler, cycle + 1)
    # If nothing could move, only an admission or a command changes that.
    more = channel.read_queue.length + channel.draining + channel.flushing
    channel.move_cycle = cycle + 1 if moved and more else NO_CYCLE
    channel.cycle = cycle + 1
    plan(channel)
    return admits
