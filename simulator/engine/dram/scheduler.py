"""Which command a channel issues next, from the requests in its bank queues.

Nothing is polled. Each bank records the commands that its queue wants, so the cycle of the next
command is one minimum over the busy banks. `arbiter.py` chooses where that is not enough.
"""

from typing import Final

from simulator.compiler import Rows, Struct, greatest, inlined, least, outlined, trailing_zeros
from simulator.engine.dram.banks import (
    AUTO_PRECHARGE,
    CLOSED,
    NO_CYCLE,
    PRECHARGE,
    Devices,
    access,
    activate,
    build_devices,
    precharge,
)
from simulator.engine.dram.requests import NO_REQUEST, Pool, Queue, append, remove
from simulator.machine.datasheet import MOST_BANKS
from simulator.machine.dram import DramSettings


class Wants(Struct):
    """When a bank itself allows each command, or NO_CYCLE if its queue has no use for it."""

    group: int
    activate: int
    read: int
    write: int
    precharge: int


class Scheduler(Struct):
    pool: Pool
    devices: Devices
    queues: Rows[Queue]
    wants: Rows[Wants]
    in_order: Final[bool]
    close_rows: Final[bool]
    row_hit_cap: Final[int]
    busy: int = 0  # a bit for each bank with a request
    barred: int = 0  # and for each bank of a rank that waits to refresh
    last_bank: int = 0  # round robin starts after it
    entered: int = 0
    served: int = 0
    next_cycle: int = NO_CYCLE
    next_bank: int = 0
    row_hits: int = 0
    row_misses: int = 0
    row_conflicts: int = 0


def build_scheduler(settings: DramSettings, pool: Pool) -> Scheduler:
    devices = build_devices(settings)
    wants = Rows(Wants, len(devices.banks))
    wants.column("group")[:] = devices.banks.column("group")
    return Scheduler(
        pool=pool,
        devices=devices,
        queues=Rows(Queue, len(devices.banks)),
        wants=wants,
        in_order=settings.scheduler.policy.in_order,
        close_rows=settings.page_policy == "closed",
        row_hit_cap=settings.row_hit_cap,
    )


@inlined
def _review(scheduler: Scheduler, number: int) -> None:
    """Work out what a busy bank wants."""
    bank, wants = scheduler.devices.banks[number], scheduler.wants[number]
    wants.activate = wants.read = wants.write = wants.precharge = NO_CYCLE
    if bank.row == CLOSED:
        wants.activate = bank.activate_at
        return
    index = scheduler.queues[number].head
    oldest = scheduler.pool.requests[index]
    has_hit = False
    while index != NO_REQUEST:
        request = scheduler.pool.requests[index]
        if request.row == bank.row and (request.turn == scheduler.served or not scheduler.in_order):
            has_hit = True
            if request.write:
                wants.write = bank.access_at
            else:
                wants.read = bank.access_at
        index = NO_REQUEST if scheduler.close_rows else request.next
    if oldest.row != bank.row and (not has_hit or bank.accesses >= scheduler.row_hit_cap):
        wants.precharge = bank.precharge_at


@outlined
def review_all(scheduler: Scheduler) -> None:
    banks = scheduler.busy
    while banks:
        _review(scheduler, trailing_zeros(banks))
        banks &= banks - 1


@inlined
def _priority(scheduler: Scheduler, number: int, cycle: int) -> int:
    """A bank's first legal command from `cycle` on, packed with its place in the round robin."""
    wants = scheduler.wants[number]
    group = scheduler.devices.groups[wants.group]
    row = least(greatest(wants.activate, group.activate_at), wants.precharge)
    column = least(greatest(wants.read, group.read_at), greatest(wants.write, group.write_at))
    ready = greatest(least(row, column), cycle)
    return ready * MOST_BANKS + (number - scheduler.last_bank - 1) % MOST_BANKS


@inlined
def choose_next(scheduler: Scheduler, cycle: int) -> None:
    """Find the bank that can take a command soonest, from `cycle` on."""
    best = NO_CYCLE * MOST_BANKS
    banks = scheduler.busy & ~scheduler.barred
    while banks:
        best = least(best, _priority(scheduler, trailing_zeros(banks), cycle))
        banks &= banks - 1
    scheduler.next_cycle = best // MOST_BANKS
    scheduler.next_bank = (best + scheduler.last_bank + 1) % MOST_BANKS


@inlined
def enter(scheduler: Scheduler, index: int) -> None:
    """Put a request in its bank's queue."""
    request = scheduler.pool.requests[index]
    request.turn = scheduler.entered
    scheduler.entered += 1
    append(scheduler.pool, scheduler.queues[request.bank], index)
    scheduler.busy |= 1 << request.bank
    _review(scheduler, request.bank)


@inlined
def _serve_oldest_hit(scheduler: Scheduler, number: int, cycle: int) -> int:
    devices, requests = scheduler.devices, scheduler.pool.requests
    bank, queue = devices.banks[number], scheduler.queues[number]
    group = devices.groups[bank.group]
    previous, index = NO_REQUEST, queue.head
    while True:
        request = requests[index]
        if request.row == bank.row and cycle >= (
            group.write_at if request.write else group.read_at
        ):
            break
        previous, index = index, request.next
    return serve(scheduler, index, previous, cycle)


@inlined
def serve(scheduler: Scheduler, index: int, previous: int, cycle: int) -> int:
    """Issue one burst, and return its request if that is now served."""
    devices, request = scheduler.devices, scheduler.pool.requests[index]
    number = request.bank
    bank, queue = devices.banks[number], scheduler.queues[number]
    access(devices, number, request.write, cycle)
    request.bursts -= 1
    if request.bursts:
        return NO_REQUEST

    if bank.accesses:
        scheduler.row_hits += 1
    elif bank.conflicted:
        scheduler.row_conflicts += 1
    else:
        scheduler.row_misses += 1
    bank.accesses += 1
    bank.conflicted = False
    if scheduler.close_rows:
        precharge(devices, number, AUTO_PRECHARGE, bank.precharge_at)
    remove(scheduler.pool, queue, index, previous)
    scheduler.served += 1
    if queue.length == 0:
        scheduler.busy &= ~(1 << number)
    return index


@inlined
def issue(scheduler: Scheduler) -> int:
    """Issue the chosen command, and return the request that it completes, or NO_REQUEST."""
    number, cycle, devices = scheduler.next_bank, scheduler.next_cycle, scheduler.devices
    served = NO_REQUEST
    if devices.banks[number].row == CLOSED:
        activate(devices, number, scheduler.pool.requests[scheduler.queues[number].head].row, cycle)
    elif scheduler.wants[number].precharge <= cycle:
        precharge(devices, number, PRECHARGE, cycle)
        devices.banks[number].conflicted = True
    else:
        served = _serve_oldest_hit(scheduler, number, cycle)
    scheduler.last_bank = number
    if scheduler.in_order and served != NO_REQUEST:
        review_all(scheduler)  # the turn has passed, perhaps to another bank
    elif scheduler.queues[number].length:
        _review(scheduler, number)
    return served
