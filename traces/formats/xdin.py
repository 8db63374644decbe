"""Dinero's extended format: `letter address size`, with both numbers in hex."""

from pathlib import Path

import numpy as np

from simulator.compiler import inlined
from simulator.plugins import Kind, Source
from traces.columns import LARGEST_SIZE, Columns, put, sized_accesses
from traces.fields import LOWER_CASE, ends_field, gap, hex_field, skip_blanks, small_hex_field
from traces.file import TraceFile
from traces.formats._dinero_writer import write_dinero
from traces.formats.din import LABELS
from traces.text import HEX, MALFORMED, Lines, TextFormat, line_by_line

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
    size, at = small_hex_field(text, gap(text, at))
    if not ends_field(text, at) or not 0 <= size <= LARGEST_SIZE:
        return MALFORMED
    return put(out, row, kind, address, size if size or kind >= Kind.COPY_BACK else 1)


class Xdin(TextFormat):
    """Dinero's extended text format."""

    pattern = rf"[rwimcv]\s+{HEX}\s+{HEX}(\s.*)?"
    expected = "one of the letters rwimcv, a hex address and a hex size, such as 'r 146fb0 8'"
    suffixes = (".xdin",)
    parse = line_by_line(_parse_line)

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        self.traits = sized_accesses(fetches=self.head_has(r"i\s"))

    @classmethod
    def write(cls, source: Source, path: Path) -> None:
        write_dinero(source, path, LETTERS, sizes=True)
