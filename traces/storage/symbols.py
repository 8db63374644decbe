"""Function names and source lines in an HDF5 trace."""

from typing import Any

import numpy as np

from simulator.plugins import Symbols
from traces.storage.columns import checked_column, read_columns, write_columns

COLUMNS = {"pc": "<u8", "function": "<i4", "object": "<i4", "file": "<i4", "line": "<i4"}
LISTS = {"functions": "function", "objects": "object", "files": "file"}  # and what indexes each


def write_symbols(group: Any, symbols: Symbols) -> None:
    write_columns(group, {name: getattr(symbols, name) for name in COLUMNS})
    for name in LISTS:
        text = "".join(f"{each}\0" for each in getattr(symbols, name))
        write_columns(group, {name: np.frombuffer(text.encode(errors="replace"), np.uint8)})


def read_symbols(group: Any) -> Symbols:
    fields: dict[str, Any] = read_columns(group, COLUMNS)
    if (fields["pc"][1:] <= fields["pc"][:-1]).any():
        raise ValueError("the PCs of its symbols are not in ascending order")
    for name, column in LISTS.items():
        text = checked_column(group, name, "u1")[()].tobytes().decode(errors="replace")
        fields[name] = text.split("\0")[:-1]
        if ((fields[column] < 0) | (fields[column] >= len(fields[name]))).any():
            raise ValueError(f"its symbols name {name} that it does not have")
    return Symbols(**fields)
