"""Checks a command log against a datasheet. It shares no code with the controller."""

import itertools
from typing import NamedTuple

NAMES = ("ACT", "RD", "WR", "PRE", "AUTO", "REF")


class Command(NamedTuple):
    cycle: int
    name: str
    rank: int
    group: int
    bank: int
    row: int


def decode(log, device):
    per_rank = device.bank_groups * device.banks_per_group
    return sorted(
        Command(cycle, NAMES[name], bank // per_rank, bank // device.banks_per_group, bank, row)
        for cycle, name, bank, row in log.tolist()
    )


def rules(d):
    """(name, what both commands share, earlier, later, least cycles between)."""
    burst, closes = d.BL // 2, "PRE AUTO"
    return [
        ("tRCD", "bank", "ACT", "RD WR", d.tRCD),
        ("tRAS", "bank", "ACT", closes, d.tRAS),
        ("tRC", "bank", "ACT", "ACT", d.tRC),
        ("tRP", "bank", closes, "ACT", d.tRP),
        ("tRTP", "bank", "RD", closes, d.tRTP),
        ("tWR", "bank", "WR", closes, d.CWL + burst + d.tWR),
        ("tRRD_L", "group", "ACT", "ACT", d.tRRD_L),
        ("tCCD_L", "group", "RD", "RD", d.tCCD_L),
        ("tCCD_L", "group", "WR", "WR", d.tCCD_L),
        ("tWTR_L", "group", "WR", "RD", d.CWL + burst + d.tWTR_L),
        ("tRP", "rank", closes, "REF", d.tRP),
        ("tRFC", "rank", "REF", "ACT REF", d.tRFC),
    ] + [
        ("tRRD_S", "rank", "ACT", "ACT", d.tRRD_S),
        ("tCCD_S", "rank", "RD", "RD", d.tCCD_S),
        ("tCCD_S", "rank", "WR", "WR", d.tCCD_S),
        ("tWTR_S", "rank", "WR", "RD", d.CWL + burst + d.tWTR_S),
    ] * (d.bank_groups > 1)


def violations(commands, device, refresh=True):
    """The names of the constraints that the commands break."""
    found = set()
    for name, scope, earlier, later, gap in rules(device):
        latest, earlier, later = {}, earlier.split(), later.split()
        for command in commands:
            place = getattr(command, scope)
            if command.name in later and command.cycle < latest.get(place, -gap) + gap:
                found.add(name)
            if command.name in earlier:
                latest[place] = command.cycle
    slots = [command.cycle for command in commands if command.name != "AUTO"]
    if len(set(slots)) < len(slots):
        found.add("command bus")
    for rank in range(device.ranks):
        own = [command for command in commands if command.rank == rank]
        activates = [command.cycle for command in own if command.name == "ACT"]
        if any(b - a < device.tFAW for a, b in zip(activates, activates[4:], strict=False)):
            found.add("tFAW")
        refreshes = sum(command.name == "REF" for command in own)
        if refresh and slots and abs(refreshes - slots[-1] / device.tREFI) > 2:
            found.add("tREFI")
    return found | _row_faults(commands) | _data_bus_faults(commands, device)


def _row_faults(commands):
    open_rows = {}
    for command in commands:
        place = command.rank, command.bank
        if command.name == "ACT":
            legal = place not in open_rows
            open_rows[place] = command.row
        elif command.name == "REF":
            legal = all(rank != command.rank for rank, _ in open_rows)
        elif command.name in ("RD", "WR"):
            legal = open_rows.get(place) == command.row
        else:
            legal = open_rows.pop(place, None) is not None
        if not legal:
            return {"row state"}
    return set()


def _data_bus_faults(commands, d):
    delay = {"RD": d.CL, "WR": d.CWL}
    bursts = sorted((c.cycle + delay[c.name], c.name, c.rank) for c in commands if c.name in delay)
    found = set()
    for (start, name, rank), (after, later, other) in itertools.pairwise(bursts):
        idle = after - start - d.BL // 2
        if idle < 0:
            found.add("data bus")
        elif (name, later) == ("RD", "WR") and idle < d.turnaround:
            found.add("turnaround")
        elif later == "RD" and rank != other and idle < d.tRTRS:
            found.add("tRTRS")
    return found
