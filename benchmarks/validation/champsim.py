"""The `modern` preset against ChampSim, and how both answer a change to the machine."""

import json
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


class Change(NamedTuple):
    """ChampSim is built for one machine, so each has a program of its own on PATH."""

    program: str
    l3_size: str
    dram_cycles: int  # in each of tRP, tRCD and tCAS


BASE = Change("champsim", "2MiB", 20)
CHANGES = {
    "8 MiB L3": Change("champsim-large-llc", "8MiB", 20),
    "25 ns DRAM": Change("champsim-slow-memory", "2MiB", 40),
}
BURST_CYCLES = 4
LINES = 2**16  # of the kernels' table: 4 MiB, between the two sizes of L3
LIST_SUM = "numbers = list(range(120_000))\nwhile True: sum(numbers)"

HEADING = "## Out-of-order timing against ChampSim"
REAL_PROGRAMS = f"""{HEADING}

IPC on traces of twelve real programs, from ChampSim at commit 2ff2501 with its default \
configuration, and from the `modern` preset. Each is measured for 2 M instructions, after 1 M.

{{table}}
"""
TEXT = """
The preset also runs beside release 2022-01 of ChampSim, with its default configuration. Both \
scatter pages over physical memory, by different random choices. `champsim-user` is a Pin trace \
from zeal4u/ChampSim, run from cold. Its 170 kB fit in L2, so the other three traces have working \
sets of 4 to 5 MiB and are warmed first. Two are generated loops, of dependent and of independent \
loads. The last is recorded with lackey, so it has no branches or dependences. ChampSim's misses \
leave out its page walks.

{{counts}}

archsim's IPC is higher on `champsim-user` because only loads delay an instruction. ChampSim also \
follows chains of arithmetic, and models fetch, target prediction, TLBs and page faults. The gap \
is there even in the trace's last 790,000 instructions, which never miss.

The next table gives the change in IPC when L3 grows from 2 to 8 MiB, and when tRP, tRCD and tCAS \
double from 12.5 ns. The goal is to be within a quarter of ChampSim's change.

{{moves}}

ChampSim's DRAM has only those three timings, and a bank serves one request at a time. A DDR4 bank \
overlaps its requests and is also bound by tRAS, which does not double, so a run that is limited \
by bandwidth slows less. The last column gives archsim's banks ChampSim's rule. ChampSim also \
drops the requests that it has scheduled whenever it turns from reading to writing, which lowers \
its IPC on the write-backs of Python's `sum`, and so raises its gain from a larger L3. The pointer \
chase gains more in archsim because the preset has no TLBs, whose misses lengthen each L3 hit.
"""


class Case(NamedTuple):
    name: str
    path: Path
    warmup: int
    limit: int


def _kernel(chase: bool, length: int) -> Source:
    """A loop of `length` instructions, one of which loads a random line of the table."""
    lines = np.random.default_rng(1).permutation(LINES)
    again = lines if chase else np.random.default_rng(2).integers(0, LINES, LINES)
    kind = np.tile(
        [Kind.FETCH, Kind.LOAD, *[Kind.FETCH] * (length - 2), Kind.BRANCH_TAKEN], 2 * LINES
    )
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


def machine_for(change: Change, plain_banks: bool = False) -> Machine:
    """With `plain_banks`, a bank serves one request at a time and never refreshes."""
    cycles = change.dram_cycles
    dram: dict[str, Any] = dict.fromkeys(("CL", "CWL", "tRCD", "tRP"), cycles)
    if plain_banks:
        busy = cycles + BURST_CYCLES
        dram |= {"bank_groups": 8, "banks_per_group": 1, "refresh": False}
        dram |= {"tCCD_L": busy, "tRTP": busy, "tRAS": cycles + busy}
    settings = {"l3.size": change.l3_size, "memory.page_mapping": "first-touch", "dram": dram}
    return Machine.load("modern").set(settings)


def run_archsim(case: Case, machine: Machine) -> Report:
    stats = simulate(open_trace(case.path), machine, warmup=case.warmup, limit=case.limit).stats
    misses = {cache: int(stats[f"{cache}.misses"]) for cache in CACHES}
    return Report(int(stats["instructions"]), stats["ipc"], misses, 0.0)


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _counts(report: Report) -> list[str]:
    mpki = [f"{1000 * misses / report.instructions:.3f}" for misses in report.misses.values()]
    return [*mpki, f"{report.ipc:.3f}"]


def _move(reports: list[Report], change: int) -> float:
    return reports[change].ipc / reports[0].ipc - 1


def _beside(ours: float, theirs: float) -> str:
    missed = abs(ours - theirs) > abs(theirs) / 4 + 1e-9
    return f"{ours:+.1%}" + " (missed)" * missed


def _real_programs(folder: Path) -> str:
    answers = json.loads((folder / "answers.json").read_text(encoding="utf-8"))
    rows = [_row("Program", "ChampSim", "archsim", "Error"), "|---|--:|--:|--:|"]
    for name, theirs in answers["variants"]["default"]["traces"].items():
        case = Case(name, folder / f"{name}.champsimtrace.xz", answers["warmup"], answers["length"])
        ours, ipc = run_archsim(case, Machine.load("modern")).ipc, theirs["ipc"]
        rows.append(_row(name, f"{ipc:.3f}", f"{ours:.3f}", f"{ours / ipc - 1:+.0%}"))
    return REAL_PROGRAMS.format(table="\n".join(rows))


def section(shared: Path) -> str:
    return _real_programs(shared / "reference/champsim") + _sensitivity(shared)


def _sensitivity(shared: Path) -> str:
    changes = [BASE, *CHANGES.values()]
    if absent := [change.program for change in changes if not shutil.which(change.program)]:
        return f"\nNot measured: {', '.join(absent)} must be on PATH.\n"
    counts = [_row("Trace", "Simulator", *(f"{c.upper()} MPKI" for c in CACHES), "IPC")]
    counts += ["|---|---|" + "--:|" * 5]
    moves = [
        _row("Trace", "Change", "ChampSim", "archsim", "With plain banks"),
        "|---|---|--:|--:|--:|",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases(shared, Path(scratch)):
            theirs = [run_champsim(c.program, *case[1:], Path(scratch)) for c in changes]
            ours, plain = (
                [run_archsim(case, machine_for(change, plain_banks)) for change in changes]
                for plain_banks in (False, True)
            )
            counts += [_row(case.name, "ChampSim", *_counts(theirs[0]))]
            counts += [_row("", "archsim", *_counts(ours[0]))]
            for number, name in enumerate(CHANGES, 1):
                move = _move(theirs, number)
                cells = [_beside(_move(each, number), move) for each in (ours, plain)]
                moves += [_row(case.name, name, f"{move:+.1%}", *cells)]
    return TEXT.format(counts="\n".join(counts), moves="\n".join(moves))
