"""Timed out-of-order replay with three cache levels and DRAM, beside ChampSim.

ChampSim models a pipeline in more detail than archsim does.
"""

import contextlib
import functools
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.champsim import READ_AHEAD, run_champsim
from benchmarks.speed.harness import ARCHSIM, Bench, Row, run_once
from simulator import Machine, simulate
from simulator.plugins import Kind, Source
from traces import Region, from_arrays, open_trace, write_trace

FAST_FORWARD, INSTRUCTIONS = 2_000_000, 4_000_000


def _with_branches_and_dependences(lackey: Path) -> Source:
    """Lackey records neither, and both cost time to simulate.

    An instruction that is seen both to jump and to fall through is a conditional branch. The
    dependences are made up: branches, stores and the loads of one PC in four need the latest load.
    """
    blocks = list(Region(open_trace(lackey), FAST_FORWARD, INSTRUCTIONS + READ_AHEAD).blocks())
    kind, address, size = (
        np.concatenate([getattr(block, name) for block in blocks])
        for name in ("kind", "address", "size")
    )
    fetches = np.flatnonzero(kind == Kind.FETCH)
    pc = address[fetches]
    jumps = pc + size[fetches] != np.roll(pc, -1)
    branches = np.isin(pc, np.intersect1d(pc[jumps], pc[~jumps]))
    own_pc = np.repeat(pc, np.diff(fetches, append=len(kind)))
    kind[fetches[branches]] = np.where(jumps[branches], Kind.BRANCH_TAKEN, Kind.BRANCH_NOT_TAKEN)
    depends = np.where(kind == Kind.LOAD, own_pc % 4 == 0, kind != Kind.FETCH)
    return from_arrays(address, kind, dependence=depends)


def _replay(path: Path) -> None:
    simulate(open_trace(path), Machine.load("modern"), limit=INSTRUCTIONS)


def rows(bench: Bench) -> Iterator[Row]:
    for lackey in bench.traces:
        packed = bench.scratch / f"{lackey.stem}.champsimtrace.xz"
        stored = packed.with_suffix(".h5")
        if not stored.exists():
            write_trace(_with_branches_and_dependences(lackey), packed)
            write_trace(open_trace(packed), stored)
        peer = None
        if program := shutil.which("champsim"):
            with contextlib.suppress(RuntimeError):  # on some traces it stops with no report
                start_up = run_champsim(program, packed, 0, 1, bench.scratch).seconds
                report = run_champsim(program, packed, 0, INSTRUCTIONS, bench.scratch)
                peer = INSTRUCTIONS / (report.seconds - start_up)
        for path, origin, goal in ((stored, "HDF5", 50), (packed, ".xz", 5)):
            ours = INSTRUCTIONS / bench.seconds(functools.partial(_replay, path))
            peak = run_once([ARCHSIM, "run", path, "--machine", "modern"], bench.scratch).peak_bytes
            work = f"Timed, out-of-order, three levels, DRAM; {lackey.stem} from {origin}"
            name = "ChampSim (a more detailed pipeline)"
            yield Row(work, "instructions", ours, name, peer, goal, threads=2, peak_bytes=peak)
