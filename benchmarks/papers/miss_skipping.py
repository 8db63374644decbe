"""The miss-skipping study: `python -m benchmarks.papers.miss_skipping [--full]`."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from benchmarks.papers.skipping_estimate import estimate
from simulator import InputError, Machine, Runs, Sweep, format_table
from simulator.results import compare, plots
from simulator.threads import tune_skipping
from workloads.scalparc import ScalParC

RATIOS = [0.01, 0.02, 0.03, 0.04, 0.05]
SCENARIOS = ["random", "l1-hit", "dasm"]
MESH_POLICIES = ["random", "dasm", "row-buffer", "far-bank", "far-controller", "costliest"]
NONE = {"case": "none"}
UNSKIPPED: dict[str, dict[str, Any]] = {"none": {"skip.policy": "none"}}
SAVINGS = ["cost saved", "time saved"]
WHOLE, SINGLE = ({"skip.policy": "dasm", "skip.policy.whole_line": w} for w in (True, False))
SAME_TREE = {"workload.substitute": "exact"}

# The quick scale has a fiftieth of the points, and caches small enough that they still miss.
QUICK_DIVISOR = 50
QUICK_CACHES = {
    "flat4": {"l1d.size": "4KiB", "l2.size": "32KiB"},
    "mesh32": {"l1d.size": "4KiB", "l2.size": "256KiB"},
}

Tables = Iterator[tuple[str, pd.DataFrame]]


@dataclasses.dataclass
class Study:
    full: bool
    out: Path
    jobs: int | None
    presets: list[str]  # for the parts that compare machines

    def workloads(self, *sizes: str) -> dict[str, ScalParC]:
        whole = {size: ScalParC().set({"points": size}) for size in sizes}
        divisor = 1 if self.full else QUICK_DIVISOR
        return {size: ScalParC(points=each.points // divisor) for size, each in whole.items()}

    def machines(self, *names: str) -> dict[str, Machine]:
        return {n: Machine.load(n).set({} if self.full else QUICK_CACHES[n]) for n in names}

    def run(self, name: str, grid: Sweep) -> tuple[Runs, pd.DataFrame]:
        """The runs, and their table with what each saves over the same run without skipping."""
        runs = grid.run(self.out / name, jobs=self.jobs, report=False)
        table = runs.table()
        for error in table["error"].dropna() if "error" in table else ():
            raise InputError(error)
        work = compare.relative(table, "skip.marked", NONE)
        added = {"work added": work - 1, "accuracy": table["workload.accuracy"]}
        for figure, statistic in (("cost", "load_latency_cycles"), ("time", "seconds")):
            added[f"{figure} saved"] = 1 - compare.relative(table, statistic, NONE)
        added["policy"] = table["case"].str.split().str[0]
        added["scenario"] = table["case"].str.replace(r" [\d.]+", "", regex=True)
        added["ratio"] = pd.to_numeric(table["case"].str.split().str[1], errors="coerce").fillna(0)
        return runs, pd.concat([table, pd.DataFrame(added)], axis=1)

    def save(self, name: str, figure: Any) -> None:
        figure.savefig(self.out / f"{name}.png", dpi=150)


def cases(policies: list[str], ratios: list[float]) -> dict[str, dict[str, Any]]:
    chosen = {f"{p} {r}": {"skip.policy": p, "skip.ratio": r} for p in policies for r in ratios}
    return UNSKIPPED | chosen


def same_tree(chosen: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """The cases with skipped loads given their true values, which leaves only the timing."""
    changed = {f"{k} same-tree": v | SAME_TREE for k, v in chosen.items() if k not in UNSKIPPED}
    return UNSKIPPED | changed


def _savings(study: Study, name: str, sizes: list[str], chosen: dict[str, Any]) -> Tables:
    """Figures 1, 6 to 8, 10 and 11: the paper's estimate on our hit rates, and the closed loop."""
    machines = study.machines(*study.presets)
    runs, table = study.run(name, Sweep(study.workloads(*sizes), machines, {"case": chosen}))
    baselines = table[table["case"] == "none"]
    for index, row in baselines.iterrows():
        same = (table["source"] == row["source"]) & (table["machine"] == row["machine"])
        for other, run in table[same].iterrows():
            guess = estimate(row, machines[row["machine"]], run["policy"], run["ratio"])
            table.loc[other, ["cost estimated", "time estimated"]] = guess
        if row["source"] == "small" and (result := runs.outcomes[index].result):
            study.save(f"{name}-latency-{row['machine']}", plots.latency_histogram(result))
    rates = baselines[["machine", "source"]].assign(
        l1=1 - baselines["l1d.miss_rate"],
        l2=1 - baselines["l2.miss_rate"],
        marked=baselines["skip.marked"] / (baselines["loads"] + baselines["stores"]),
        waiting=baselines["cycles.memory"] / baselines["core_cycles"],
        synchronising=baselines["cycles.sync"] / baselines["core_cycles"],
    )
    long = rates.melt(["machine", "source"], ["l1", "l2"], "cache", "hit rate")
    study.save(f"{name}-hit-rates", plots.bars(long, "hit rate"))
    yield f"{name}: hit rates, marked share of accesses, and shares of time", rates

    shown = ["cost estimated", "time estimated", *SAVINGS]
    skipping = table[table["case"] != "none"]
    for machine, rows in skipping.groupby("machine"):
        for figure in shown:
            drawn = rows[["source", "scenario", "ratio", "seed", figure]]
            picture = plots.bars(drawn, figure, "ratio", ["scenario", "source"])
            study.save(f"{name}-{machine}-{figure.replace(' ', '-')}", picture)
    yield name, table[["machine", "source", "case", "skip.reached", *shown, "accuracy"]]


def headline(study: Study) -> Tables:
    dasm = cases(["dasm"], [0.03])
    yield from _savings(study, "headline", ["small"], dasm | same_tree(dasm))


def scenarios(study: Study) -> Tables:
    sizes = ["small", "medium", "large"]
    chosen = same_tree(cases(SCENARIOS, RATIOS)) | cases(["dasm"], RATIOS)
    yield from _savings(study, "scenarios", sizes, chosen)


def accuracy(study: Study) -> Tables:
    """Figures 3 and 12 to 15: over 20 seeds, level by level, and for each substitution."""
    sizes = ["small", "medium", "large"] if study.full else ["small"]
    vary = {"workload.substitute": ["last-point", "random"], "case": cases(["dasm"], RATIOS)}
    grid = Sweep(study.workloads(*sizes), study.machines("flat4"), vary, seeds=20)
    runs, table = study.run("accuracy", grid)
    keys = ["source", "workload.substitute", "ratio"]
    for figure in ("accuracy", "workload.substitute_accuracy"):
        picture = plots.curves(table[[*keys, "seed", figure]], figure, "ratio")
        study.save(figure.removeprefix("workload.").replace("_", "-"), picture)
    table["curve"] = [o.result and o.result.workload["accuracy_by_level"] for o in runs.outcomes]
    for size, rows in table[table["workload.substitute"] == "last-point"].groupby("source"):
        by_level = [dict(enumerate(curve)) for curve in rows["curve"]]
        levels = pd.DataFrame(by_level, rows.set_index(["case", "seed"]).index)
        long = levels.ffill(axis=1).rename_axis(columns="level").stack().rename("accuracy")
        long = long.reset_index()[["case", "level", "seed", "accuracy"]]
        study.save(f"accuracy-by-level-{size}", plots.curves(long, "accuracy", "level"))
    groups = table.groupby(keys)
    summary = groups["accuracy"].agg(["min", "mean", "max"])
    yield "accuracy", summary.join(groups["workload.substitute_accuracy"].mean()).reset_index()


def _timing(study: Study, name: str, machines: list[str], chosen: dict[str, Any]) -> Tables:
    grid = Sweep(study.workloads("medium"), study.machines(*machines), {"case": same_tree(chosen)})
    yield name, study.run(name, grid)[1][["machine", "case", "skip.reached", *SAVINGS]]


def _over_data_sets(study: Study, name: str, chosen: dict[str, Any]) -> Tables:
    """Trees differ by more than skipping saves, so each choice is tried on several data sets."""
    vary = {"workload.data_seed": list(range(6)), "case": chosen}
    grid = Sweep(study.workloads("small"), study.machines("flat4"), vary)
    groups = study.run(name, grid)[1].groupby("case", sort=False)
    means = groups[["skip.reached", *SAVINGS, "work added", "accuracy"]].mean()
    errors = groups[["time saved", "accuracy"]].sem().add_suffix(" error")
    yield name, means.join(errors).reset_index()


def readings(study: Study) -> Tables:
    """What the paper leaves open."""
    chosen = UNSKIPPED | {
        "whole line": WHOLE,
        "single": SINGLE,
        "whole line, no fetch": WHOLE | {"skip.fetch": False},
        "single, no fetch": SINGLE | {"skip.fetch": False},
        "whole line, per miss": WHOLE | {"skip.share_of": "candidates"},
    }
    yield from _timing(study, "readings-timing", study.presets, chosen)
    yield from _over_data_sets(study, "readings", chosen)


def lines(study: Study) -> Tables:
    """Single against whole-line skipping, on the first two levels, which all trees share."""
    shallow = {"workload.max_depth": 2}
    chosen = same_tree({"single": SINGLE, "whole line": WHOLE})
    machines = study.machines(*study.presets)
    grid = Sweep(study.workloads("small"), machines, {"case": chosen}, set=shallow)
    yield "lines", study.run("lines", grid)[1][["machine", "case", "skip.reached", *SAVINGS]]


def margins(study: Study) -> Tables:
    chosen = {
        f"margin={margin}": {"skip.policy": "dasm", "workload.margin": margin}
        | {"workload.max_depth": 50}  # without a margin, the tree hardly stops growing
        for margin in (0, 1, 4, 8)
    }
    as_many = cases(["dasm"], [0.45])  # about 3% of all accesses, as the estimate takes
    yield from _over_data_sets(study, "margins", as_many | chosen)


def distances(study: Study) -> Tables:
    yield from _timing(study, "distances", ["mesh32"], cases(MESH_POLICIES, [0.03]))


def front(study: Study) -> Tables:
    workload, machine = study.workloads("small")["small"], study.machines("flat4")["flat4"]
    options: dict[str, Any] = {"seeds": 3, "jobs": study.jobs, "out": study.out / "front"}
    tuning = tune_skipping(workload, machine, 0.01, ["random", "dasm", "costliest"], **options)
    study.save("front", tuning.plot())
    yield "front", tuning.table
    yield "best within a loss of 0.01", pd.DataFrame([tuning.best])


PARTS: list[Callable[[Study], Tables]] = [
    scenarios,
    accuracy,
    readings,
    lines,
    margins,
    distances,
    front,
]


def main(
    full: Annotated[bool, typer.Option("--full", help="The paper's sizes and caches.")] = False,
    only: Annotated[list[str] | None, typer.Option(help="One part; repeatable.")] = None,
    machine: Annotated[str | None, typer.Option(help="Where both would run, just this.")] = None,
    out: Annotated[Path, typer.Option(help="For tables, figures and runs.")] = Path(
        "out/miss-skipping"
    ),
    jobs: Annotated[int | None, typer.Option(min=1, help="Processes; one for each core.")] = None,
) -> None:
    """Reproduce Kislal, Kandemir and Kotra's figures in a closed loop."""
    known = {part.__name__: part for part in [headline, *PARTS]}
    for name in set(only or ()) - known.keys():
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(known)}")
    presets = [name for name in QUICK_CACHES if machine in (None, name)]
    if not presets:
        raise typer.BadParameter(f"{machine!r} is not one of {', '.join(QUICK_CACHES)}")
    study = Study(full, out / ("full" if full else "quick"), jobs, presets)
    study.out.mkdir(parents=True, exist_ok=True)
    for part in [known[name] for name in only] if only else PARTS:
        for number, (title, table) in enumerate(part(study)):
            table.to_csv(study.out / f"{part.__name__}-{number + 1}.csv", index=False)
            rows = table.round(4).astype(object).where(table.notna(), None).to_numpy().tolist()
            print(f"{title}\n{format_table(list(table), rows)}\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
