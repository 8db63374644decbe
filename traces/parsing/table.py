"""One compiled parser for lines whose columns are known only when the file is opened."""

import enum
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from simulator.compiler import inlined, likely, unlikely
from simulator.plugins import Kind, Operation, Traits
from traces.parsing.columns import LARGEST_SIZE, Columns, put
from traces.parsing.fields import (
    BAD,
    COMMA,
    HASH,
    LOWER_CASE,
    NEWLINE,
    RETURN,
    SPACE,
    TAB,
    UNKNOWN,
    Text,
    based_field,
    ends_line,
    has_hex_prefix,
    hex_field,
    id_field,
    is_blank,
    meaning,
    skip_blanks,
    small_field,
    vocabulary,
)
from traces.parsing.text import MALFORMED, Lines, TextFormat, line_by_line

QUOTE = ord('"')
MODIFY, NO_RECORD = len(Kind), len(Kind) + 1  # what a code may stand for, besides a Kind
READS_AND_WRITES: dict[str, int] = {
    **dict.fromkeys(["r", "rd", "read", "l", "ld", "load"], Kind.LOAD),
    **dict.fromkeys(["w", "wr", "write", "s", "st", "store"], Kind.STORE),
}
_IN_CODE = np.array([bytes([byte]).isalnum() or byte == ord("_") for byte in range(256)])
_KEY_MASK = 2**54 - 1


class Role(enum.IntEnum):
    ADDRESS = 0
    PC = 1
    KIND = 2
    SIZE = 3
    THREAD = 4
    TIME = 5
    GAP = 6  # the instructions before the access
    INSTRUCTIONS = 7  # those, and the access
    SKIP = 8
    MARK = 9  # one fixed character
    REST = 10  # whatever is left of the line


class Column(NamedTuple):
    role: Role
    base: int = 0  # see `based_field`
    optional: bool = False  # the line may end before it
    mark: int = 0  # a MARK's character, or the one that ends a SKIP
    touches: bool = False  # nothing need separate it from the column before


# The layout is the separator, then the fields of each column.
_BASE, _OPTIONAL, _MARK, _TOUCHES, _FIELDS = range(1, 6)


def _key(code: str) -> int:
    """What `_code` returns for this code."""
    key = 0
    for byte in code.encode():
        key = key * 257 + (byte | LOWER_CASE) & _KEY_MASK
    return key


@inlined
def _code(text: Text, at: int) -> tuple[int, int]:
    """A hash of one character and the letters and digits after it, in either case."""
    if unlikely(text[at] <= SPACE):
        return 0, BAD
    key = np.int64(text[at] | LOWER_CASE)
    while _IN_CODE[text[at + 1]]:
        at += 1
        key = key * 257 + (text[at] | LOWER_CASE) & _KEY_MASK
    return int(key), at + 1


@inlined
def _padding(text: Text, at: int, separator: int) -> int:
    if separator == SPACE:
        return skip_blanks(text, at)
    while text[at] in (SPACE, TAB, QUOTE) and text[at] != separator:
        at += 1
    return at


@inlined
def _cell_start(text: Text, at: int, separator: int, role: int) -> int:
    """A cell that is skipped keeps its opening quote, which may hide a separator."""
    return at if role == Role.SKIP and separator != SPACE else _padding(text, at, separator)


@inlined
def _next_cell(text: Text, at: int, separator: int, touches: bool) -> int:
    """Where the separator is a space, it stands for blanks or a comma."""
    after = _padding(text, at, separator)
    if text[after] == (COMMA if separator == SPACE else separator):
        return after + 1
    return after if separator == SPACE and (touches or after > at) else BAD


@inlined
def _skip_cell(text: Text, at: int, separator: int, mark: int) -> int:
    if separator == SPACE:
        start = at
        while text[at] > SPACE and text[at] != COMMA and text[at] != mark:
            at += 1
        return BAD if at == start and text[at] <= SPACE else at
    quoted = False
    while text[at] not in (NEWLINE, RETURN) and (quoted or text[at] != separator):
        quoted ^= text[at] == QUOTE
        at += 1
    return BAD if quoted else at


@inlined
def _count(text: Text, at: int, base: int) -> tuple[int, int]:
    return hex_field(text, at) if base == 16 or has_hex_prefix(text, at) else small_field(text, at)


@inlined
def _parse_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    text, layout, separator = lines.text, lines.layout, lines.layout[0]
    address, pc, kind, size, thread, time, gap = 0, 0, Kind.LOAD.value, 1, 0, -1, 0
    column = 1
    if unlikely(text[at] <= HASH):
        first = skip_blanks(text, at) if separator == SPACE else at
        if text[first] == HASH and lines.comments and (separator == SPACE or is_blank(text, at)):
            return row
        at = _cell_start(text, at, separator, layout[column])
    while True:
        role, base = layout[column], layout[column + _BASE]
        if role <= Role.PC:
            value, at = based_field(text, at, base)
            address, pc = (value, pc) if role == Role.ADDRESS else (address, value)
        elif role == Role.KIND:
            key, at = _code(text, at)
            kind = meaning(lines.codes, key)
            if unlikely(kind == NO_RECORD):
                return row
        elif role == Role.SIZE:
            size, at = _count(text, at, base)
        elif role == Role.THREAD:
            thread, at = hex_field(text, at) if base == 16 else id_field(text, at)
        elif role <= Role.INSTRUCTIONS:
            value, at = _count(text, at, base)
            if unlikely(value < (role == Role.INSTRUCTIONS)):
                return MALFORMED
            value -= role == Role.INSTRUCTIONS
            time, gap = (value, gap) if role == Role.TIME else (time, value)
        elif role == Role.SKIP:
            at = _skip_cell(text, at, separator, layout[column + _MARK])
        elif role == Role.MARK:
            at = at + 1 if text[at] == layout[column + _MARK] else BAD
        else:
            while text[at] not in (NEWLINE, RETURN):
                at += 1
        column += _FIELDS
        if column == len(layout):
            break
        if likely(text[at] == separator and text[at + 1] > COMMA):
            at += 1
        elif layout[column + _OPTIONAL] and ends_line(text, at):
            break
        else:
            after = _next_cell(text, at, separator, layout[column + _TOUCHES] != 0)
            if at == BAD or after == BAD:
                return MALFORMED
            at = _cell_start(text, after, separator, layout[column])
    if unlikely(text[at] != NEWLINE):
        at = _padding(text, at, separator)
        while text[at] == separator:
            at += 1
        if not ends_line(text, at):
            return MALFORMED
    if unlikely(kind == Kind.COMPUTE):
        gap, size = gap + address if address >= 0 else -1, 1
    if unlikely(kind == UNKNOWN or gap < 0 or not 0 < size <= LARGEST_SIZE):
        return MALFORMED
    if time >= 0:
        row = _put(out, row, Kind.TIME, time, 1, pc, thread)
    if gap:
        row = _put(out, row, Kind.COMPUTE, gap, Operation.INTEGER, pc, thread)
    if unlikely(kind == MODIFY):
        row, kind = _put(out, row, Kind.LOAD, address, size, pc, thread), Kind.STORE.value
    return row if kind == Kind.COMPUTE else _put(out, row, kind, address, size, pc, thread)


@inlined
def _put(out: Columns, row: int, kind: int, address: int, size: int, pc: int, thread: int) -> int:
    out.pc[row], out.thread[row] = pc, thread
    return put(out, row, kind, address, size)


class TableFormat(TextFormat):
    """A text format that learns its columns from a header or from the user."""

    parse = line_by_line(_parse_line)

    def describe(self, columns: Sequence[Column], codes: Mapping[str, int], separator: str) -> None:
        """Set the layout and the traits. `codes` has what each code of the kind stands for."""
        self.layout = (ord(separator), *(field for column in columns for field in column))
        self.codes = vocabulary({_key(code): kind for code, kind in codes.items()})
        roles, kinds = {column.role for column in columns}, codes.values()
        words = [code for code, kind in codes.items() if kind == Kind.FETCH]
        # A code that touches fixed text need not look like a word.
        touching = any(column.touches for column in columns if column.role == Role.KIND)
        fetches = bool(words) and (self.has_fetches() if touching else self.has_fetches(*words))
        counts = Kind.COMPUTE in kinds or bool(roles & {Role.GAP, Role.INSTRUCTIONS})
        self.pc_column, self.thread_column = Role.PC in roles and not fetches, Role.THREAD in roles
        self.traits = Traits(
            fetches=fetches,
            instructions=fetches or counts,
            pcs=fetches or Role.PC in roles,
            sizes=Role.SIZE in roles,
            times=Role.TIME in roles,
        )
