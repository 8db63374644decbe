"""What commands print."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from simulator.results.text import format_table


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(format_table(header, rows))
