"""DPC-4's baseline, with Berti and Pythia, beside a `dpc_baseline` and `dpc_four_baseline` on PATH.

Those programs must be CMU-SAFARI/ChampSim at 6513c5c, built from the reference's files. They step
through every cycle and archsim does not, so each ratio comes with our error in IPC.
"""

import re
import shutil
from collections.abc import Iterator
from statistics import fmean, geometric_mean

from benchmarks.champsim import Reference
from benchmarks.speed.champsim import THREADS, _rate
from benchmarks.speed.harness import ARCHSIM, Bench, Row, run_once
from simulator import Machine, simulate
from traces import open_trace

PEER = "DPC-4's ChampSim, stepping every cycle on 1 thread"
GOAL = 50
ONE_CORE, FOUR_CORES = "dpc4_baseline", "dpc4_four_baseline"
WORK = {ONE_CORE: "DPC-4's baseline from HDF5", FOUR_CORES: "DPC-4's four-core baseline from HDF5"}


def _row(bench: Bench, reference: Reference, variant: str, traces: list[str]) -> Row:
    """A mix's rate counts only measured instructions, and its error is that of its worst core."""
    window = min(bench.champsim_window or reference.length, reference.length)
    warmup, measured = reference.warmup * window // reference.length, window * len(traces)
    paths = [reference.store(trace, bench.scratch) for trace in traces]
    machine = Machine.load(config := reference.config(variant))

    def ipcs(limit: int) -> list[float]:
        result = simulate(list(map(open_trace, paths)), machine, warmup=warmup, limit=limit)
        return [core["ipc"] for core in result.per_core]

    ours = _rate(measured, *bench.in_turn(lambda: ipcs(window), lambda: ipcs(1)))
    command = [ARCHSIM, "run", *paths, "--machine", config, "--warmup", warmup, "--limit", window]
    peak, peer, error = run_once(command, bench.scratch).peak_bytes, None, None
    if program := shutil.which(variant.replace("dpc4", "dpc")):
        command = [program, "--warmup-instructions", warmup, "--simulation-instructions"]
        whole, lead_in = (
            run_once([*command, limit, *map(reference.packed, traces)], bench.scratch)
            for limit in (window, 1)
        )
        report = whole.output.partition("Region of Interest Statistics")[2]
        theirs = dict(re.findall(r"CPU (\d+) cumulative IPC: (\S+)", report))
        if len(theirs) != len(traces):
            raise RuntimeError(f"{program} gave no report:\n{whole.output[-1000:]}")
        errors = [ipc / float(theirs[str(core)]) - 1 for core, ipc in enumerate(ipcs(window))]
        peer, error = _rate(measured, whole.seconds, lead_in.seconds), max(errors, key=abs)
    work = f"{WORK[variant]}: {'+'.join(traces)}"
    return Row(work, "instructions", ours, PEER, peer, None, THREADS, peak, ipc_error=error)


def _mean(variant: str, measured: list[Row]) -> Row:
    ours, peers = [r.ours for r in measured if r.ours], [r.peer for r in measured if r.peer]
    errors = [abs(r.ipc_error) for r in measured if r.ipc_error is not None]
    return Row(
        f"{WORK[variant]}: geometric mean, with the mean absolute error",
        "instructions",
        geometric_mean(ours) if ours else None,
        PEER,
        geometric_mean(peers) if peers else None,
        GOAL,
        THREADS,
        max((r.peak_bytes or 0 for r in measured), default=None),
        ipc_error=fmean(errors) if errors else None,
    )


def rows(bench: Bench) -> Iterator[Row]:
    for variant in WORK:
        measured = []
        if reference := bench.champsim:
            alone = [[trace] for trace in reference.traces]
            for traces in alone if variant == ONE_CORE else reference.mixes_of(variant):
                measured.append(_row(bench, reference, variant, traces))
                yield measured[-1]
        yield _mean(variant, measured)
