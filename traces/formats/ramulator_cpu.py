"""Ramulator's CPU traces: the instructions before an access ("bubbles"), and its address.

A filtered trace holds a cache's misses, each with the line that it wrote back, if any. An
unfiltered one has R or W in that place.
"""

from simulator.compiler import inlined
from simulator.plugins import Kind, Operation, Traits
from traces.columns import Columns, put
from traces.fields import ends_line, gap, number_field, read_or_write, skip_blanks, small_field
from traces.file import TraceFile
from traces.text import MALFORMED, NUMBER, Lines, TextFormat, line_by_line

FILTERED = 0  # in the layout


@inlined
def _parse_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    text = lines.text
    bubbles, at = small_field(text, skip_blanks(text, at))
    address, at = number_field(text, gap(text, at))
    put(out, row, Kind.COMPUTE, bubbles, Operation.INTEGER)
    row = put(out, row + (bubbles != 0), Kind.LOAD, address, 1)
    if not ends_line(text, at):
        if lines.layout[FILTERED]:
            victim, at = number_field(text, gap(text, at))
            row = put(out, row, Kind.WRITEBACK, victim, 1)
        else:
            out.kind[row - 1], at = read_or_write(text, gap(text, at))
    return row if ends_line(text, at) and bubbles >= 0 else MALFORMED


class RamulatorCpu(TextFormat):
    """Ramulator's CPU traces, filtered or not; also Ramulator 2's SimpleO3."""

    pattern = rf"\d+\s+{NUMBER}(\s+({NUMBER}|[rw]))?"
    parse = line_by_line(_parse_line)

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        filtered = not self.head_has(r"\w+\s+\w+\s+[rw]$")
        self.layout = (filtered,)
        self.traits = Traits(instructions=True, filtered=filtered)
        last = "a write-back's address" if filtered else "R or W"
        self.expected = f"a count of instructions, an address, and perhaps {last}"
