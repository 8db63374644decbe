"""What commands print."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from simulator.results.text import format_table
from simulator.results.writing import json_pieces


def print_json(value: dict[str, Any]) -> None:
    for _ in json_pieces(value):  # a value that JSON cannot hold must fail before any is printed
        pass
    sys.stdout.writelines(json_pieces(value))
    print()


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(format_table(header, rows))
