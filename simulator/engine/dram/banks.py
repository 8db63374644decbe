"""The DRAM devices of one channel: what each command does, and how long it bars the others.

A field named `*_at` is the first cycle in which that command is legal.
"""

from typing import Final

import numpy as np

from simulator.compiler import Rows, Struct, Table, Vector, inlined
from simulator.machine.datasheet import Device
from simulator.machine.dram import DramSettings

NO_CYCLE = 1 << 56  # later than any cycle, with room left to pack a bank number beside it
CLOSED = -1

# The commands, as the log numbers them. An auto-precharge takes no slot on the command bus.
ACTIVATE, READ, WRITE, PRECHARGE, AUTO_PRECHARGE, REFRESH = range(6)
REFRESH_BANK, ACTIVATE_2, PRECHARGE_ALL = range(6, 9)


class Timing(Struct):
    """Delays inside one bank or rank, in cycles."""

    tRCD: Final[int]
    tRP: Final[int]
    tRAS: Final[int]
    tRC: Final[int]
    tRTP: Final[int]
    tRRD_S: Final[int]
    tRRD_L: Final[int]
    tFAW: Final[int]
    tRFC: Final[int]  # of the kind of refresh in use
    tRPab: Final[int]
    tPPD: Final[int]
    tRREFD: Final[int]
    tPBR2PBR: Final[int]
    write_to_precharge: Final[int]
    read_to_data_end: Final[int]
    write_to_data_end: Final[int]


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
    precharge_at: int = 0
    activated: int = 0  # the cycle of the latest activate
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
    banks_per_rank: Final[int]
    groups_per_rank: Final[int]
    bus_gaps: Table[np.int64]  # [2 * group + is a write, 2 * later group + is a write]
    window_ends: Table[np.int64]  # of tFAW, for each rank's last four activates
    buses: Final[int]  # pseudo-channels, each with its own ranks and data bus
    row_command_at: int = 0
    # LPDDR5's second half of an activate takes the first cycle that the command bus has free.
    second_half_by: int = 0  # its deadline, or 0 if none is owed
    second_half_bank: int = 0
    by_bank: Final[bool]
    precharges_all: Final[bool]  # one command closes every row for a refresh
    refresh_masks: Vector[np.int64]  # for each turn of refresh, a bit for each bank that it takes
    refresh_turns: Vector[np.int64]  # and for each bank, its turn
    refresh_interval: int  # from one turn to the next
    refresh_due: int
    refresh_turn: int = 0
    refresh_cycle: int  # of the next thing that refresh does
    log: Table[np.int64]  # rows of (cycle, command, bank, row), filled while there is room
    logged: int = 0
    data_end: int = 0  # of the latest burst
    precharges: int = 0
    refreshes: int = 0
    read_bursts: int = 0
    write_bursts: int = 0


def _bus_gaps(device: Device, earlier: int, later: int) -> list[list[int]]:
    """The least cycles between accesses to two groups: [[read-read, read-write], [write-...]]."""
    burst = device.burst_cycles
    read_to_write = device.CL + burst + device.turnaround - device.CWL
    written = device.CWL + burst
    rank, later_rank = earlier // device.bank_groups, later // device.bank_groups
    if rank // device.ranks != later_rank // device.ranks:  # another pseudo-channel
        return [[0, 0], [0, 0]]
    if rank != later_rank:
        return [[burst + device.tRTRS, read_to_write], [written + device.tRTRS - device.CL, burst]]
    if earlier == later:
        reads, writes, recovery = device.tCCD_L, device.tCCD_L_WR, device.tWTR_L
    else:
        reads = device.tCCDR if (earlier - later) % device.stack_ids else device.tCCD_S
        writes, recovery = device.tCCD_S, device.tWTR_S
    return [[max(burst, reads), read_to_write], [written + recovery, max(burst, writes)]]


def build_devices(settings: DramSettings) -> Devices:
    device, buses = settings.part, settings.buses
    ranks, per_rank = buses * device.ranks, device.banks // device.ranks
    banks, groups = Rows(Bank, ranks * per_rank), Rows(Group, ranks * device.bank_groups)
    numbers, every_group = np.arange(len(banks)), range(len(groups))
    groups.column("rank")[:] = np.arange(len(groups)) // device.bank_groups
    banks.column("group")[:] = numbers // device.banks_per_group
    banks.column("rank")[:] = numbers // per_rank
    gaps = [[np.array(_bus_gaps(device, a, b)) for b in every_group] for a in every_group]
    # Ranks alternate, and pseudo-channels refresh together. ChampSim takes all ranks at once.
    staggered = 1 if settings.controller == "champsim" else device.ranks
    turn_of = numbers % settings.refresh_turns * staggered + numbers // per_rank % staggered
    turns = settings.refresh_turns * staggered
    interval = device.tREFI // turns if settings.refresh else NO_CYCLE
    direct = ["tRCD", "tRP", "tRAS", "tRC", "tRTP", "tRRD_S", "tRRD_L", "tFAW"]
    direct += ["tRPab", "tPPD", "tRREFD", "tPBR2PBR"]
    return Devices(
        timing=Timing(
            tRFC=device.tRFCpb if settings.by_bank else device.tRFC,
            write_to_precharge=device.CWL + device.burst_cycles + device.tWR,
            read_to_data_end=device.CL + device.burst_cycles,
            write_to_data_end=device.CWL + device.burst_cycles,
            **{name: getattr(device, name) for name in direct},
        ),
        banks=banks,
        groups=groups,
        ranks=Rows(Rank, ranks),
        banks_per_rank=per_rank,
        groups_per_rank=device.bank_groups,
        bus_gaps=np.block(gaps),
        window_ends=np.zeros((ranks, 4), np.int64),
        buses=buses,
        by_bank=settings.by_bank,
        precharges_all=device.queues == "unified" and not settings.by_bank,
        refresh_masks=np.array([(1 << numbers[turn_of == turn]).sum() for turn in range(turns)]),
        refresh_turns=turn_of,
        refresh_interval=interval,
        refresh_due=interval,
        refresh_cycle=interval,
        log=np.zeros((0, 4), np.int64),
    )


@inlined
def record(devices: Devices, cycle: int, command: int, number: int) -> None:
    if devices.logged < len(devices.log):
        devices.log[devices.logged, 0] = cycle
        devices.log[devices.logged, 1] = command
        devices.log[devices.logged, 2] = number
        devices.log[devices.logged, 3] = devices.banks[number].row
        devices.logged += 1


@inlined
def take_row_bus(devices: Devices, first: int, last: int) -> None:
    """For a command in these cycles."""
    if devices.second_half_by and first > devices.row_command_at:
        record(devices, devices.row_command_at, ACTIVATE_2, devices.second_half_bank)
        devices.second_half_by = 0
    devices.row_command_at = last + 1


@inlined
def open_row(devices: Devices, number: int, row: int, cycle: int) -> None:
    """What an activate leaves behind, apart from its delays."""
    bank = devices.banks[number]
    rank = devices.ranks[bank.rank]
    bank.row, bank.accesses = row, 0
    record(devices, cycle, ACTIVATE, number)
    rank.activates += 1
    rank.activated = cycle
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
    record(devices, cycle, WRITE if write else READ, number)
    groups, gaps, earlier = devices.groups, devices.bus_gaps, 2 * bank.group + write
    for other in range(len(groups)):
        group = groups[other]
        group.read_at = max(group.read_at, cycle + gaps[earlier, 2 * other])
        group.write_at = max(group.write_at, cycle + gaps[earlier, 2 * other + 1])


@inlined
def precharge(devices: Devices, number: int, command: int, cycle: int) -> None:
    """Close a row. An AUTO_PRECHARGE is issued ahead of the cycle in which it happens."""
    record(devices, cycle, command, number)
    bank = devices.banks[number]
    rank = devices.ranks[bank.rank]
    bank.row = CLOSED
    bank.activate_at = max(bank.activate_at, cycle + devices.timing.tRP)
    rank.open_banks -= 1
    rank.open_until = max(rank.open_until, cycle)
    devices.precharges += 1
