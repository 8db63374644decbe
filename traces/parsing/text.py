"""What the text formats share: finding lines, and feeding each to a compiled line parser."""

import codecs
import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar, NoReturn

import numpy as np

from simulator import InputError
from simulator.compiler import (
    Struct,
    Vector,
    alphanumeric_mask,
    byte_mask,
    compiled,
    inlined,
    popcount,
    trailing_zeros,
    unlikely,
)
from simulator.plugins import Block, Kind, Source
from traces.file import HEAD_BYTES, Stream, TraceFile
from traces.format import StreamFormat
from traces.parsing.columns import ColumnPool, Columns
from traces.parsing.fields import (
    BAD,
    HASH,
    LOWER_CASE,
    NEWLINE,
    RETURN,
    Text,
    is_blank,
    skip_blanks,
)
from traces.parsing.rereading import cut_short, late_fetch, rereadable
from traces.parsing.threads import SplitThreads, with_threads

MALFORMED = -1  # what a line parser returns in place of the next row
LONGEST_LINE = 2**20
MARGIN = 128  # on both sides of the text: `BAD` is in the first, wide loads reach into the second
WINDOW = 2048  # bytes whose line ends are found in one go
WINDOW_RECORDS = 2 * WINDOW  # no format makes more than two records of a byte

HEX = r"(?:0x)?[0-9a-f]+"
NUMBER = r"(?:0x[0-9a-f]+|\d+)"
NOT_DECIMAL = r"0\d+|\d*[a-f][0-9a-f]*"  # or not plainly so
ADVICE = "name the format with --format, or describe the lines with --columns"


class Lines(Struct):
    """Text on its way through a parser."""

    text: Text
    ends: Vector[np.int32]  # of the lines in one window
    layout: Vector[np.int64]  # whatever the format tells its line parser
    codes: Vector[np.int64]  # and a `vocabulary`, if that differs between files
    comments: bool = True  # `#` starts one
    at: int = MARGIN  # the start of the next line
    end: int = MARGIN
    number: int = 1  # of that line
    stopped_at: int = 0  # the end of that line, if the parser refused it


LineParser = Callable[[Lines, int, Columns, int], int]
Parser = Callable[[Lines, Columns, int], int]


@inlined
def _find_ends(lines: Lines, start: int, stop: int) -> int:
    """List the line ends in a window: LF, or a CR that no LF follows. Returns how many."""
    text, ends, count = lines.text, lines.ends, 0
    for at in range(start, stop, 64):
        found = byte_mask(text, at, NEWLINE)
        returns = byte_mask(text, at, RETURN)
        if unlikely(returns != 0):
            found |= returns & ~byte_mask(text, at + 1, NEWLINE)
        if unlikely(stop - at < 64):
            found &= (1 << (stop - at)) - 1
        row, count = count, count + popcount(found)
        while True:  # in sixes, needed or not, so that the branch is predictable
            for offset in range(6):
                ends[row + offset] = at + trailing_zeros(found)
                found &= found - 1
            row += 6
            if found == 0:
                break
    return count


def line_by_line(parse_line: LineParser) -> Parser:
    """A parser of many lines, from one of a single line.

    `parse_line(lines, at, out, row)` puts the records of the line at `lines.text[at]` into `out`
    from `row` on, and returns the next row or `MALFORMED`. Blank lines and comments may fail.
    """

    @compiled
    def parse(lines: Lines, out: Columns, row: int) -> int:
        at = window = lines.at
        while window < lines.end and row + WINDOW_RECORDS <= len(out.kind):
            count = _find_ends(lines, window, min(window + WINDOW, lines.end))
            for line in range(count):
                after = parse_line(lines, at, out, row)
                if unlikely(after < 0):
                    data = not lines.comments and lines.text[skip_blanks(lines.text, at)] == HASH
                    if data or not is_blank(lines.text, at):
                        lines.at, lines.stopped_at = at, lines.ends[line]
                        lines.number += line
                        return row
                    after = row
                row, at = after, lines.ends[line] + 1
            lines.number += count
            window += WINDOW
        lines.at = at
        return row

    return parse


@compiled
def _has_word(lines: Lines, initial: int, length: int) -> bool:
    """Whether a word may start so, in either case, and be this long. Quicker than parsing."""
    text, found = lines.text, 0
    for at in range(lines.at, lines.end, 64):
        starts = byte_mask(text, at, initial) | byte_mask(text, at, initial ^ LOWER_CASE)
        if starts:
            after = min(at + length, lines.end)  # a long word must not reach past the margin
            found |= starts & ~(alphanumeric_mask(text, at - 1) | alphanumeric_mask(text, after))
    return found != 0


def _holds_fetch(out: Columns, count: int) -> bool:
    return bool((out.kind[:count] == Kind.FETCH.value).any())


def whole_lines(file: TraceFile) -> list[bytes]:
    """Those in the file's head, with their ends."""
    lines = file.head.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    return lines[:-1] if len(file.head) == HEAD_BYTES else lines


def first_line(file: TraceFile) -> str:
    """For messages. A comment is passed over, unless there is nothing else."""
    lines = [line.strip() for line in file.head.removeprefix(codecs.BOM_UTF8).strip().splitlines()]
    first = next((line for line in lines if line and line[0] != HASH), b"".join(lines[:1]))
    return first[:80].decode(errors="replace")


@functools.lru_cache(maxsize=1)
def head_lines(file: TraceFile) -> list[str]:
    """The file's first lines, stripped and in lower case, without blank ones and comments."""
    lines = (line.partition(b"#")[0].strip().lower() for line in whole_lines(file))
    return [line.decode(errors="replace") for line in lines if line]


def share_matching(pattern: str, lines: list[str]) -> float:
    sample = lines[:1000]
    return sum(map(bool, map(re.compile(pattern).fullmatch, sample))) / max(len(sample), 1)


def shows_hex(numbers: Iterable[str]) -> bool:
    """Whether any has a hex letter and no `0x`. `1e5` shows nothing, as it may be 100,000."""
    return any(re.fullmatch(r"(?!\d+e\d+$)\d*[a-f][0-9a-f]*", number) for number in numbers)


def doubt_hex(addresses: Iterable[str], enough: int = 16) -> str | None:
    """A `doubt` for a format of hex addresses, if enough differ and none looks like one."""
    distinct = set(addresses)
    decimal = len(distinct) >= enough and all(re.fullmatch(r"0|[1-9]\d*", n) for n in distinct)
    return "its addresses may be decimal" if decimal else None


class TextFormat(StreamFormat):
    """A format with a line per access."""

    pattern: ClassVar[str]  # matches one of `head_lines`
    expected: str  # what a line holds, for messages
    parse: ClassVar[Parser]
    layout: tuple[int, ...] = ()
    codes: Vector[np.int64] = np.empty(0, np.int64)
    comments = True
    pc_column = thread_column = False
    renumber_threads = True

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        # What comes before the first record and is not for the parser.
        self.preamble = codecs.BOM_UTF8 if file.head.startswith(codecs.BOM_UTF8) else b""

    @classmethod
    def recognise(cls, file: TraceFile) -> float:
        return share_matching(cls.pattern, head_lines(file))

    @classmethod
    def head_rows(cls, file: TraceFile) -> list[list[str]]:
        """The words of each of the first lines that fits."""
        return [line.split() for line in head_lines(file) if re.fullmatch(cls.pattern, line)]

    def has_fetches(self, *words: str) -> bool:
        """Whether any line is a fetch. Text with none of these `words`, if given, is not parsed."""
        lines, out = self._lines(), Columns.empty(4 * WINDOW_RECORDS)
        self.file, shapes = rereadable(self.file), {(ord(word[0]), len(word)) for word in words}
        # Faults are left to the reading itself, which may stop before them.
        with contextlib.suppress(InputError), self.file.stream() as stream:
            for _ in self._refill(lines, stream):
                possible = not words or any(_has_word(lines, *shape) for shape in shapes)
                if possible and self._find_fetch(lines, out):
                    return True
        return False

    def _find_fetch(self, lines: Lines, out: Columns) -> bool:
        while lines.at < lines.end:
            if _holds_fetch(out, self._parse_block(lines, out, lambda line, _: len(line))):
                return True
        return False

    def _refuse_late_fetch(self, lines: Lines, out: Columns, at: int, number: int) -> NoReturn:
        """Parse again from `at`, a line at a time, to learn which one it is."""
        for line in lines.text[at : lines.end].tobytes().splitlines(keepends=True):
            lines.at, lines.end = at, at + len(line)
            if self._find_fetch(lines, out):
                break
            at, number = at + len(line), number + 1
        place = f"{self.file.label}, line {number}"
        raise InputError(f"{late_fetch(place)}, or leave fetches out with `skip` in --columns")

    def head_has(self, pattern: str) -> bool:
        return any(map(re.compile(pattern).match, head_lines(self.file)))

    def odd_line(self, line: bytes, number: int) -> int:
        """Deal with a line that the parser refused: raise, or say how many bytes to pass over."""
        comment = self.comments and line.lstrip().startswith(b"#")
        return len(line) if comment else self.refuse(line, number)

    def refuse(self, line: bytes, number: int) -> NoReturn:
        shown = line[:80].decode(errors="replace").strip()
        place = f"{self.file.label}, line {number}"
        advice = f"; if the file is something else, {ADVICE}" * self.guessed
        raise InputError(f"{place}: expected {self.expected}, not {shown!r}{advice}")

    def finish(self, last_line: bytes) -> None:
        """Called at the end of the file."""

    def source(self) -> Source:
        if not self.thread_column:
            return self
        merged = with_threads(self.parsed(), self.pc_column)
        return SplitThreads(self, merged, self.renumber_threads)

    def read(self) -> Iterator[Block]:
        for out, count in self.parsed():
            yield out.block(count, self.pc_column)

    def parsed(self) -> Iterator[tuple[Columns, int]]:
        """Columns and how many rows are filled. They are reused unless a view of them is kept."""
        lines, pool, empty = self._lines(), ColumnPool(), True
        with self.file.stream() as stream:
            for _ in self._refill(lines, stream):
                while lines.at < lines.end:
                    out, at, number = pool.take(), lines.at, lines.number
                    if count := self._parse_block(lines, out, self.odd_line):
                        if cut_short(self.file) and _holds_fetch(out, count):
                            self._refuse_late_fetch(lines, out, at, number)
                        empty = False
                        yield out, count
        if empty and (first := first_line(self.file)):
            raise InputError(
                f"{self.file.label} has text but no record. It starts {first!r}; "
                "if that is one, describe it with --columns"
            )
        last = lines.text[max(lines.end - 256, MARGIN) : lines.end].tobytes()
        self.finish(b"".join(last.strip().splitlines()[-1:]))

    def _lines(self) -> Lines:
        text = np.zeros(LONGEST_LINE + 2 * MARGIN, np.uint8)
        text[BAD] = ord("?")
        ends, layout = np.empty(WINDOW + 8, np.int32), np.array(self.layout, np.int64)
        return Lines(text=text, ends=ends, layout=layout, codes=self.codes, comments=self.comments)

    def _parse_block(
        self, lines: Lines, out: Columns, odd_line: Callable[[bytes, int], int]
    ) -> int:
        count = type(self).parse(lines, out, 0)
        while lines.stopped_at:
            line = lines.text[lines.at : lines.stopped_at].tobytes()
            lines.at += odd_line(line, lines.number)
            lines.stopped_at = 0
            count = type(self).parse(lines, out, count)
        return count

    def _refill(self, lines: Lines, stream: Stream) -> Iterator[None]:
        """Each step leaves the next whole lines between `lines.at` and `lines.end`."""
        stream.fill(bytearray(self.preamble))
        lines.number += len(re.findall(rb"\r\n?|\n", self.preamble))
        text, kept = lines.text[MARGIN:], 0
        while (filled := kept + stream.fill(text[kept:LONGEST_LINE])) == LONGEST_LINE:
            # The last byte waits, as it may be half of a CR LF.
            whole = _last_line_end(text[:filled]) + 1
            if not whole:
                place = f"{self.file.label}, line {lines.number}"
                raise InputError(f"{place}: a line may have at most {LONGEST_LINE - 2} bytes")
            lines.at, lines.end = MARGIN, MARGIN + whole
            self.file.note_progress(stream)
            yield
            kept = filled - whole
            text[:kept] = text[whole:filled]
        text[filled] = NEWLINE
        lines.at, lines.end = MARGIN, MARGIN + filled + 1
        self.file.note_progress(stream)
        yield


def _last_line_end(text: Text) -> int:
    """Of the lines that end before the last byte, or -1."""
    for start in (len(text) - 256, 0):
        tail = text[start:].tobytes().replace(b"\r\n", b" \n")[:-1]
        if (end := max(tail.rfind(b"\n"), tail.rfind(b"\r"))) >= 0:
            return start + end
    return -1
