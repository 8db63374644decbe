"""Dinero's extended format: `letter address size`, with both numbers in hex."""

from pathlib import Path

import numpy as np

from simulator.compiler import inlined, unlikely
from simulator.plugins import Source, is_flush
from traces.file import TraceFile
from traces.formats._dinero_writer import write_dinero
from traces.formats.din import LABELS, doubt_remarks
from traces.parsing.columns import LARGEST_SIZE, Columns, put, sized_accesses
from traces.parsing.fields import (
    LOWER_CASE,
    ends_field,
    gap,
    has_hex_prefix,
    hex_field,
    skip_blanks,
    small_hex_field,
)
from traces.parsing.text import HEX, MALFORMED, Lines, TextFormat, doubt_hex, line_by_line

SIZES_UNSURE = 0  # in the layout
LETTERS = b"rwimcv"  # for din's labels, in order
_KINDS = np.full(256, -1, np.int8)
_KINDS[list(LETTERS)] = LABELS


@inlined
def _parse_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    text = lines.text
    at = skip_blanks(text, at)
    kind = _KINDS[text[at] | LOWER_CASE]
    if kind < 0:
        return MALFORMED
    address, at = hex_field(text, gap(text, at + 1))
    start = gap(text, at)
    size, at = small_hex_field(text, start)
    if not ends_field(text, at):
        return MALFORMED
    if unlikely(not 0 <= size < 16):
        unsure = lines.layout[SIZES_UNSURE] != 0 and not has_hex_prefix(text, start)
        if unsure or not 0 <= size <= LARGEST_SIZE:
            return MALFORMED
    return put(out, row, kind, address, size if size or is_flush(kind) else 1)


def _sizes_are_hex(rows: list[list[str]]) -> bool:
    return not all(row[2].isdigit() for row in rows)


class Xdin(TextFormat):
    """Dinero's extended text format."""

    pattern = rf"[rwimcv]\s+{HEX}\s+{HEX}(\s.*)?"
    expected = "one of the letters rwimcv, a hex address and a hex size, such as 'r 146fb0 8'"
    suffixes = (".xdin",)
    parse = line_by_line(_parse_line)
    layout = (False,)

    @classmethod
    def doubt(cls, file: TraceFile) -> str | None:
        rows = cls.head_rows(file)
        long = [row[2] for row in rows if len(row[2].lstrip("0")) > 1]
        if long and not _sizes_are_hex(rows):
            return f"the size {long[0]} may be hex or decimal"
        return doubt_remarks(rows, 3) or doubt_hex(row[1] for row in rows)

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        self.traits = sized_accesses(fetches=self.has_fetches("i"))

    def source(self) -> Source:
        # The first size whose base matters may come long after the head.
        if self.guessed and not _sizes_are_hex(self.head_rows(self.file)):
            self.layout = (True,)
            self.expected += " (a size of two digits is ambiguous without --format xdin)"
        return self

    @classmethod
    def write(cls, source: Source, path: Path) -> None:
        write_dinero(source, path, LETTERS, sizes=True)
