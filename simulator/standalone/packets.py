"""Timed packets: rows of cycle, source node, destination node and flits, in order of cycle."""

import io
import os
import sys
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simulator.compression import decompressing
from simulator.errors import InputError

Packets = NDArray[np.int64]
CYCLE, SOURCE, DESTINATION, FLITS = range(4)

LAST_CYCLE = 10**18
MOST_FLITS = 4096
CHUNK_CHARACTERS = 2**18
LONGEST_LINE = 4096
FORM = "four whole numbers: cycle, source, destination, flits"


def packets_from(rows: ArrayLike, nodes: int) -> Packets:
    """Packets from an array, a data frame or a list of rows."""
    try:
        table = np.asarray(rows)
    except ValueError:
        raise InputError(f"each packet must be {FORM}") from None
    if table.size and (table.shape[1:] != (4,) or table.dtype.kind not in "iu"):
        raise InputError(f"each packet must be {FORM}")
    packets = np.array(table, np.int64, order="C").reshape(-1, 4)
    if fault := _first_fault(packets, nodes, 0):
        raise InputError(f"packet {fault[0]}: {fault[1]}")
    return packets


def read_packets(path: str | os.PathLike[str], nodes: int) -> Iterator[Packets]:
    """A text file's packets, a chunk at a time. It may be compressed, or `-` for standard input."""
    first_line, latest = 1, 0
    for lines in _chunks(os.fspath(path)):
        packets = _parse(lines)
        if packets is None:
            index = next(i for i, line in enumerate(lines) if _parse([line]) is None)
            found = lines[index].strip()[:60]
            raise InputError(f"{path}:{first_line + index}: expected {FORM}; found {found!r}")
        if fault := _first_fault(packets, nodes, latest):
            index = [i for i, line in enumerate(lines) if _has_packet(line)][fault[0]]
            raise InputError(f"{path}:{first_line + index}: {fault[1]}")
        first_line += len(lines) - 1
        if len(packets):
            latest = int(packets[-1, CYCLE])
            yield packets


def _chunks(path: str) -> Iterator[list[str]]:
    try:
        with (
            open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as raw,
            io.TextIOWrapper(decompressing(raw), "utf-8-sig", "replace") as file,
        ):
            while text := file.read(CHUNK_CHARACTERS):
                rest = file.readline(LONGEST_LINE)
                if len(rest) == LONGEST_LINE:
                    raise InputError(f"{path}: a line has {LONGEST_LINE} characters or more")
                yield (text + rest).replace(",", " ").replace(";", " ").split("\n")
    except InputError:
        raise
    except Exception as error:  # every decompressor has an error class of its own
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _has_packet(line: str) -> bool:
    return bool(line.partition("#")[0].strip())


def _parse(lines: list[str]) -> Packets | None:
    if not any(map(_has_packet, lines)):
        return np.empty((0, 4), np.int64)
    try:
        packets = np.loadtxt(lines, np.int64, ndmin=2)
    except ValueError:
        return None
    return packets if packets.shape[1] == 4 else None


def _first_fault(packets: Packets, nodes: int, latest: int) -> tuple[int, str] | None:
    """The first packet that is out of range or out of order, and why."""
    ranges = {
        "cycle": (0, LAST_CYCLE),
        "source": (0, nodes - 1),
        "destination": (0, nodes - 1),
        "flits": (1, MOST_FLITS),
    }
    faults = []
    for (name, (least, most)), column in zip(ranges.items(), packets.T, strict=True):
        for row in np.flatnonzero((column < least) | (column > most))[:1]:
            faults.append((int(row), f"{name} must be {least} to {most}, not {column[row]}"))
    cycles = packets[:, CYCLE]
    for row in np.flatnonzero(np.diff(cycles, prepend=latest) < 0)[:1]:
        faults.append((int(row), f"cycle {cycles[row]} follows a later one; sort by cycle"))
    return min(faults, key=lambda fault: fault[0], default=None)
