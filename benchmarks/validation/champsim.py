"""The `modern` preset against ChampSim, and how both answer a change to the machine."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.champsim import CACHES, READ_AHEAD, Report, run_champsim
from simulator import Machine, simulate
from simulator.plugins import Kind, Source
from traces import from_arrays, open_trace, record, write_trace


def _dram_timings(cycles: int) -> dict[str, int]:
    return {f"dram.{name}": cycles for name in ("CL", "CWL", "tRCD", "tRP")}


# ChampSim is built for one machine, so each has a program of its own on PATH.
BASE = "champsim"
CHANGES: dict[str, tuple[str, dict[str, Any]]] = {
    "champsim-large-llc": ("8 MiB L3", {"l3.size": "8MiB"}),
    "champsim-slow-memory": ("25 ns timings", _dram_timings(40)),
}
MATCHED = _dram_timings(20) | {"memory.page_mapping": "first-touch"}
LINES = 2**16  # of the kernels' table: 4 MiB, between the two sizes of L3
LIST_SUM = "numbers = list(range(120_000))\nwhile True: sum(numbers)"


class Case(NamedTuple):
    name: str
    path: Path
    warmup: int
    limit: int


def _kernel(chase: bool, length: int) -> Source:
    """A loop of `length` instructions, one of which loads a random line of the table."""
    lines = np.random.default_rng(1).permutation(LINES)
    again = lines if chase else np.random.default_rng(2).integers(0, LINES, LINES)
    kind = np.tile([Kind.FETCH, Kind.LOAD, *[Kind.FETCH] * (length - 2), Kind.BRANCH_TAKEN], 2 * LINES)
    address = np.tile([0x400000, 0, *range(0x400004, 0x400000 + 4 * length, 4)], 2 * LINES)
    address[kind == Kind.LOAD] = 2**28 + 64 * np.append(lines, again)
    return from_arrays(address, kind, dependence=(kind == Kind.LOAD) & chase)


def cases(shared: Path, folder: Path) -> Iterator[Case]:
    yield Case("champsim-user", shared / "public/champsim-user.trace.xz", 0, 10**6 - READ_AHEAD)
    for name, chase, length in (("pointer chase", True, 8), ("gather", False, 40)):
        write_trace(_kernel(chase, length), path := folder / f"{chase}.champsim.gz")
        yield Case(name, path, LINES * length, LINES * length // 2)
    if shutil.which("valgrind"):
        stored, path = folder / "sum.h5", folder / "sum.champsim.gz"
        record(stored, [sys.executable, "-IS", "-c", LIST_SUM], 50_000_000, 10_000_000 + READ_AHEAD)
        write_trace(open_trace(stored), path)
        yield Case("Python `sum`", path, 6_000_000, 4_000_000)


def run_archsim(case: Case, changes: dict[str, Any]) -> Report:
    machine = Machine.load("modern").set(MATCHED | changes)
    stats = simulate(open_trace(case.path), machine, warmup=case.warmup, limit=case.limit).stats
    misses = {cache: int(stats[f"{cache}.misses"]) for cache in CACHES}
    return Report(int(stats["instructions"]), stats["ipc"], misses, 0.0)
