"""Figures from a sweep's table. Seeds are averaged, and shown as 95% confidence intervals.

Each colour is one combination of the `hue` columns: by default, all other keys that vary.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simulator.errors import InputError
from simulator.results import compare
from simulator.results.compare import Names
from simulator.results.plots.style import (
    INK,
    MARKERS,
    SIZE,
    colour,
    finish,
    name_ticks,
    number,
    start,
)

Baseline = Mapping[str, Any] | None
MOST_VALUE_LABELS = 12


def bars(
    table: pd.DataFrame,
    y: str,
    x: str = "source",
    hue: Names | None = None,
    baseline: Baseline = None,
    ax: Axes | None = None,
) -> Figure:
    """A group of bars for each `x`. With a baseline they are ratios, and `y` may be "speedup".

    Ratios for several sources end with their geometric mean.
    """
    table, hues, label = _prepare(table, y, x, hue, baseline)
    places = list(dict.fromkeys(table[x]))
    with_mean = baseline is not None and x == "source" and len(places) > 1
    series = list(_series(table, hues))
    count = len(series) * (len(places) + with_mean)
    ax = start(ax, "" if x == "source" else x, label, (min(max(SIZE[0], count / 6), 13), SIZE[1]))
    width, legend = 0.8 / len(series), []
    for index, (name, rows) in enumerate(series):
        figures = compare.confidence(rows, y, x).reindex(places)
        heights, errors = list(figures["mean"]), list(figures["high"] - figures["mean"])
        if with_mean:
            heights.append(float(np.prod(np.power(heights, 1 / len(heights)))))
            errors.append(np.nan)
        lefts = np.arange(len(heights)) + (index + 0.5) * width - 0.4
        marks = ax.bar(lefts, heights, width * 0.92, color=colour(index))
        if np.nansum(errors):
            ax.errorbar(lefts, heights, errors, fmt="none", ecolor=INK, elinewidth=1, capsize=2)
        elif count <= MOST_VALUE_LABELS:
            ax.bar_label(marks, fmt=lambda v: number(float(f"{v:.3g}")), size=8, color=INK)
        legend.append((marks, name))
    name_ticks(ax, range(len(places) + with_mean), [*places, *["geomean"] * with_mean])
    ax.margins(x=0.04 if len(places) > 1 else 0.15, y=0.08)
    _mark_baseline(ax, baseline)
    return finish(ax, legend, ", ".join(hues))


def curves(
    table: pd.DataFrame,
    y: str,
    x: str,
    hue: Names | None = None,
    baseline: Baseline = None,
    ax: Axes | None = None,
) -> Figure:
    """`y` over a varied setting. Numbers stand to scale, and others evenly, in the order given."""
    table, hues, label = _prepare(table, y, x, hue, baseline)
    ax, legend = start(ax, x, label), []
    values = list(dict.fromkeys(table[x]))
    places = np.arange(len(values), dtype=float)
    if pd.api.types.is_numeric_dtype(table[x]) and table[x].dtype != bool:
        places = np.array(values := sorted(values), float)
        gaps = np.diff(places)
        if len(gaps) > 1 and places[0] > 0 and gaps[-1] >= 4 * gaps[0]:
            ax.set_xscale("log")
            ax.minorticks_off()
    for index, (name, rows) in enumerate(_series(table, hues)):
        figures = compare.confidence(rows, y, x).reindex(values)
        marker = MARKERS[index % len(MARKERS)] if len(values) <= 40 else ""
        (line,) = ax.plot(places, figures["mean"], color=colour(index), marker=marker, ms=4.5)
        if (figures["high"] > figures["low"]).any():
            band = figures["low"], figures["high"]
            ax.fill_between(places, *band, color=colour(index), alpha=0.15, linewidth=0)
        legend.append((line, name))
    name_ticks(ax, list(places), values)
    _mark_baseline(ax, baseline)
    return finish(ax, legend, ", ".join(hues))


def stacks(
    table: pd.DataFrame, parts: Names, x: Names | None = None, ax: Axes | None = None
) -> Figure:
    """A stacked bar for each `x`. `parts` lists columns, or is their prefix, such as "cycles."."""
    prefix = parts if isinstance(parts, str) else ""
    names = [name for name in table if name.startswith(prefix)] if prefix else list(parts)
    names = compare.columns(table, names or prefix)
    groups = list(_series(table, compare.columns(table, compare.varied(table) if x is None else x)))
    ax = start(ax, y=prefix.rstrip("."))
    legend: list[tuple[Any, str]] = []
    bottom = np.zeros(len(groups))
    for name in names:
        heights = np.nan_to_num([rows[name].mean() for _, rows in groups])
        if heights.any():
            marks = ax.bar(range(len(groups)), heights, 0.7, bottom, color=colour(len(legend)))
            legend.append((marks, name.removeprefix(prefix)))
            bottom = bottom + heights
    name_ticks(ax, range(len(groups)), [name for name, _ in groups])
    return finish(ax, legend[::-1])


def trade_off(
    table: pd.DataFrame,
    y: str,
    x: str,
    hue: Names = (),
    maximise: Names = (),
    ax: Axes | None = None,
) -> Figure:
    """A point for each run, and each source's Pareto front. Less is better, but for `maximise`."""
    hues, larger = compare.columns(table, hue), compare.columns(table, maximise)
    front = compare.pareto(table, [name for name in (x, y) if name not in larger], larger)
    ax, legend = start(ax, x, y), []
    ax.xaxis.set_major_formatter(number)
    for _, rows in _series(front.sort_values(x), ["source"] if "source" in table else []):
        ax.plot(rows[x], rows[y], color=INK, linewidth=0.8, linestyle="--")
    for index, (name, rows) in enumerate(_series(table, hues)):
        marker = MARKERS[index % len(MARKERS)]
        marks = ax.scatter(rows[x], rows[y], 24, color=colour(index), marker=marker, zorder=3)
        legend.append((marks, name))
    return finish(ax, legend, ", ".join(hues))


def _prepare(
    table: pd.DataFrame, y: str, x: str, hue: Names | None, baseline: Baseline
) -> tuple[pd.DataFrame, list[str], str]:
    """The table with `y` as it is drawn, the columns that choose the colour, and the y label."""
    if table.empty:
        raise InputError("the table has no rows to plot")
    others = [key for key in compare.varied(table) if key != x]
    hues = compare.columns(table, others if hue is None else hue)
    compare.columns(table, x)
    if baseline is None:
        if y == "speedup" and y not in table:
            raise InputError("a speedup needs a baseline, such as {'l2.replacement': 'lru'}")
        return table, hues, y
    against = ", ".join(map(str, baseline.values()))
    if y == "speedup":
        return (
            table.assign(speedup=compare.speedup(table, baseline)),
            hues,
            f"speedup over {against}",
        )
    ratios = compare.relative(table, y, baseline)
    return table.assign(**{y: ratios}), hues, f"{y} relative to {against}"


def _series(table: pd.DataFrame, hues: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    for values, rows in table.groupby(hues, sort=False, dropna=False) if hues else [((), table)]:
        yield ", ".join(map(str, values)), rows


def _mark_baseline(ax: Axes, baseline: Baseline) -> None:
    if baseline is not None:
        ax.axhline(1, color=INK, linewidth=0.8, linestyle="--", zorder=0.8)
