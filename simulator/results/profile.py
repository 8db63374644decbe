"""A profile's two tables, as `Result.details` holds them: by function, and by source line."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.results.places import (
    FUNCTION_KEYS,
    LINE_KEYS,
    Columns,
    brief,
    file_name,
    line_keys,
    rows_of,
    source_line,
)
from simulator.results.sharing import top_sharing
from simulator.results.text import format_table, printable
from simulator.symbols import Symbols

NOT_STARTED = "(thread not yet started)"  # what comes before a core's first instruction
MOSTLY_KNOWN = 0.9  # with lines for less of the cost than this, their table says so


def by_function_and_line(
    pcs: NDArray[np.uint64], symbols: Symbols | None, counts: dict[str, NDArray[np.int64]]
) -> dict[str, Columns]:
    """From counts by ascending PC, of which the first is of steps."""
    lines = line_keys(pcs, symbols)
    if len(pcs) and pcs[0] == 0 and not next(iter(counts.values()))[0]:
        lines[0] = (NOT_STARTED, "", "", 0)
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
    kept = [distinct[row] for row in order.tolist()]
    columns = {name: [key[n] for key in kept] for n, name in enumerate(names)}
    return columns | dict(zip(counts, totals[order].T.tolist(), strict=True))


def counted(table: Columns) -> list[str]:
    """The names of the columns that hold counts."""
    return [name for name in table if name not in LINE_KEYS]


def _cost(table: Columns) -> str:
    """The column that rows are ranked by."""
    return "cycles" if "cycles" in table else counted(table)[0]


def top_rows(table: Columns, count: int) -> list[dict[str, Any]]:
    """The first rows, to be read: the cycles as a share, with the cause of most of them."""
    names, cost = counted(table), _cost(table)
    stack, total = [name for name in names if name.startswith("cycles.")], sum(table[cost])
    waits = any(table.get("cycles.sync", ()))
    rows = []
    for row in itertools.islice((row for row in rows_of(table) if row.get("line", 1)), count):
        shown = {"%": round(100 * row[cost] / max(total, 1), 1)}
        if not shown["%"]:
            break
        for name in names:
            if name not in stack:
                shown["mispredictions" if name == "branch_mispredictions" else name] = row[name]
            if name == "cycles":
                shown |= {"sync": row["cycles.sync"]} if waits else {}
                shown["mostly"] = max(stack, key=row.__getitem__).removeprefix("cycles.")
        shown |= (
            {"line": source_line(row)} if "line" in row else {"object": file_name(row["object"])}
        )
        rows.append(shown | {"function": printable(row["function"])})
    return rows


def top_tables(details: dict[str, Any], count: int) -> dict[str, list[dict[str, Any]]]:
    """By title. One with nothing to show is left out."""
    if not details.get("functions", {}).get("function"):
        return {}
    lines, cost = details["lines"], _cost(details["lines"])
    running = sum(itertools.compress(lines[cost], map(NOT_STARTED.__ne__, lines["function"])))
    known = sum(itertools.compress(lines[cost], lines["line"])) / max(running, 1)
    caveat = f", known for {known:.0%} of the {cost}" if known < MOSTLY_KNOWN else ""
    tables = {
        "Functions": top_rows(details["functions"], count),
        f"Source lines{caveat}": top_rows(lines, count),
        "Contended cache lines": top_sharing(details, count),
    }
    return {title: rows for title, rows in tables.items() if rows}


def format_profile(details: dict[str, Any], count: int) -> list[str]:
    return [
        f"{title}\n" + format_table(list(rows[0]), (map(_briefly, row.values()) for row in rows))
        for title, rows in top_tables(details, count).items()
    ]


def _briefly(value: Any) -> Any:
    return brief(value) if isinstance(value, str) else value
