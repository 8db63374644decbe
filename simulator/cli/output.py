"""What commands print."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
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


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print("Note:", note)


def deliver(result: Any, out: Path | None, json: bool, show: Callable[[Any], None] = print) -> None:
    """Save a result if asked to, and print it. The command has already checked `out`."""
    if out:
        result.save(out)
    if json:
        print_json(result.to_dict())
    else:
        show(result)
