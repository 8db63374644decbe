"""DRAMsim3's requests: `hex-address operation cycle`."""

from simulator.compiler import inlined
from simulator.plugins import Kind, Traits
from traces.columns import Columns, put
from traces.fields import decimal_field, ends_line, gap, hex_field, skip_blanks, word, word_field
from traces.text import HEX, MALFORMED, Lines, TextFormat, line_by_line

# DRAMsim3 takes any word that it does not know, even W, for a read. That hides mistakes.
_READ, _WRITE = word("READ"), word("WRITE")
_OTHER_READS = tuple(map(word, ["R", "RD", "P_MEM_RD", "P_FETCH", "IFETCH", "P_LOCK_RD"]))
_OTHER_WRITES = tuple(map(word, ["W", "WR", "P_MEM_WR", "BOFF"]))


@inlined
def _parse_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    text = lines.text
    address, at = hex_field(text, skip_blanks(text, at))
    operation, at = word_field(text, gap(text, at))
    cycle, at = decimal_field(text, gap(text, at))
    writes = operation == _WRITE
    if operation != (_WRITE if writes else _READ):
        writes = operation in _OTHER_WRITES
        if not writes and operation not in _OTHER_READS:
            return MALFORMED
    if not ends_line(text, at) or cycle < 0:
        return MALFORMED
    row = put(out, row, Kind.TIME, cycle, 1)
    return put(out, row, Kind.STORE if writes else Kind.LOAD, address, 1)


class Dramsim3(TextFormat):
    """DRAMsim3's timed memory requests."""

    pattern = rf"{HEX}\s+[a-z_]*[g-z][a-z_]*\s+\d+"
    expected = "a hex address, READ or WRITE, and a cycle, such as '0x2000D5C0 READ 30'"
    parse = line_by_line(_parse_line)
    traits = Traits(times=True, filtered=True)
