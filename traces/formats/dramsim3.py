"""DRAMsim3's requests: `hex-address operation cycle`."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from simulator.compiler import Vector, compiled, inlined
from simulator.plugins import Block, Kind, Source, Traits, is_access, is_fetch
from traces.export import LONGEST_OUTPUT_LINE, exporting, write_bytes, write_decimal, write_hex
from traces.file import TraceFile
from traces.parsing.columns import BLOCK_RECORDS, Columns, put
from traces.parsing.fields import (
    NEWLINE,
    UNKNOWN,
    Text,
    decimal_field,
    ends_line,
    gap,
    hex_field,
    meaning,
    skip_blanks,
    vocabulary,
    word,
    word_field,
)
from traces.parsing.text import HEX, MALFORMED, Lines, TextFormat, doubt_hex, line_by_line

log = logging.getLogger("archsim.traces")

# DRAMsim3 takes any word that it does not know, even W, for a read. That hides mistakes.
_READS = "READ R RD P_MEM_RD P_FETCH IFETCH P_LOCK_RD"
_WRITES = "WRITE W WR P_MEM_WR P_LOCK_WR BOFF"
_OPERATIONS = vocabulary(
    dict.fromkeys(map(word, _READS.split()), Kind.LOAD)
    | dict.fromkeys(map(word, _WRITES.split()), Kind.STORE)
)
_PREFIX, _READ, _WRITE = (np.frombuffer(text, np.uint8) for text in (b"0x", b" READ ", b" WRITE "))


@inlined
def _parse_line(lines: Lines, at: int, out: Columns, row: int) -> int:
    text = lines.text
    address, at = hex_field(text, skip_blanks(text, at))
    operation, at = word_field(text, gap(text, at))
    cycle, at = decimal_field(text, gap(text, at))
    kind = meaning(_OPERATIONS, operation)
    if not ends_line(text, at) or kind == UNKNOWN or cycle < 0:
        return MALFORMED
    row = put(out, row, Kind.TIME, cycle, 1)
    return put(out, row, kind, address, 1)


@compiled
def _encode(
    kind: Vector[np.uint8], address: Vector[np.int64], cycle: Vector[np.int64], text: Text
) -> int:
    at = 0
    for row in range(len(kind)):
        at = write_hex(text, write_bytes(text, at, _PREFIX), address[row])
        at = write_bytes(text, at, _WRITE if kind[row] in (Kind.STORE, Kind.WRITEBACK) else _READ)
        at = write_decimal(text, at, cycle[row])
        text[at] = NEWLINE
        at += 1
    return at


def _with_cycles(
    blocks: Iterable[Block], traits: Traits
) -> Iterator[tuple[Block, Vector[np.int64]]]:
    """Each record's cycle: its time if there is one, and otherwise its step."""
    now = 0 if traits.times else -1
    for block in filter(len, blocks):
        if traits.times:
            stamps = block.kind == Kind.TIME
            cycle = np.append(now, block.address[stamps].view(np.int64))[np.cumsum(stamps)]
        else:
            cycle = now + np.cumsum(block.steps(traits))
        now = int(cycle[-1])
        if traits.ticks_per_second:
            cycle = (cycle / (traits.ticks_per_second / 1e9)).astype(np.int64)
        yield block, np.maximum(cycle, 0)


class Dramsim3(TextFormat):
    """DRAMsim3's timed memory requests."""

    pattern = rf"(?!\d{{1,4}}\s+[rw]\s){HEX}\s+[a-z_]*[g-z][a-z_]*\s+\d+"  # but not `0 r 10`
    expected = "a hex address, READ or WRITE, and a cycle, such as '0x2000D5C0 READ 30'"
    parse = line_by_line(_parse_line)
    traits = Traits(times=True, filtered=True)
    suffixes = (".dramsim3",)

    @classmethod
    def doubt(cls, file: TraceFile) -> str | None:
        rows = cls.head_rows(file)
        cycles = [float(row[2]) for row in rows]
        sizes = len(rows) > 1 and set(cycles) <= {1, 2, 4, 8, 16, 32, 64, 128}
        if sizes or cycles != sorted(cycles):
            return "its last column may not be a time"
        if all(len(row[1]) <= 2 for row in rows):
            return "DRAMsim3 spells out READ and WRITE"
        return doubt_hex((row[0] for row in rows), enough=2)

    @classmethod
    def write(cls, source: Source, path: Path) -> None:
        traits = source.traits
        requests = [*filter(is_access, Kind), Kind.WRITEBACK]
        requests += [] if traits.fetches else [Kind.FETCH]
        keeps = [*requests, *filter(is_fetch, Kind), Kind.COMPUTE, Kind.TIME]
        text = np.empty(BLOCK_RECORDS * LONGEST_OUTPUT_LINE, np.uint8)
        with exporting(source, path, "DRAMsim3's format", keeps) as (blocks, out):
            for block, cycle in _with_cycles(blocks, traits):
                rows = np.isin(block.kind, requests)
                address = block.address[rows].view(np.int64)
                out.write(text[: _encode(block.kind[rows], address, cycle[rows], text)].data)
        if not traits.times or traits.ticks_per_second:
            unit = (
                "nanosecond" if traits.times else "instruction" if traits.instructions else "access"
            )
            log.warning("%s has no memory cycles: wrote one cycle for each %s", source.name, unit)
        if not traits.filtered:
            log.warning("no cache has filtered %s: every load and store is a request", source.name)
