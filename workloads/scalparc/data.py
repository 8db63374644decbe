"""Labelled points: from a user's arrays or table, and split for training and testing."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator import InputError, unknown_name

MOST_CLASSES = 256


class Points(NamedTuple):
    features: NDArray[np.floating]
    labels: NDArray[np.int32]  # places in the list of classes

    def take(self, rows: NDArray[np.int64]) -> "Points":
        return Points(self.features[rows], self.labels[rows])


class Splits(NamedTuple):
    training: Points
    validation: Points
    test: Points


def from_arrays(features: Any, labels: Any) -> tuple[Points, list[Any]]:
    """The points, and the classes in order."""
    try:
        values = np.asarray(features)
        values = values if values.dtype == np.float32 else values.astype(np.float64)
        classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"features must be numbers, and labels of one type: {error}") from None
    if values.ndim != 2 or not values.size or np.shape(labels) != values.shape[:1]:
        raise InputError(
            f"features need a row for each label, but their shapes are {values.shape} "
            f"and {np.shape(labels)}"
        )
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(f"features[{row}, {column}] is missing or infinite")
    if classes.dtype.kind == "f" and np.isnan(classes).any():
        raise InputError(f"labels[{np.isnan(labels).argmax()}] is missing")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"the labels have {len(classes):,} classes; the limit is {MOST_CLASSES}")
    return Points(values, codes.astype(np.int32)), classes.tolist()


def from_table(path: Path, label: str | None) -> tuple[Points, list[Any]]:
    """A column of text becomes the ranks of its values, as ScalParC has only ordered attributes."""
    from workloads._table import read_table

    table = read_table(path)
    names = {str(name).lower(): name for name in table.columns}
    if label is not None and label.strip().lower() not in names:
        raise unknown_name(f"column of {path}:", label, map(str, table.columns))
    if len(names) < 2:
        raise InputError(f"{path} needs a column of labels and at least one of features")
    for row, column in np.argwhere(table.isna().to_numpy())[:1]:
        raise InputError(f"{path}, line {table.index[row]}: {table.columns[column]} has no value")
    labels = table.pop(table.columns[-1] if label is None else names[label.strip().lower()])
    for name in table.columns.difference(table.select_dtypes("number").columns):
        table[name] = table[name].factorize(sort=True)[0]
    return from_arrays(table.to_numpy(), labels.tolist())


def narrow(features: NDArray[np.floating]) -> tuple[NDArray[np.float32], dict[int, NDArray[Any]]]:
    """The 32-bit values that records hold. A column whose values would merge gets their ranks.

    Also gives the distinct values of each such column, in order.
    """
    with np.errstate(over="ignore"):
        narrowed = features.astype(np.float32, copy=False)
    ranked = {}
    for column in range(features.shape[1]) if narrowed is not features else ():
        distinct, kept = np.unique(features[:, column]), np.unique(narrowed[:, column])
        if len(kept) < len(distinct) or np.isinf(kept).any():
            ranked[column] = distinct
            narrowed[:, column] = np.searchsorted(distinct, features[:, column])
    return narrowed, ranked


def split(points: Points, test_share: float, validation_share: float, seed: int) -> Splits:
    """At random. The test points do not depend on how many are kept for validation."""
    count = len(points.labels)
    order = np.random.default_rng([seed, 1]).permutation(count)
    edges = np.cumsum([round(count * test_share), round(count * validation_share)])
    test, validation, training = (points.take(np.sort(rows)) for rows in np.split(order, edges))
    if not len(training.labels):
        raise InputError(
            f"test_share and validation_share leave none of {count} points to train on"
        )
    return Splits(training, validation, test)
