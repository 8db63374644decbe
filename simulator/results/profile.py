"""A profile's two tables, as `Result.details` holds them: by function, and by source line."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.results.places import (
    FUNCTION_KEYS,
    LINE_KEYS,
    LONGEST_NAME,
    Columns,
    file_name,
    line_keys,
    rows_of,
    source_line,
)
from simulator.results.sharing import top_sharing
from simulator.results.text import format_table, printable, shorten
from simulator.symbols import Symbols


def by_function_and_line(
    pcs: NDArray[np.uint64], symbols: Symbols | None, counts: dict[str, NDArray[np.int64]]
) -> dict[str, Columns]:
    """From counts by PC."""
    lines = line_keys(pcs, symbols)
    return {
        "functions": _grouped(FUNCTION_KEYS, [line[:2] for line in lines], counts),
        "lines": _grouped(LINE_KEYS, lines, counts),
    }


def _grouped(
    names: Sequence[str], keys: Sequence[tuple[Any, ...]], counts: dict[str, NDArray[np.int64]]
) -> Columns:
    """The costliest first: by cycles, or in a functional run by instructions."""
    groups: dict[tuple[Any, ...], int] = {}
    index = np.array([groups.setdefault(key, len(groups)) for key in keys], np.int64)
    totals = np.zeros((len(groups), len(counts)), np.int64)
    np.add.at(totals, index, np.column_stack(list(counts.values())))
    cost = totals[:, list(counts).index("cycles") if "cycles" in counts else 0]
    order = np.argsort(-cost, kind="stable")
    order, distinct = order[np.count_nonzero(totals[order], axis=1) > 0], list(groups)
    columns = {name: [distinct[row][n] for row in order] for n, name in enumerate(names)}
    return columns | dict(zip(counts, totals[order].T.tolist(), strict=True))


def counted(table: Columns) -> list[str]:
    """The names of the columns that hold counts."""
    return [name for name in table if name not in LINE_KEYS]


def top_rows(table: Columns, count: int) -> list[dict[str, Any]]:
    """The first rows, to be read: the cycles as a share, with the cause of most of them."""
    names = counted(table)
    stack = [name for name in names if name.startswith("cycles.")]
    total = sum(table["cycles" if stack else names[0]])
    rows = []
    for row in itertools.islice(rows_of(table), count):
        shown = {"%": round(100 * row["cycles" if stack else names[0]] / max(total, 1), 1)}
        for name in names:
            if name not in stack:
                shown["mispredictions" if name == "branch_mispredictions" else name] = row[name]
            if name == "cycles":
                shown["mostly"] = max(stack, key=row.__getitem__).removeprefix("cycles.")
        if "line" in row:
            shown["line"] = source_line(row)
        else:
            shown["object"] = file_name(row["object"])
        rows.append(shown | {"function": printable(row["function"])})
    return rows


def top_tables(details: dict[str, Any], count: int) -> dict[str, list[dict[str, Any]]]:
    """By title. One with nothing to show is left out."""
    if not details.get("functions", {}).get("function"):
        return {}
    tables = {"Functions": top_rows(details["functions"], count)}
    if any(details["lines"]["line"]):
        tables["Lines"] = top_rows(details["lines"], count)
    if contended := top_sharing(details, count):
        tables["Contended cache lines"] = contended
    return tables


def format_profile(details: dict[str, Any], count: int) -> list[str]:
    return [
        f"{title}\n" + format_table(list(rows[0]), (map(_shortened, row.values()) for row in rows))
        for title, rows in top_tables(details, count).items()
    ]


def _shortened(value: Any) -> Any:
    return shorten(value, LONGEST_NAME) if isinstance(value, str) else value
