"""Function names, source lines and variables in an HDF5 trace."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from simulator.plugins import Symbols, Variable
from traces.storage.columns import checked_column, read_columns, write_columns

COLUMNS = {"pc": "<u8", "function": "<i4", "object": "<i4", "file": "<i4", "line": "<i4"}
LISTS = {"functions": "function", "objects": "object", "files": "file"}  # and what indexes each
EXTENTS = {"start": "<u8", "size": "<u8"}


def write_symbols(group: Any, symbols: Symbols) -> None:
    write_columns(group, {name: getattr(symbols, name) for name in COLUMNS})
    for name in LISTS:
        _write_names(group, name, getattr(symbols, name))
    if symbols.variables:
        starts, sizes, names = zip(*symbols.variables, strict=True)
        variables = group.create_group("variables")
        write_columns(variables, {"start": np.array(starts, "<u8"), "size": np.array(sizes, "<u8")})
        _write_names(variables, "names", names)


def _write_names(group: Any, column: str, names: Iterable[str]) -> None:
    text = "".join(f"{each}\0" for each in names)
    write_columns(group, {column: np.frombuffer(text.encode(errors="replace"), np.uint8)})


def _read_names(group: Any, column: str) -> list[str]:
    text: str = checked_column(group, column, "u1")[()].tobytes().decode(errors="replace")
    return text.split("\0")[:-1]


def _read_variables(group: Any) -> list[Variable]:
    starts, sizes = (column.tolist() for column in read_columns(group, EXTENTS).values())
    names = _read_names(group, "names")
    if len(names) != len(starts):
        raise ValueError("its variables do not each have a name")
    variables = list(map(Variable, starts, sizes, names))
    if any(one.start + one.size > other.start for one, other in itertools.pairwise(variables)):
        raise ValueError("its variables overlap, or are not in ascending order")
    return variables


def read_symbols(group: Any) -> Symbols:
    fields: dict[str, Any] = read_columns(group, COLUMNS)
    if (fields["pc"][1:] <= fields["pc"][:-1]).any():
        raise ValueError("the PCs of its symbols are not in ascending order")
    for name, column in LISTS.items():
        fields[name] = _read_names(group, name)
        if ((fields[column] < 0) | (fields[column] >= len(fields[name]))).any():
            raise ValueError(f"its symbols name {name} that it does not have")
    if "variables" in group:
        fields["variables"] = _read_variables(group["variables"])
    return Symbols(**fields)
