"""Plain-text tables."""

from collections.abc import Iterable, Sequence
from typing import Any


def format_value(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        return str(value)
    if isinstance(value, int) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def shorten(text: str, longest: int) -> str:
    """Keeps both ends, where names usually differ."""
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def printable(text: str) -> str:
    """A name from a trace, with escapes in place of line breaks and a terminal's controls."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def format_table(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """Aligned columns, with numbers to the right."""
    body = [list(row) for row in rows]
    cells = [list(header), *([format_value(value) for value in row] for row in body)]
    columns = []
    for index, column in enumerate(zip(*cells, strict=True)):
        numeric = any(isinstance(row[index], (int, float)) for row in body)
        width = max(map(len, column))
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in column])
    lines = zip(*columns, strict=True)
    return "\n".join("  ".join(line).rstrip() for line in lines if any(map(str.strip, line)))
