"""Figures from a sweep's table.

Each colour is one combination of the `hue` columns: by default, all other keys that vary. A key
that is not shown is averaged out, geometrically for ratios. Seeds give 95% confidence intervals.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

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
    percent,
    policy_names,
    stack,
    start,
    start_rows,
    text,
)
from simulator.settings.units import parse_bytes, parse_femtoseconds, parse_hertz, parse_share

Baseline = Mapping[str, Any] | None
MOST_VALUE_LABELS = 10
TIE = "#c4cad3"


class _Drawn(NamedTuple):
    """What bars and curves both show."""

    places: list[Any]  # the values of x
    series: dict[str, pd.DataFrame]  # by name: the mean, low and high at each place
    label: str  # of the y axis
    hues: str


def bars(
    table: pd.DataFrame,
    y: str,
    x: str = "source",
    hue: Names | None = None,
    baseline: Baseline = None,
    ax: Axes | None = None,
) -> Figure:
    """A group of bars for each `x`. With a baseline they are ratios, and `y` may be "speedup".

    Ratios grow from 1, and those of several sources end with their geometric mean.
    """
    places, series, label, hues = _prepare(table, y, x, hue, baseline)
    if baseline and x == "source" and len(places) > 1:
        places = [*places, "geomean"]
        for figures in series.values():
            figures.loc[len(figures), "mean"] = np.prod(
                figures["mean"].to_numpy() ** (1 / len(figures))
            )
    count, origin = len(series) * len(places), int(bool(baseline))
    ax = start(ax, "" if x == "source" else x, label, (min(max(SIZE[0], count / 6), 13), SIZE[1]))
    width, legend = 0.8 / len(series), []
    for index, (name, figures) in enumerate(series.items()):
        means, errors = figures["mean"], figures["high"] - figures["mean"]
        centres = np.arange(len(places)) + (index + 0.5) * width - 0.4
        marks = ax.bar(centres, means - origin, width * 0.92, origin, color=colour(index))
        if errors.sum():
            ax.errorbar(centres, means, errors, fmt="none", ecolor=INK, elinewidth=1, capsize=2)
        elif count <= MOST_VALUE_LABELS:
            labels = [number(float(f"{mean:.3g}")) if mean == mean else "" for mean in means]
            ax.bar_label(marks, labels, size=8, color=INK, padding=2)
        is_baseline = baseline and np.allclose(means, 1, rtol=0, atol=1e-12)  # it has no bars
        legend.append((Line2D([], [], color=INK, linewidth=0.8) if is_baseline else marks, name))
    name_ticks(ax, range(len(places)), places)
    ax.use_sticky_edges = not baseline
    ax.margins(y=0.1)
    ax.set_xlim(-0.55, len(places) - 0.45)
    _mark_baseline(ax, baseline)
    return finish(ax, legend, hues)


def curves(
    table: pd.DataFrame,
    y: str,
    x: str,
    hue: Names | None = None,
    baseline: Baseline = None,
    ax: Axes | None = None,
) -> Figure:
    """`y` over a varied setting. Quantities stand to scale, and words evenly, as given."""
    values, series, label, hues = _prepare(table, y, x, hue, baseline)
    ax, legend = start(ax, x, label), []
    places = np.array(_magnitudes(values) or range(len(values)), float)
    order = np.argsort(places)
    places, gaps = places[order], np.diff(places[order])
    if len(gaps) > 1 and places[0] > 0 and gaps[-1] >= 4 * gaps[0]:
        ax.set_xscale("log")
        ax.minorticks_off()
    for index, (name, figures) in enumerate(series.items()):
        mean, low, high = (figures[key].to_numpy()[order] for key in ("mean", "low", "high"))
        marker = MARKERS[index % len(MARKERS)] if len(values) <= 40 else ""
        (line,) = ax.plot(places, mean, color=colour(index), marker=marker, markersize=4.5)
        if (high > low).any():
            ax.fill_between(places, low, high, color=colour(index), alpha=0.15, linewidth=0)
        legend.append((line, name))
    name_ticks(ax, list(places), [values[index] for index in order], most=12)
    _mark_baseline(ax, baseline)
    return finish(ax, legend, hues)


def histograms(table: pd.DataFrame, x: str, hue: str, ax: Axes | None = None) -> Figure:
    """How many rows have each value of `x`, on a log scale, with an outline for each `hue`."""
    ax, legend = start(ax, x, "count"), []
    for index, (name, rows) in enumerate(_series(table, [hue])):
        counts, edges = np.histogram(rows[x].astype(float).dropna(), 60)
        legend.append((ax.stairs(counts, edges, color=colour(index), linewidth=1.5), name))
    ax.set_yscale("log")
    return finish(ax, legend, hue)


def stacks(
    table: pd.DataFrame, parts: Names, x: Names | None = None, ax: Axes | None = None
) -> Figure:
    """A stacked bar for each `x`. `parts` lists columns, or is their prefix, such as "cycles."."""
    prefix = parts if isinstance(parts, str) else ""
    names = [name for name in table if name.startswith(prefix)] if prefix else list(parts)
    names = compare.columns(table, names or prefix)
    groups = dict(_series(table, compare.columns(table, compare.varied(table) if x is None else x)))
    # A part that a run lacks, such as the L3 of a machine with none, adds nothing to its total.
    means = pd.DataFrame([g[names].dropna(how="all").fillna(0).mean() for g in groups.values()])
    amounts = {name.removeprefix(prefix): means[name] for name in names}
    return stack(ax, list(groups), amounts, prefix.rstrip("."))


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


def winners(
    table: pd.DataFrame, statistic: str, among: str, maximise: bool = False, ax: Axes | None = None
) -> Figure:
    """A map of which value of `among` is best where, and by how much it beats the next."""
    best = compare.winners(table, statistic, among, maximise)
    if best.empty:
        raise InputError(f"no two runs with {statistic} differ only in {among}")
    others = [key for key in compare.varied(table) if key != among]
    across = sorted(others, key=lambda key: (key != "source", table[key].nunique()))[-1:]
    down = [key for key in others if key not in across]
    (ys, rows), (xs, columns) = (pd.factorize(_names(best, keys)) for keys in (down, across))
    contenders = list(dict.fromkeys(table[among]))
    called = dict(zip(contenders, policy_names(contenders), strict=True))
    cells = np.full((len(rows), len(columns)), np.nan)
    cells[ys, xs] = [
        contenders.index(b[0]) if len(b) == 1 else len(contenders) for b in best["best"]
    ]

    ax = start_rows(ax, list(rows), ", ".join(across), row_height=0.7 if len(rows) <= 4 else 0.4)
    ax.set_ylabel(text(", ".join(down)), color=INK)
    colours = [*map(colour, range(len(contenders))), TIE]
    ax.pcolormesh(
        np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5, cells,
        cmap=ListedColormap(colours), vmin=-0.5, vmax=len(colours) - 0.5,
        edgecolors="white", linewidth=min(2, 40 / max(cells.shape)),
    )  # fmt: skip
    name_ticks(ax, range(len(columns)), list(columns))
    ax.set_frame_on(False)
    ax.grid(visible=False)
    if len(columns) <= 8 and len(rows) <= 16:
        for x, y, tied, margin in zip(xs, ys, best["best"], best["margin"], strict=True):
            words = (
                f"{len(tied)} tie" if len(tied) > 1 else text(called[tied[0]], 50 // len(columns))
            )
            words += f"\nby {percent(margin)}" if len(tied) == 1 and margin == margin else ""
            ink = "white" if len(tied) == 1 else INK
            ax.text(x, y, words, ha="center", va="center", size=8, color=ink, in_layout=False)
    names = [*contenders, "tie"][: len(contenders) + (len(contenders) in cells)]
    return finish(ax, [(Patch(color=c), n) for c, n in zip(colours, names, strict=False)], among)


def _prepare(table: pd.DataFrame, y: str, x: str, hue: Names | None, baseline: Baseline) -> _Drawn:
    if table.empty:
        raise InputError("the table has no rows to plot")
    others = [key for key in compare.varied(table) if key != x]
    hues = [key for key in compare.columns(table, others if hue is None else hue) if key != x]
    shown = compare.columns(table, [*hues, x, *["seed"] * ("seed" in table and x != "seed")])
    label, against = y, policy_names([compare.name_of(baseline or {})])[0]
    if not baseline:
        if y == "speedup" and y not in table:
            raise InputError("a speedup needs a baseline, such as {'l2.replacement': 'lru'}")
        figures = table[compare.columns(table, y)[0]]
    elif y == "speedup":
        figures, label = compare.speedup(table, baseline), f"speedup over {against}"
    else:
        figures, label = compare.relative(table, y, baseline), f"{y} relative to {against}"
    shown = list(dict.fromkeys(shown))
    average = compare.geomean if baseline else compare.mean
    averaged = average(table[shown].assign(_y=figures), "_y", shown).reset_index()
    places = list(dict.fromkeys(table[x]))
    series = {
        name: compare.confidence(rows, "_y", x).reindex(places).reset_index(drop=True)
        for name, rows in _series(averaged, hues)
    }
    return _Drawn(places, series, label, ", ".join(hues))


def _magnitudes(values: list[Any]) -> list[float] | None:
    """If all are numbers or shares, or all sizes, frequencies or times."""
    for parse in (parse_share, parse_bytes, parse_hertz, parse_femtoseconds):
        with contextlib.suppress(ValueError):
            return [parse(value) for value in values]
    return None


def _names(table: pd.DataFrame, keys: list[str]) -> pd.Series:
    return pd.Series(
        [", ".join(map(str, row)) for row in table[keys].to_numpy(object)], table.index
    )


def _series(table: pd.DataFrame, keys: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    return iter(table.groupby(_names(table, keys), sort=False))


def _mark_baseline(ax: Axes, baseline: Baseline) -> None:
    if baseline:
        ax.axhline(1, color=INK, linewidth=0.8, zorder=0.8)
