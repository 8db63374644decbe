"""ChampSim's default machine on the reference traces, beside a `champsim` on PATH.

That program must be commit 2ff2501, built from the reference's configs/default.json. It steps
through every cycle and archsim does not, so each ratio comes with our error in IPC.
"""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.champsim import Reference
from benchmarks.speed.harness import ARCHSIM, Bench, Row, run_once
from simulator import Machine, simulate
from traces import open_trace

PEER = "ChampSim, stepping every cycle on 1 thread"
GOALS = {"HDF5": (100, 50), ".xz": (30, None)}  # for the geometric mean and the least ratio
THREADS = 2  # one reads ahead of the one that simulates


def _rate(window: int, whole: float, lead_in: float) -> float:
    """`lead_in` is a run that stops after warm-up, so that start-up and warm-up cancel."""
    if whole <= lead_in:
        raise RuntimeError(f"{window} instructions are too few to time on this host")
    return window / (whole - lead_in)


def _champsim(program: str, trace: Path, warmup: int, window: int, scratch: Path) -> list[float]:
    """Its rate and IPC. It is too slow to repeat."""
    command = [program, "--warmup-instructions", warmup, "--simulation-instructions"]
    whole, lead_in = (run_once([*command, limit, trace], scratch) for limit in (window, 1))
    report = whole.output.partition("Region of Interest Statistics")[2]
    if not (ipc := re.search(r"cumulative IPC: (\S+)", report)):
        raise RuntimeError(f"{program} gave no report:\n{whole.output[-1000:]}")
    return [_rate(window, whole.seconds, lead_in.seconds), float(ipc[1])]


def _archsim(bench: Bench, config: Path, trace: Path, warmup: int, window: int) -> list[float]:
    """Its rate and IPC."""
    machine = Machine.load(config)

    def ipc(limit: int) -> float:
        return simulate(open_trace(trace), machine, warmup=warmup, limit=limit).stats["ipc"]

    return [_rate(window, *bench.in_turn(lambda: ipc(window), lambda: ipc(1))), ipc(window)]


def _trace_rows(bench: Bench, reference: Reference, trace: str) -> Iterator[Row]:
    """One for each of GOALS."""
    window = min(bench.champsim_window or reference.length, reference.length)
    warmup = reference.warmup * window // reference.length
    packed, config = reference.packed(trace), reference.config()
    peer, their_ipc = None, reference.answer(trace)["ipc"] if window == reference.length else None
    if program := shutil.which("champsim"):
        peer, their_ipc = _champsim(program, packed, warmup, window, bench.scratch)
    for origin, path in zip(GOALS, (reference.store(trace, bench.scratch), packed), strict=True):
        ours, ipc = _archsim(bench, config, path, warmup, window)
        command = [ARCHSIM, "run", path, "--machine", config, "--warmup", warmup, "--limit", window]
        peak = run_once(command, bench.scratch).peak_bytes
        error = ipc / their_ipc - 1 if their_ipc else None
        work = f"ChampSim's default machine from {origin}: {trace}"
        yield Row(work, "instructions", ours, PEER, peer, None, THREADS, peak, ipc_error=error)


def _summary(origin: str, measured: list[Row]) -> Iterator[Row]:
    mean_goal, least_goal = GOALS[origin]
    ours, peers = [r.ours for r in measured if r.ours], [r.peer for r in measured if r.peer]
    errors = [abs(r.ipc_error) for r in measured if r.ipc_error is not None]
    yield Row(
        f"ChampSim's default machine from {origin}: geometric mean, with the mean absolute error",
        "instructions",
        geometric_mean(ours) if ours else None,
        PEER,
        geometric_mean(peers) if peers else None,
        mean_goal,
        THREADS,
        max((r.peak_bytes or 0 for r in measured), default=None),
        ipc_error=fmean(errors) if errors else None,
    )
    if peers:
        least = min(measured, key=lambda r: (r.ours or 0) / (r.peer or 1))
        yield least._replace(work=f"{least.work}, the least ratio", goal=least_goal)


def rows(bench: Bench) -> Iterator[Row]:
    measured: dict[str, list[Row]] = {origin: [] for origin in GOALS}
    if reference := bench.champsim:
        for trace in reference.traces:
            for origin, row in zip(GOALS, _trace_rows(bench, reference, trace), strict=True):
                measured[origin].append(row)
                yield row
    for origin in GOALS:
        yield from _summary(origin, measured[origin])
