"""The DRAM devices of one channel: what each command does, and how long it bars the others.

A field named `*_at` is the first cycle in which that command is legal.
"""

import numpy as np

from simulator.compiler import Rows, Struct, Table, inlined, outlined
from simulator.machine.dram import Device, DramSettings

NO_CYCLE = 1 << 56  # later than any cycle, with room left to pack a bank number beside it
CLOSED = -1

# The commands, as the log numbers them. An auto-precharge takes no slot on the command bus.
ACTIVATE, READ, WRITE, PRECHARGE, AUTO_PRECHARGE, REFRESH = range(6)

# How a bank group stands to the one that took a command.
SAME_GROUP, SAME_RANK, OTHER_RANK = range(3)


class Timing(Struct):
    """Delays inside one bank or rank, in cycles."""

    tRCD: int
    tRP: int
    tRAS: int
    tRC: int
    tRTP: int
    tRRD_S: int
    tRRD_L: int
    tFAW: int
    tRFC: int
    write_to_precharge: int
    read_to_data_end: int
    write_to_data_end: int


class Bank(Struct):
    group: int = 0
    rank: int = 0
    row: int = CLOSED
    accesses: int = 0  # since the row was opened
    conflicted: bool = False  # another row was closed to make way for the next access
    activate_at: int = 0
    access_at: int = 0
    precharge_at: int = 0


class Group(Struct):
    """Limits that a bank group shares, including those of its rank and of the data bus."""

    rank: int = 0
    activate_at: int = 0
    read_at: int = 0
    write_at: int = 0


class Rank(Struct):
    refresh_at: int = 0
    activates: int = 0
    open_banks: int = 0
    # The latest stretch with a row open, and the cycles in all earlier ones.
    open_from: int = 0
    open_until: int = 0
    open_cycles: int = 0


class Devices(Struct):
    timing: Timing
    banks: Rows[Bank]
    groups: Rows[Group]
    ranks: Rows[Rank]
    banks_per_rank: int
    groups_per_rank: int
    bus_gaps: Table[np.int64]  # [2 * group + is a write, 2 * later group + is a write]
    window_ends: Table[np.int64]  # of tFAW, for each rank's last four activates
    refresh_interval: int  # from one rank's refresh to the next rank's, if they take turns
    refresh_due: int
    refresh_rank: int = 0
    refresh_cycle: int  # of the next thing that refresh does
    log: Table[np.int64]  # rows of (cycle, command, bank, row), filled while there is room
    logged: int = 0
    data_end: int = 0  # of the latest burst
    precharges: int = 0
    refreshes: int = 0
    read_bursts: int = 0
    write_bursts: int = 0


def _bus_gaps(device: Device) -> dict[int, list[list[int]]]:
    """The least cycles between two accesses: [[read-read, read-write], [write-read, ...]]."""
    burst = device.burst_cycles
    long, short = max(burst, device.tCCD_L), max(burst, device.tCCD_S)
    read_to_write = device.CL + burst + device.turnaround - device.CWL
    written = device.CWL + burst
    return {
        SAME_GROUP: [[long, read_to_write], [written + device.tWTR_L, long]],
        SAME_RANK: [[short, read_to_write], [written + device.tWTR_S, short]],
        OTHER_RANK: [
            [burst + device.tRTRS, read_to_write],
            [written + device.tRTRS - device.CL, burst],
        ],
    }


def build_devices(settings: DramSettings) -> Devices:
    device = settings.part
    banks = Rows(Bank, device.banks)
    groups = Rows(Group, device.ranks * device.bank_groups)
    ranks = groups.column("rank")
    ranks[:] = np.arange(len(groups)) // device.bank_groups
    banks.column("group")[:] = np.arange(len(banks)) // device.banks_per_group
    banks.column("rank")[:] = ranks[banks.column("group")]
    relations = np.where(ranks[:, None] == ranks, SAME_RANK, OTHER_RANK)
    np.fill_diagonal(relations, SAME_GROUP)
    gaps = _bus_gaps(device)
    direct = ("tRCD", "tRP", "tRAS", "tRC", "tRTP", "tRRD_S", "tRRD_L", "tFAW", "tRFC")
    turns = 1 if settings.controller == "champsim" else device.ranks
    interval = device.tREFI // turns if settings.refresh else NO_CYCLE
    return Devices(
        timing=Timing(
            write_to_precharge=device.CWL + device.burst_cycles + device.tWR,
            read_to_data_end=device.CL + device.burst_cycles,
            write_to_data_end=device.CWL + device.burst_cycles,
            **{name: getattr(device, name) for name in direct},
        ),
        banks=banks,
        groups=groups,
        ranks=Rows(Rank, device.ranks),
        banks_per_rank=device.banks // device.ranks,
        groups_per_rank=device.bank_groups,
        bus_gaps=np.block([[np.array(gaps[each], np.int64) for each in row] for row in relations]),
        window_ends=np.zeros((device.ranks, 4), np.int64),
        refresh_interval=interval,
        refresh_due=interval,
        refresh_cycle=interval,
        log=np.zeros((0, 4), np.int64),
    )


@inlined
def _record(devices: Devices, cycle: int, command: int, number: int) -> None:
    if devices.logged < len(devices.log):
        devices.log[devices.logged, 0] = cycle
        devices.log[devices.logged, 1] = command
        devices.log[devices.logged, 2] = number
        devices.log[devices.logged, 3] = devices.banks[number].row
        devices.logged += 1


@inlined
def open_row(devices: Devices, number: int, row: int, cycle: int) -> None:
    """What an activate leaves behind, apart from its delays."""
    bank = devices.banks[number]
    rank = devices.ranks[bank.rank]
    bank.row, bank.accesses = row, 0
    _record(devices, cycle, ACTIVATE, number)
    rank.activates += 1
    if rank.open_banks == 0 and cycle > rank.open_until:
        rank.open_cycles += rank.open_until - rank.open_from
        rank.open_from = cycle
    rank.open_banks += 1


@inlined
def activate(devices: Devices, number: int, row: int, cycle: int) -> None:
    timing, bank = devices.timing, devices.banks[number]
    bank.access_at = cycle + timing.tRCD
    bank.precharge_at = cycle + timing.tRAS
    bank.activate_at = cycle + timing.tRC

    rank = devices.ranks[bank.rank]
    devices.window_ends[bank.rank, rank.activates & 3] = cycle + timing.tFAW
    open_row(devices, number, row, cycle)
    window_end = devices.window_ends[bank.rank, rank.activates & 3]
    first = bank.rank * devices.groups_per_rank
    for other in range(first, first + devices.groups_per_rank):
        gap = timing.tRRD_L if other == bank.group else timing.tRRD_S
        group = devices.groups[other]
        group.activate_at = max(group.activate_at, cycle + gap, window_end)


@inlined
def access(devices: Devices, number: int, write: bool, cycle: int) -> None:
    """Read or write one burst of the open row."""
    timing, bank = devices.timing, devices.banks[number]
    recovery = timing.write_to_precharge if write else timing.tRTP
    bank.precharge_at = max(bank.precharge_at, cycle + recovery)
    devices.data_end = cycle + (timing.write_to_data_end if write else timing.read_to_data_end)
    devices.write_bursts += write
    devices.read_bursts += not write
    _record(devices, cycle, WRITE if write else READ, number)
    earlier = 2 * bank.group + write
    for other in range(len(devices.groups)):
        group = devices.groups[other]
        group.read_at = max(group.read_at, cycle + devices.bus_gaps[earlier, 2 * other])
        group.write_at = max(group.write_at, cycle + devices.bus_gaps[earlier, 2 * other + 1])


@inlined
def precharge(devices: Devices, number: int, command: int, cycle: int) -> None:
    """Close a row. An AUTO_PRECHARGE is issued ahead of the cycle in which it happens."""
    _record(devices, cycle, command, number)
    bank = devices.banks[number]
    rank = devices.ranks[bank.rank]
    bank.row = CLOSED
    bank.activate_at = max(bank.activate_at, cycle + devices.timing.tRP)
    rank.refresh_at = max(rank.refresh_at, bank.activate_at)
    rank.open_banks -= 1
    rank.open_until = max(rank.open_until, cycle)
    devices.precharges += 1


@inlined
def _next_for_refresh(devices: Devices, cycle: int) -> tuple[int, int]:
    """From `cycle` on, when the due rank next takes a command, and the bank that it closes."""
    rank = devices.ranks[devices.refresh_rank]
    first = devices.refresh_rank * devices.banks_per_rank
    if rank.open_banks == 0:
        return max(rank.refresh_at, cycle), first
    soonest, chosen = NO_CYCLE, first
    for number in range(first, first + devices.banks_per_rank):
        bank = devices.banks[number]
        if bank.row != CLOSED and max(bank.precharge_at, cycle) < soonest:
            soonest, chosen = max(bank.precharge_at, cycle), number
    return soonest, chosen


@outlined
def advance_refresh(devices: Devices) -> bool:
    """Do what refresh does in `refresh_cycle`, and say whether it took the command bus."""
    cycle = devices.refresh_cycle
    ready, number = _next_for_refresh(devices, cycle)
    if ready > cycle:
        devices.refresh_cycle = ready
        return False
    if devices.banks[number].row != CLOSED:
        precharge(devices, number, PRECHARGE, cycle)
        devices.refresh_cycle = cycle + 1
        return True
    _record(devices, cycle, REFRESH, number)
    devices.refreshes += 1
    devices.ranks[devices.refresh_rank].refresh_at = cycle + devices.timing.tRFC
    for each in range(number, number + devices.banks_per_rank):
        devices.banks[each].activate_at = cycle + devices.timing.tRFC
    devices.refresh_rank = (devices.refresh_rank + 1) % len(devices.ranks)
    devices.refresh_due += devices.refresh_interval
    devices.refresh_cycle = max(devices.refresh_due, cycle + 1)
    return True


@outlined
def refresh_while_idle(devices: Devices, until: int) -> None:
    """Catch up on the refreshes before cycle `until`, however many, in bounded time."""
    ranks = len(devices.ranks)
    punctual = 0
    while devices.refresh_cycle < until:
        due, cycle = devices.refresh_due, devices.refresh_cycle
        advance_refresh(devices)
        punctual = punctual + 1 if cycle == due and devices.refresh_due != due else 0
        if punctual == ranks:
            # Every row is closed, so each round repeats the last. Only the final one is run.
            period = ranks * devices.refresh_interval
            rounds = max((until - devices.refresh_due) // period - 1, 0)
            devices.refreshes += rounds * ranks
            devices.refresh_due += rounds * period
            devices.refresh_cycle = devices.refresh_due
