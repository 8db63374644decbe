"""Feature selection on a table with named columns: what `archsim select` does."""

import os
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from simulator import InputError, unknown_name
from simulator.plugins import section, setting
from workloads._table import read_table
from workloads.feature_search.clustering.interface import (
    PRESETS,
    Fitness,
    Isodata,
    distinct_columns,
)
from workloads.feature_search.search.loop import (
    Found,
    Genetic,
    Progress,
    columns_of,
    exhaustive_search,
    genetic_search,
)
from workloads.feature_search.search.software_cache import SoftwareCache

if TYPE_CHECKING:
    import pandas as pd

HISTOGRAM_BINS = 40


class TableSearch(Genetic):
    """A genetic search, with how to cluster and which columns to consider."""

    preset: Literal["default", "thesis"] = setting(
        "default", "ISODATA's defaults. The thesis's thresholds are in the table's own units."
    )
    isodata: Isodata = section(Isodata, "The clustering that judges a subset.")
    ignore: str = setting("", "Columns to leave out, separated by commas.")

    def clustering(self) -> Isodata:
        return Isodata(**PRESETS[self.preset] | self.isodata.model_dump(exclude_unset=True))

    def features(self, table: "pd.DataFrame", name: object) -> "pd.DataFrame":
        """The numeric columns that are not ignored, constant, or an earlier one in other units."""
        known = {str(column).casefold(): column for column in table.columns}
        for column in filter(None, map(str.strip, self.ignore.split(","))):
            if column.casefold() not in known:
                raise unknown_name("column", column, map(str, table.columns))
            table = table.drop(columns=known[column.casefold()], errors="ignore")
        table = table.select_dtypes(["number", "bool"]).dropna(axis=1, how="all")
        if table.columns.empty:
            raise InputError(f"{name} has no numeric columns")
        for row, at in np.argwhere(~np.isfinite(table.to_numpy(np.float64)))[:1]:
            raise InputError(
                f"{name}, {table.index.name or 'row'} {table.index[row]}: {table.columns[at]} is "
                "missing or infinite; remove the row, or leave the column out with workload.ignore"
            )
        useful = distinct_columns(table.to_numpy(np.float64))
        if not useful:
            raise InputError(f"{name} has no numeric column that varies")
        return table.iloc[:, useful]


class Selection(TableSearch):
    """The settings of `select_features`."""

    exhaustive: bool = setting(False, "Try every subset, and give a histogram of their quality.")
    threads: int | None = setting(None, "That compute fitness: one a core.", ge=1, le=1024)

    def unused(self) -> dict[str, str]:
        if not self.exhaustive:
            return super().unused()
        keys = [*Genetic.model_fields, *(f"cache.{key}" for key in SoftwareCache.model_fields)]
        return {key: "the search is exhaustive" for key in keys if key != "subset"}


def describe(found: Found, names: list[str]) -> dict[str, Any]:
    """A search's outcome, as JSON values."""
    best = {
        "features": [names[column] for column in columns_of(found.elite[0])],
        "quality": float(found.elite_quality[0]),
    }
    return best | {"stopped": found.stopped} | found.stats


def select_features(
    table: "pd.DataFrame | str | os.PathLike[str]",
    selection: Selection | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """The fittest subset of a table's columns as `features`, with its `quality` and its cost.

    `progress` is called now and then with the share of the search that is done.
    """
    selection = selection or Selection()
    name: object = "the table"
    if isinstance(table, (str, os.PathLike)):
        name, table = table, read_table(table)
    numbers = selection.features(table, name)
    names = [str(column) for column in numbers.columns]
    fitness = Fitness(numbers.to_numpy(np.float64), selection.clustering(), selection.threads)
    if selection.exhaustive:
        outcome = _try_all(fitness, selection.size(len(names)), names, progress)
    else:
        found = genetic_search(fitness, selection, seed, progress=progress)
        outcome = describe(found, names) | {"best_by_generation": found.history["best"].tolist()}
    left_out = [str(column) for column in table.columns if column not in numbers]
    return outcome | {"rows": len(numbers), "left_out": left_out}


def _try_all(
    fitness: Fitness, size: int, names: list[str], progress: Progress | None
) -> dict[str, Any]:
    batches = exhaustive_search(fitness, size, progress)
    subsets, quality = map(np.concatenate, zip(*batches, strict=True))
    counts, edges = np.histogram(quality, HISTOGRAM_BINS)
    return {
        "features": [names[column] for column in columns_of(subsets[quality.argmax()])],
        "quality": float(quality.max()),
        "stopped": "every subset",
        "calls": len(quality),
        "histogram": {"edges": edges.tolist(), "counts": counts.tolist()},
    }
