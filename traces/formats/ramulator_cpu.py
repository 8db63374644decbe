"""Ramulator's CPU traces: the instructions before an access ("bubbles"), and its address.

A filtered trace holds a cache's misses, each with the line that it wrote back, if any. An
unfiltered one has R or W in that place.
"""

from simulator.compiler import inlined
from simulator.plugins import Kind, Operation, Traits
from traces.file import TraceFile
from traces.parsing.columns import Columns, put
from traces.parsing.fields import (
    NINE,
    ends_line,
    gap,
    number_field,
    read_or_write,
    skip_blanks,
    small_field,
)
from traces.parsing.text import MALFORMED, NUMBER, Lines, TextFormat, line_by_line


@inlined
def _parse_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    text = lines.text
    bubbles, at = small_field(text, skip_blanks(text, at))
    address, at = number_field(text, gap(text, at))
    put(out, row, Kind.COMPUTE, bubbles, Operation.INTEGER)
    row = put(out, row + (bubbles != 0), Kind.LOAD, address, 1)
    if not ends_line(text, at):
        at = gap(text, at)
        if text[at] <= NINE:
            victim, at = number_field(text, at)
            row = put(out, row, Kind.WRITEBACK, victim, 1)
        else:
            out.kind[row - 1], at = read_or_write(text, at)
    return row if ends_line(text, at) and bubbles >= 0 else MALFORMED


class RamulatorCpu(TextFormat):
    """Ramulator's CPU traces, filtered or not; also Ramulator 2's SimpleO3."""

    pattern = rf"\d+\s+{NUMBER}(\s+({NUMBER}|[rw]))?"
    expected = "a count of instructions, an address, and perhaps R, W or a write-back's address"
    parse = line_by_line(_parse_line)

    @classmethod
    def doubt(cls, file: TraceFile) -> str | None:
        rows = cls.head_rows(file)
        counts = [float(row[0]) for row in rows]
        small = sum(row[1].isdigit() and float(row[1]) <= float(row[0]) for row in rows)
        if 2 * small >= len(rows) or all(row[2:] not in ([], ["r"], ["w"]) for row in rows):
            return "any table of numbers looks like that"
        if len(set(counts)) > 2 and counts == sorted(counts):
            return "its first column may be a time"
        return None

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        # Ramulator 1 sends the lines without R or W to memory, and Ramulator 2 to a cache.
        unfiltered = self.head_has(r"\w+\s+\w+\s+[rw]$")
        self.traits = Traits(instructions=True, filtered=False if unfiltered else None)
