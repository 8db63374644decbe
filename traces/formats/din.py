"""Dinero's traditional format: `label address`, in hex."""

import logging
import re
from pathlib import Path

import numpy as np

from simulator.compiler import inlined
from simulator.plugins import Kind, Source
from traces.file import TraceFile
from traces.formats._dinero_writer import write_dinero
from traces.parsing.columns import Columns, put, sized_accesses
from traces.parsing.fields import ends_field, gap, hex_field, skip_blanks, small_field
from traces.parsing.text import HEX, MALFORMED, Lines, TextFormat, line_by_line

log = logging.getLogger("archsim.traces")

# Label 3, "miscellaneous", is a read that Dinero never prefetches for.
LABELS = np.array(
    [Kind.LOAD, Kind.STORE, Kind.FETCH, Kind.LOAD, Kind.COPY_BACK, Kind.INVALIDATE], np.uint8
)


def doubt_remarks(rows: list[list[str]], columns: int) -> str | None:
    """Dinero passes over the rest of a line, but numbers there suggest another format."""
    more = sum(
        len(row) > columns and bool(re.fullmatch(f"{HEX}|[rw]", row[columns])) for row in rows
    )
    return "its lines have more columns" if 2 * more >= len(rows) else None


@inlined
def _parse_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    text = lines.text
    label, at = small_field(text, skip_blanks(text, at))
    address, at = hex_field(text, gap(text, at))
    if not ends_field(text, at) or not 0 <= label < len(LABELS):
        return MALFORMED
    return put(out, row, LABELS[label], address & ~3, 4)  # Dinero takes every access as a word


class Din(TextFormat):
    """Dinero's traditional text format."""

    pattern = rf"[0-5]\s+{HEX}(\s.*)?"
    expected = "a label from 0 to 5 and a hex address, such as '2 408ed4'"
    suffixes = (".din",)
    parse = line_by_line(_parse_line)

    @classmethod
    def doubt(cls, file: TraceFile) -> str | None:
        rows = cls.head_rows(file)
        fetches = [int(row[1], 16) for row in rows if row[0] == "2"]
        if 2 * sum(address < 256 for address in fetches) > len(fetches):
            return "label 2 may give a count, not an instruction's address"
        return doubt_remarks(rows, 2)

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        self.traits = sized_accesses(fetches=self.has_fetches("2"))

    @classmethod
    def write(cls, source: Source, path: Path) -> None:
        if source.traits.sizes:
            log.warning("din takes every access as one aligned word; xdin keeps the sizes")
        write_dinero(source, path, b"012345", sizes=False)
