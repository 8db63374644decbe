"""How a profile's tables name places in a program."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.results.text import printable, shorten
from simulator.symbols import Place, Symbols

Columns = dict[str, list[Any]]

FUNCTION_KEYS = ("function", "object")
LINE_KEYS = (*FUNCTION_KEYS, "file", "line")
LONGEST_NAME = 60  # characters, in a printed table
_BRACKETED = re.compile(r"(?<=[\w\2\4])(?:<[^<>()]+>|\([^<>()]*\))")
# Stand-ins for brackets that have been emptied, so that the next pair out has none inside it.
_HIDE, _SHOW = str.maketrans("<>()", "\1\2\3\4"), str.maketrans("\1\2\3\4", "<>()")


def line_keys(pcs: NDArray[np.uint64], symbols: Symbols | None) -> list[tuple[Any, ...]]:
    """The values of LINE_KEYS for each PC. An instruction with no function is named by its PC."""
    places = [Place()] * len(pcs) if symbols is None else symbols.places(pcs)
    return [
        (place.function or f"{pc:#x}", place.object, place.file, place.line)
        for pc, place in zip(pcs.tolist(), places, strict=True)
    ]


def rows_of(table: Columns) -> Iterator[dict[str, Any]]:
    return (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))


def brief(name: str) -> str:
    """Of a printable name. C++ and Rust names lose what is in brackets, the innermost first."""
    while len(name) > LONGEST_NAME and _BRACKETED.search(name):
        name = _BRACKETED.sub(lambda pair: f"{pair[0][0]}…{pair[0][-1]}".translate(_HIDE), name)
    return shorten(name.translate(_SHOW), LONGEST_NAME)


def file_name(path: str) -> str:
    return shorten(printable(path.rpartition("/")[2]), LONGEST_NAME)


def source_line(row: dict[str, Any]) -> str:
    return f"{file_name(row['file'])}:{row['line']}" if row["line"] else ""
