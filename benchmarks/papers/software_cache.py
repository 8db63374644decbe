"""The experiments of Lowell's "Software Cache in Global Heuristic Searches".

python -m benchmarks.papers.software_cache [--full]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.papers.cache_experiments import (
    EXPERIMENTS,
    NO_CACHE,
    POLICIES,
    SYNTHETIC,
    K,
    Rows,
    Study,
    thesis_cache,
)
from simulator.plugins import look_up
from simulator.results import plots
from workloads.feature_search import (
    FEATURES,
    Fitness,
    Genetic,
    Isodata,
    genetic_search,
    slice_source,
    synthetic_table,
)
from workloads.feature_search.clustering.interface import PRESETS

KERNELS = {"FFT": "fft", "BMS": "basic-math", "DJK": "dijkstra", "QS": "quicksort"}


def datasets(rows: int) -> dict[str, Fitness]:
    """Slices from all through each kernel's run, and the two synthetic tables."""
    tables = {}
    for name, kernel in KERNELS.items():
        features = slice_source(look_up("workload", kernel)(size="small"), 2000).features
        tables[name] = features[np.linspace(0, len(features) - 2, rows).astype(int)]
    for name in ("FFT", "BMS"):  # the thesis has 23 features for these
        tables[name] = np.delete(
            tables[name], [FEATURES.index("code_a"), FEATURES.index("code_b")], 1
        )
    tables |= {f"S{clusters}": synthetic_table(clusters, rows) for clusters in (8, 11)}
    return {name: Fitness(table, Isodata(**PRESETS["thesis"])) for name, table in tables.items()}


def plot_generations(study: Study, path: Path) -> None:
    """Best quality and new chromosomes in each generation, as in figures 37, 52 and 61."""
    figure = Figure(figsize=(11, 7), layout="constrained")
    caches = {"no cache": NO_CACHE, "unbounded": {"form": "unbounded"}}
    caches |= {f"8-way {policy}": thesis_cache(512 * K, 8, policy) for policy in POLICIES}
    for (best, new), (data, unique) in zip(
        figure.subplots(2, 2), [("DJK", 100_000), ("S8", 50_000)], strict=True
    ):
        rows = []
        for label, cache in caches.items():
            history = study.runs(data, cache, unique=unique)[0].history
            made = np.diff(history["unique"], prepend=np.nan)
            figures = {"best quality": history["best"], "new chromosomes": made}
            rows.append(pd.DataFrame({"cache": label, "generation": range(len(made)), **figures}))
        table = pd.concat(rows, ignore_index=True).dropna()
        plots.curves(
            table.query("generation <= 100"), "best quality", "generation", "cache", ax=best
        )
        plots.curves(
            table.query("generation <= 1000"), "new chromosomes", "generation", "cache", ax=new
        )
        best.set_ylabel(f"{data}: best quality")
    figure.savefig(path)


def time_saved(study: Study) -> Rows:
    """Real CPU time, with every counted fitness call made."""
    for label, cache in {"none": NO_CACHE, "default": {}}.items():
        rules = Genetic(unique=16_000 if study.shrink == 1 else 6000).set({"cache": cache})
        started = time.process_time()
        stats = genetic_search(study.fitness["S8"], rules).stats
        seconds = time.process_time() - started
        yield {
            "cache": label,
            "unique": stats["unique"],
            "calls": stats["calls"],
            "CPU, s": seconds,
        }


def main() -> None:
    experiments = {experiment.__name__: experiment for experiment in [*EXPERIMENTS, time_saved]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="the thesis's scale, not a 16th")
    parser.add_argument("--seeds", type=int, help="1, or the thesis's 4 with --full")
    parser.add_argument("--subsets", type=int, help="for a histogram: 2000, or all with --full")
    parser.add_argument(
        "--programs",
        nargs="+",
        choices=[*KERNELS, *SYNTHETIC],
        help="to try many caches on: DJK, or all with --full",
    )
    parser.add_argument("--only", nargs="+", choices=experiments, default=list(experiments))
    parser.add_argument("--out", type=Path, default=Path("out/software-cache"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    study = Study(
        datasets(1000 if options.full else 250),
        shrink=1 if options.full else 16,
        seeds=options.seeds or (4 if options.full else 1),
        subsets=options.subsets or (None if options.full else 2000),
        programs=options.programs or (list(KERNELS) if options.full else ["DJK"]),
    )

    for name in options.only:
        experiment = experiments[name]
        table = pd.DataFrame(experiment(study))
        if "qualities" in table:
            subsets = table[["data", "qualities"]].explode("qualities")
            plots.histograms(subsets, "qualities", "data").savefig(options.out / f"{name}.png")
            del table["qualities"]
        table.to_csv(options.out / f"{name}.csv", index=False)
        print(
            f"\n{name}: {experiment.__doc__}\n{table.round(2).to_string(index=False)}", flush=True
        )
    if options.only == list(experiments):
        plot_generations(study, options.out / "generations.png")


if __name__ == "__main__":
    main()
