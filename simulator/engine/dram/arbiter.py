"""The general way to choose a channel's next command: by looking at every waiting request.

It asks the policies, and knows unified queues and the command buses of DDR5, LPDDR5 and HBM3.
Where none of those is in use, `scheduler.py` makes the same choices from a summary of each bank.
A command is chosen by the cycle in which it starts, and takes effect in its last.
"""

from typing import Final

import numpy as np

from simulator.compiler import (
    ABSENT,
    Struct,
    Table,
    Vector,
    call_hook,
    inlined,
    outlined,
    trailing_zeros,
    unlikely,
)
from simulator.compiler.hooks import Hook
from simulator.engine.dram.banks import (
    AUTO_PRECHARGE,
    CLOSED,
    NO_CYCLE,
    PRECHARGE,
    activate,
    precharge,
    take_row_bus,
)
from simulator.engine.dram.hammer import Guard, before_activate, build_guard
from simulator.engine.dram.requests import NO_REQUEST, DramRequest
from simulator.engine.dram.scheduler import Scheduler, serve
from simulator.machine.datasheet import MOST_BANKS
from simulator.machine.dram import DramSettings
from simulator.plugins.dram import NO_VICTIM, PolicySupply, WaitingRequest, scheduler_hook

LOWEST = -(2**63)


class Arbiter(Struct):
    scheduler: Scheduler
    has_policy: Final[bool]
    policy: Hook
    shown: WaitingRequest
    has_guard: Final[bool]
    guard: Guard
    owners: Vector[np.int64]  # for each bank, the request that its row was opened for, until served
    candidates: Table[np.int64]  # for each bank, as `_review` last found them
    stale: int = 0  # a bit for each bank that has changed since
    unified: Final[bool]
    read_limit: Final[int]
    write_limit: Final[int]
    write_lead: Final[int]  # how much sooner than a read a write may follow an activate
    tAAD: Final[int]
    activate_cycles: Final[int]
    access_cycles: Final[int]
    row_bus: Final[bool]
    clock_sync: Final[bool]
    starvation_limit: Final[int]
    reads: int = 0  # in unified queues, which a request leaves when its row is opened for it
    writes: int = 0
    writing: bool = False
    column_command_at: int = 0
    data_end: int = 0  # of the burst that was issued last
    chosen_in: int = 0  # a cycle
    chosen: int = NO_REQUEST
    starved: int = NO_REQUEST


def needs_arbiter(settings: DramSettings) -> bool:
    device = settings.part
    commands = max(device.activate_cycles, device.access_cycles, settings.buses) > 1
    rules = device.row_bus or device.clock_sync or device.tRCDWR != device.tRCD
    policies = settings.scheduler.policy.has_hooks or settings.mitigation
    needed = (
        commands or rules or device.tPPD or device.tAAD or policies or device.queues == "unified"
    )
    return settings.controller == "standard" and bool(needed)


def build_arbiter(settings: DramSettings, scheduler: Scheduler, supply: PolicySupply) -> Arbiter:
    device, banks = settings.part, len(scheduler.queues)
    policy, guard = ABSENT, ABSENT
    if has_policy := settings.scheduler.policy.has_hooks:
        policy = scheduler_hook(supply.start(settings.scheduler, banks=banks))
    if settings.mitigation:
        guard = build_guard(settings, supply)
    return Arbiter(
        scheduler=scheduler,
        has_policy=has_policy,
        policy=policy,
        shown=WaitingRequest(),
        has_guard=bool(settings.mitigation),
        guard=guard,
        owners=np.zeros(banks, np.int64),
        candidates=np.zeros((banks, 3), np.int64),
        unified=device.queues == "unified",
        read_limit=settings.read_queue,
        write_limit=settings.write_buffer,
        write_lead=device.tRCD - device.tRCDWR,
        tAAD=device.tAAD,
        activate_cycles=device.activate_cycles,
        access_cycles=device.access_cycles,
        row_bus=device.row_bus,
        clock_sync=device.clock_sync,
        starvation_limit=settings.starvation_limit,
    )


@inlined
def _ask(arbiter: Arbiter, request: DramRequest, cycle: int, served: bool) -> int:
    shown, row = arbiter.shown, arbiter.scheduler.devices.banks[request.bank].row
    shown.core, shown.is_write, shown.served = request.core, request.write, served
    shown.bank, shown.row = request.bank, request.row
    shown.cycle, shown.age = cycle, cycle - request.arrival
    shown.row_hit = served or row == request.row
    shown.row_conflict = row != CLOSED and not shown.row_hit
    return call_hook(arbiter.policy, shown)


@inlined
def _has_turn(arbiter: Arbiter, request: DramRequest) -> bool:
    """Unified queues serve reads or writes, but a write never passes a read of its line."""
    if not arbiter.unified or arbiter.scheduler.in_order:
        return True
    return (request.write == arbiter.writing or request.awaited) and not request.after_read


@outlined
def _rank(arbiter: Arbiter, number: int, cycle: int) -> int:
    """Have the policy rank a bank's requests, and return the highest priority."""
    highest, index = LOWEST, arbiter.scheduler.queues[number].head
    while index != NO_REQUEST:
        request = arbiter.scheduler.pool.requests[index]
        if _has_turn(arbiter, request) or index == arbiter.owners[number]:
            request.priority = _ask(arbiter, request, cycle, False)
            highest = max(highest, request.priority)
            request.waited += cycle - max(arbiter.chosen_in, request.entered)
            if request.waited > arbiter.starvation_limit:
                arbiter.starved = index
                raise TimeoutError("a DRAM request starved")
        index = request.next
    return LOWEST if arbiter.scheduler.in_order else highest


@inlined
def _review(arbiter: Arbiter, number: int, highest: int) -> None:
    """Find a bank's oldest read hit, write hit and other request that may take a command."""
    scheduler, owner = arbiter.scheduler, arbiter.owners[number]
    bank, requests = scheduler.devices.banks[number], scheduler.pool.requests
    read = write = other = NO_REQUEST
    index = head = scheduler.queues[number].head
    other_is_oldest = False
    while index != NO_REQUEST:
        request = requests[index]
        in_running = request.priority >= highest and _has_turn(arbiter, request)
        if index == owner or (in_running and not (scheduler.close_rows and owner)):
            if request.row != bank.row:
                if other == NO_REQUEST and (index == owner or not owner):
                    other, other_is_oldest = index, read + write == NO_REQUEST
            elif not scheduler.in_order or request.turn == scheduler.served:
                if request.write:
                    write = write if write else index
                else:
                    read = read if read else index
        index = request.next
    if scheduler.in_order:
        other = other if other == head else NO_REQUEST
    elif not arbiter.unified and read + write != NO_REQUEST:
        other = other if other_is_oldest and bank.accesses >= scheduler.row_hit_cap else NO_REQUEST
    found = arbiter.candidates
    found[number, 0], found[number, 1], found[number, 2] = read, write, other


@inlined
def _start(arbiter: Arbiter, request: DramRequest) -> int:
    """The first cycle in which the timings let a request's next command start."""
    devices = arbiter.scheduler.devices
    bank = devices.banks[request.bank]
    group = devices.groups[bank.group]
    row_bus_at = devices.row_command_at
    if devices.second_half_by:  # which goes before another activate, and before its deadline
        longest = arbiter.access_cycles + arbiter.clock_sync
        row_bus_at += bank.row == CLOSED or row_bus_at + longest > devices.second_half_by
    if bank.row == request.row:
        if request.write:
            legal = max(bank.access_at - arbiter.write_lead, group.write_at)
        else:
            legal = max(bank.access_at, group.read_at)
        bus = arbiter.column_command_at if arbiter.row_bus else row_bus_at
        return max(legal - arbiter.access_cycles + 1, bus)
    if bank.row == CLOSED:
        held = arbiter.guard.held_until[request.bank] if arbiter.has_guard else 0
        legal = max(bank.activate_at, group.activate_at, held)
        return max(legal - arbiter.activate_cycles + 1, row_bus_at)
    # HBM's precharge is half a cycle, which fits beside any other command.
    bus = 0 if arbiter.row_bus else row_bus_at
    return max(bank.precharge_at, devices.ranks[bank.rank].precharge_at, bus)


@outlined
def arbitrate(arbiter: Arbiter, cycle: int) -> None:
    """Choose the command that can start soonest, from `cycle` on, and then by priority."""
    scheduler, requests = arbiter.scheduler, arbiter.scheduler.pool.requests
    was_writing = arbiter.writing
    if was_writing:
        arbiter.writing = 5 * arbiter.writes >= arbiter.write_limit or arbiter.reads == 0
    else:
        arbiter.writing = 5 * arbiter.writes > 4 * arbiter.write_limit or arbiter.reads == 0
    if arbiter.has_policy or scheduler.in_order or arbiter.writing != was_writing:
        arbiter.stale = -1
    soonest, best_priority, best_place = NO_CYCLE, LOWEST, 0
    banks = scheduler.busy
    while banks:
        number = trailing_zeros(banks)
        banks &= banks - 1
        if arbiter.stale >> number & 1:
            highest = _rank(arbiter, number, cycle) if arbiter.has_policy else LOWEST
            _review(arbiter, number, highest)
        for kind in range(3):
            index = arbiter.candidates[number, kind]
            if index == NO_REQUEST:
                continue
            request = requests[index]
            start = max(_start(arbiter, request), cycle, request.entered + 1)
            if start > soonest:
                continue
            opened = arbiter.unified and index == arbiter.owners[number]
            # Refresh lets a request use the row that was opened for it.
            barred = scheduler.barred >> number & 1
            if barred and not (opened and scheduler.devices.banks[number].row == request.row):
                continue
            place = request.turn - NO_CYCLE * opened
            if not arbiter.unified:  # banks take turns
                place += (number - scheduler.last_bank - 1) % MOST_BANKS * NO_CYCLE
            priority = request.priority if arbiter.has_policy else 0
            first = priority > best_priority or (priority == best_priority and place < best_place)
            if start < soonest or first:
                soonest, best_priority, best_place, arbiter.chosen = start, priority, place, index
    scheduler.next_cycle, arbiter.chosen_in, arbiter.stale = soonest, cycle, 0


@inlined
def _count_waiting(arbiter: Arbiter, request: DramRequest, change: int) -> None:
    arbiter.writes += change * request.write
    arbiter.reads += change * (not request.write)


@outlined
def note_entry(arbiter: Arbiter, request: DramRequest, cycle: int) -> None:
    request.entered, request.waited, request.awaited = cycle, 0, False
    arbiter.stale |= 1 << request.bank
    _count_waiting(arbiter, request, 1)


@inlined
def _open(arbiter: Arbiter, index: int, cycle: int) -> None:
    devices, request = arbiter.scheduler.devices, arbiter.scheduler.pool.requests[index]
    number, victim = request.bank, NO_VICTIM
    if unlikely(arbiter.has_guard):
        victim = before_activate(arbiter.guard, devices, request, cycle)
    take_row_bus(devices, arbiter.scheduler.next_cycle, cycle)
    activate(devices, number, request.row if victim == NO_VICTIM else victim, cycle)
    if arbiter.tAAD:
        devices.second_half_by, devices.second_half_bank = cycle + arbiter.tAAD, number
    if victim != NO_VICTIM:
        precharge(devices, number, AUTO_PRECHARGE, devices.banks[number].precharge_at)
    elif arbiter.owners[number] != index:
        arbiter.owners[number] = index
        _count_waiting(arbiter, request, -1)


@inlined
def _access(arbiter: Arbiter, index: int, cycle: int) -> int:
    scheduler = arbiter.scheduler
    devices, requests = scheduler.devices, scheduler.pool.requests
    number = requests[index].bank
    previous, later = NO_REQUEST, scheduler.queues[number].head
    while later != index:
        previous, later = later, requests[later].next
    data_end = devices.data_end
    cycle += arbiter.clock_sync and cycle > data_end
    served = serve(scheduler, index, previous, cycle)
    arbiter.data_end, devices.data_end = devices.data_end, max(devices.data_end, data_end)
    if arbiter.row_bus:
        arbiter.column_command_at = cycle + 1
    else:
        take_row_bus(devices, scheduler.next_cycle, cycle)
    if served != NO_REQUEST:
        if arbiter.owners[number] == index:
            arbiter.owners[number] = NO_REQUEST
        else:
            _count_waiting(arbiter, requests[index], -1)
        if arbiter.has_policy:
            _ask(arbiter, requests[index], cycle, True)
    return served


@outlined
def issue_chosen(arbiter: Arbiter) -> int:
    """Issue the chosen command, and return the request that it completes, or NO_REQUEST."""
    scheduler, index = arbiter.scheduler, arbiter.chosen
    devices, request, cycle = (
        scheduler.devices,
        scheduler.pool.requests[index],
        scheduler.next_cycle,
    )
    bank, scheduler.last_bank = devices.banks[request.bank], request.bank
    arbiter.stale |= 1 << request.bank
    if bank.row == request.row:
        return _access(arbiter, index, cycle + arbiter.access_cycles - 1)
    if bank.row == CLOSED:
        _open(arbiter, index, cycle + arbiter.activate_cycles - 1)
    else:
        precharge(devices, request.bank, PRECHARGE, cycle)
        bank.conflicted = True
        devices.ranks[bank.rank].precharge_at = cycle + devices.timing.tPPD
        if not arbiter.row_bus:
            take_row_bus(devices, cycle, cycle)
    return NO_REQUEST
