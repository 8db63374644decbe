"""Pin's pinatrace: `PC: R|W address`, to which its variants add a size or a thread."""

import logging
import re

from simulator.compiler import inlined, likely, word_at
from simulator.plugins import Traits
from traces.file import TraceFile
from traces.parsing.columns import LARGEST_SIZE, Columns, put
from traces.parsing.fields import (
    BAD,
    UNPADDED,
    Text,
    based_field,
    decimal_field,
    ends_field,
    ends_line,
    expect,
    gap,
    hex_field,
    read_or_write,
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
    shows_hex,
)

log = logging.getLogger("archsim.traces")

PCS, BASE, SIZES, THREADS = range(4)  # in the layout
COLON, SEMICOLON = b":;"
_TID = word("TID")
_NULL = int.from_bytes(b"(nil)", "little")  # how C prints address 0


@inlined
def _address(text: Text, at: int, base: int) -> tuple[int, int]:
    value, after = based_field(text, at, base)
    if likely(after != BAD) or word_at(text, at) & 0xFFFFFFFFFF != _NULL:
        return value, after
    return 0, at + 5


@inlined
def _thread(text: Text, at: int) -> tuple[int, int]:
    """From `; TID: n`, after whatever value comes first."""
    while text[at] != SEMICOLON and not ends_line(text, at):
        if at == BAD:
            return 0, BAD
        at += 1
    label, at = word_field(text, expect(text, at, SEMICOLON))
    return decimal_field(text, expect(text, at, COLON) if label == _TID else BAD)


@inlined
def _parse_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    text, layout, size = lines.text, lines.layout, 1
    at = skip_blanks(text, at)
    if layout[PCS]:
        out.pc[row], at = hex_field(text, at)
        at = expect(text, at, COLON)
    kind, at = read_or_write(text, at)
    address, at = _address(text, gap(text, at), layout[BASE])
    if layout[SIZES]:
        size, at = decimal_field(text, gap(text, at))
    if layout[THREADS]:
        if not ends_field(text, at) and text[at] != SEMICOLON:
            return MALFORMED
        out.thread[row], at = _thread(text, at)
    # The value that follows a size is of no use.
    whole = ends_field(text, at) if layout[SIZES] else ends_line(text, at)
    if not whole or not 0 <= size <= LARGEST_SIZE:
        return MALFORMED
    return put(out, row, kind, address, max(size, 1))


def _bare_addresses(file: TraceFile) -> list[str]:
    """Those whose base matters, in the first lines that have no PC and no `0x`."""
    return re.findall(r"(?m)^[rw]\s+(\d[0-9a-f]+|[a-f][0-9a-f]*)\b", "\n".join(head_lines(file)))


class Pinatrace(TextFormat):
    """The output of Pin's pinatrace example, in its common variants."""

    pattern = rf"{HEX}\s*:\s*[rw]\s+({HEX}|\(nil\))([\s;].*)?|[rw]\s+{HEX}\s*(;\s*tid.*)?"
    parse = line_by_line(_parse_line)

    @classmethod
    def doubt(cls, file: TraceFile) -> str | None:
        """Hex addresses would show a letter, unless they are few and short."""
        bare = set(_bare_addresses(file))
        if 0 < len(bare) < 16 and max(map(len, bare)) < 10 and not shows_hex(bare):
            return "its addresses may be hex"
        return None

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)

        def usual(pattern: str) -> bool:
            return share_matching(pattern, head_lines(file)) > 0.5

        self.pc_column = pcs = usual(r"\w+\s*:.*")
        self.thread_column = usual(r".*;\s*tid.*")
        sizes = usual(r"(\w+\s*:\s*)?[rw]\s+[^\s;]+\s+\d.*")
        # Only the variant without PCs has been seen to print decimal addresses.
        in_hex = pcs or shows_hex(_bare_addresses(file))
        self.layout = (pcs, 16 if in_hex else UNPADDED, sizes, self.thread_column)
        self.traits = Traits(pcs=pcs, sizes=sizes)
        example = "0x400526: " * pcs + "R 0x601040" + " 8" * sizes + "; TID: 0" * self.thread_column
        self.expected = f"a record like the first ones, such as {example!r}"
        if not in_hex:
            self.expected += " (an address such as 0100 or 1e5 is ambiguous without --columns)"

    def finish(self, last_line: bytes) -> None:
        if self.pc_column and b"#eof" not in last_line.lower().replace(b" ", b""):
            log.warning("%s does not end with #eof, so it may be truncated", self.file.label)
