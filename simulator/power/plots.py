"""Figures of governed runs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from simulator.errors import InputError
from simulator.files import atomic_output
from simulator.results.plots import bars
from simulator.results.plots.style import Plot, colour, finish, start, text
from simulator.results.result import Result
from simulator.results.runs import Outcome, Runs


def gaps(outcomes: Iterable[Any]) -> Figure:
    """Each governor's gap from the clairvoyant, by program and on average: Rusu et al.'s Fig. 2."""
    label = "% above local-clairvoyant"
    table = pd.DataFrame(outcomes).query("governor != 'local-clairvoyant'")
    table = table[["source", "governor"]].assign(**{label: 100 * table["gap"]})
    if table["source"].nunique() > 1:
        mean = table.groupby("governor", sort=False)[label].mean().reset_index()
        table = pd.concat([table, mean.assign(source="mean")], ignore_index=True)
    return bars(table, label, hue="governor")


def timeline(results: Mapping[str, Result]) -> Figure:
    """CPI, L2PI and each domain's frequency through one program, under each governor."""
    runs = {name: each.details["dvs"] for name, each in results.items() if "dvs" in each.details}
    if not runs:
        raise InputError("no run was long enough for its governor to decide anything")
    first = next(iter(runs.values()))
    panels = {"cpi": "CPI", "l2pi": "L2PI"}
    panels |= {key: f"{key.rpartition('.')[0]}, MHz" for key in first if key.endswith(".frequency")}
    figure = Plot((9, 1.6 * len(panels)), layout="constrained")
    axes = figure.subplots(len(panels), sharex=True)
    for ax, (key, label) in zip(axes, panels.items(), strict=True):
        start(ax, "millions of instructions" if ax is axes[-1] else "", label)
        unit, legend = 1e6 if key.endswith(".frequency") else 1, []
        for index, (name, run) in enumerate(runs.items()):
            edges = [0, *(count / 1e6 for count in run["instructions"])]
            values = [value / unit for value in run[key]]
            width = 1 + 0.7 * (len(runs) - 1 - index)  # so that lines that coincide all show
            line = ax.stairs(values, edges, baseline=None, color=colour(index), linewidth=width)
            legend.append((line, name))
        ax.set_ylim(0, 1.08 * ax.dataLim.ymax or 1)
        finish(ax, legend if ax is axes[0] else ())
    axes[0].set_title(text(" + ".join(next(iter(results.values())).run["sources"])), loc="left")
    return figure


def save_comparison(
    folder: Path, outcomes: Sequence[Any], runs: Sequence[Mapping[str, Result]], seed: int
) -> None:
    """results.csv, gaps.png, and timeline-N.png for the Nth program."""
    rows = []
    for outcome in outcomes:
        stats = outcome._asdict()
        labels = {key: stats.pop(key) for key in ("source", "governor")} | {"seed": seed}
        rows.append(Outcome(labels, Result({}, stats)))
    Runs(rows).to_csv(folder / "results.csv")
    figures = {"gaps.png": gaps(outcomes)}
    for number, results in enumerate(runs, 1):
        if any("dvs" in result.details for result in results.values()):
            figures[f"timeline-{number}.png"] = timeline(results)
    for name, figure in figures.items():
        with atomic_output(folder / name) as partial:
            figure.savefig(partial, format="png", dpi=150)
