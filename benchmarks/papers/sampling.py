"""Sampled simulation against full runs: error, error bars and wall time.

python -m benchmarks.papers.sampling [--full] [TRACE...]
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from simulator import simulate, sweep
from simulator.cli.sampled import Sampled
from simulator.plugins import Source, look_up
from traces import open_trace, sample_trace, write_hdf5
from workloads.feature_search import Sampling, choose_slices, sample

KERNELS = ("fft", "dijkstra", "quicksort")
MACHINES = ("flat4", "modern-v1")
METHODS = ("isodata", "selected", "k-means", "random")
FIGURES = ("cpi", "l2.mpki", "joules")

Value = TypeVar("Value")


def _timed(work: Callable[..., Value], *arguments: Any) -> tuple[Value, dict[str, float]]:
    wall, cpu = time.perf_counter(), time.process_time()
    value = work(*arguments)
    return value, {"wall": time.perf_counter() - wall, "CPU": time.process_time() - cpu}


def evaluate(
    program: Source, seeds: int, scratch: Path
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """A row for each estimate, and rows of times for each machine."""
    saved = scratch / "slices.h5"
    excerpt = choose_slices(program)
    _, saving = _timed(write_hdf5, excerpt, saved)
    truth, times = {}, []
    for machine in MACHINES:
        full, seconds = _timed(simulate, program, machine)
        truth[machine] = full.stats | {"cpi": 1 / full.stats["ipc"]}
        first, reuse = (_timed(sample, each, machine)[1] for each in (program, open_trace(saved)))
        uses = {"full, s": seconds, "first use, s": first, "saving, s": saving, "reuse, s": reuse}
        for clock in seconds:
            times.append(
                {"program": program.name, "machine": machine, "clock": clock}
                | {"M instructions": full.stats["instructions"] / 1e6, "CPI": truth[machine]["cpi"]}
                | {use: took[clock] for use, took in uses.items()}
            )
    estimates = []
    grid = sweep(program, MACHINES, {"sample.method": METHODS}, seeds=seeds, function=Sampled())
    for stats in grid.to_dict("records"):
        true = truth[stats["machine"]]
        row = {"method": stats["sample.method"], "program": program.name}
        row |= {"machine": stats["machine"], "seed": stats["seed"]}
        row["timed, %"] = 100 * stats["sample.timed_share"]
        for name in (name for name in FIGURES if true.get(name)):
            error, margin = abs(stats[name] - true[name]), stats[f"sample.margin.{name}"]
            row[f"{name} error, %"] = 100 * error / true[name]
            row[f"{name} bar, %"] = 100 * margin / true[name]
            row[f"{name} covered, %"] = 100 * (error <= margin)
        estimates.append(row)
    return estimates, times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", help="recorded programs to add to the kernels")
    parser.add_argument("--full", action="store_true", help="kernels of over 100 M instructions")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("out/sampling"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    for method in METHODS:  # compile and import, so that no time below includes either
        sample(sample_trace(), sampling=Sampling().set({"method": method}))
    estimates, times = [], []
    with tempfile.TemporaryDirectory() as folder:
        programs = [open_trace(path) for path in options.traces]
        for name in KERNELS:
            kernel = look_up("workload", name)(size="large" if options.full else "small")
            write_hdf5(kernel, Path(folder, f"{name}.h5"))
            programs.append(open_trace(Path(folder, f"{name}.h5")))
        for program in programs:
            more_estimates, more_times = evaluate(program, options.seeds, Path(folder))
            estimates += more_estimates
            times += more_times
            print(f"finished {program.name}", file=sys.stderr)

    table, wall = pd.DataFrame(estimates), pd.DataFrame(times)
    wall["reuse / full"] = wall["reuse, s"] / wall["full, s"]
    table.to_csv(options.out / "estimates.csv", index=False)
    wall.to_csv(options.out / "times.csv", index=False)
    by_method = table.drop(columns="seed").groupby("method").mean(numeric_only=True).T
    by_program = table.pivot_table("cpi error, %", ["program", "machine"], "method")
    for title, shown in [("Means", by_method), ("CPI error, %", by_program), ("Time", wall)]:
        print(f"\n{title}\n{shown.round(2).to_string()}")


if __name__ == "__main__":
    main()
