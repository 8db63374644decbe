"""Valgrind's lackey: `I  address,size` for an instruction, and ` L`, ` S` or ` M` for its data."""

import logging
import re

import numpy as np

from simulator import InputError
from simulator.compiler import hex_digits, inlined, likely, outlined, unlikely, word_at
from simulator.plugins import Kind
from traces.file import TraceFile
from traces.parsing.columns import LARGEST_SIZE, Columns, put, sized_accesses
from traces.parsing.fields import (
    COMMA,
    NEWLINE,
    ZERO,
    decimal_field,
    ends_line,
    expect,
    gap,
    hex_field,
    skip_blanks,
    word,
    word_field,
)
from traces.parsing.text import (
    HEX,
    MALFORMED,
    Lines,
    TextFormat,
    head_lines,
    line_by_line,
    share_matching,
)

log = logging.getLogger("archsim.traces")

I, L, S, M, SUPERBLOCK = map(word, ["I", "L", "S", "M", "SB"])  # noqa: E741
_VALGRIND = r"(==|--|\*\*)[\d:. ]+\1"  # starts each of valgrind's own messages
_LAST_RECORD = re.compile(rb"(I  | [LSM] )[0-9a-f]{8,},\d+\s*$")

# The first three bytes of a line as lackey prints it, then its kind, looked up by the second byte.
_STARTS = np.full(256, -1, np.int64)
for _start, _kind in {b"I  ": Kind.FETCH, b" L ": Kind.LOAD, b" S ": Kind.STORE}.items():
    _STARTS[_start[1]] = int.from_bytes(_start, "little") << 8 | _kind


@outlined
def _parse_any_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    text = lines.text
    letter, at = word_field(text, skip_blanks(text, at))
    address, at = hex_field(text, gap(text, at))
    if letter == SUPERBLOCK and ends_line(text, at):
        return row
    size, at = decimal_field(text, expect(text, at, COMMA))
    if not ends_line(text, at) or not 0 <= size <= LARGEST_SIZE or letter not in (I, L, S, M):
        return MALFORMED
    if letter == M:
        row = put(out, row, Kind.LOAD, address, max(size, 1))
    kind = Kind.FETCH if letter == I else Kind.LOAD if letter == L else Kind.STORE
    return put(out, row, kind, address, max(size, 1))


@inlined
def _parse_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    """Nearly every line is exactly as lackey prints it, with a size of one digit."""
    text = lines.text
    start = _STARTS[text[at + 1]]
    address, digits = hex_digits(text, at + 3)
    rest = word_at(text, at + 3 + digits) & 0xFFFFFF
    size = rest - (COMMA | ZERO << 8 | NEWLINE << 16)
    if unlikely(start >> 8 != word_at(text, at) & 0xFFFFFF or digits == 0):
        return _parse_any_line(lines, at, out, row)
    if likely(size & 0xFF == 0 and 1 << 8 <= size <= 9 << 8):
        return put(out, row, start, address, size >> 8)
    return _parse_any_line(lines, at, out, row)


class Lackey(TextFormat):
    """The output of `valgrind --tool=lackey --trace-mem=yes`."""

    pattern = rf"[ilsm]\s+{HEX}\s*,\s*\d+|sb\s+{HEX}"
    expected = "a lackey record such as 'I  0401ab70,3' or ' L 1fff0004f8,8'"
    parse = line_by_line(_parse_line)

    @classmethod
    def recognise(cls, file: TraceFile) -> float:
        lines = head_lines(file)
        if any("lackey, an example valgrind tool" in line for line in lines[:100]):
            return 1.0
        return share_matching(f"{cls.pattern}|{_VALGRIND}.*", lines)

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        self.traits = sized_accesses(fetches=self.has_fetches("i"))
        # Valgrind's messages show that this is its standard error, which the program shares.
        self.has_messages = self.head_has(_VALGRIND)
        self.warned = False
        if self.head_has(rf"{_VALGRIND} counted") and not self.head_has(r"[ilsm]\s+\w+\s*,"):
            raise InputError(f"{file.label} has no accesses; run lackey with --trace-mem=yes")

    def odd_line(self, line: bytes, number: int) -> int:
        if re.match(rb"--\d+--\s+SCHED\[(?!1\])", line):
            raise InputError(
                f"{self.file.label} starts threads, and lackey does not say which one made an "
                "access; trace it with DynamoRIO's drmemtrace, whose output archsim reads"
            )
        if re.match(_VALGRIND.encode(), line.lstrip()) or line.startswith(b"SCHEDSETJMP"):
            return len(line)
        if not self.has_messages:
            return super().odd_line(line, number)
        if re.match(rb"I  | [LSM] |\s*[ILSMilsm]\s+\w+,\S*\s*$", line):
            self.refuse(line, number)
        if not self.warned:
            log.warning("%s: passing over the program's output, from line %d", self.name, number)
            self.warned = True
        # Output that does not end its line has the next record stuck to it.
        record = _LAST_RECORD.search(line, max(len(line) - 64, 1))
        return record.start() if record else len(line)
