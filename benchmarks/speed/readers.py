"""Each text reader against the lackey reader, in bytes a second, on the same real accesses."""

import collections
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.speed.harness import Bench, Row
from simulator.plugins import Kind, Source
from traces import Region, TraceFile, open_trace, write_trace
from traces.format import format_class
from traces.parsing.text import TextFormat

INSTRUCTIONS = 4_000_000
REPEATS = 4  # of the data accesses, so that every file is long
CORES = 4

# A line for a data access, from its step, the instructions before it, its PC, address and size,
# and whether it writes.
Line = Callable[[int, int, int, int, int, bool], str]
LINES: dict[str, Line] = {
    "dramsim3": lambda step, gap, pc, at, size, w: f"0x{at:X} {'WRITE' if w else 'READ'} {step}",
    "pinatrace": lambda step, gap, pc, at, size, w: f"{pc:#x}: {'RW'[w]} {at:#x}",
    "ramulator-cpu": lambda step, gap, pc, at, size, w: f"{gap} {at} {'RW'[w]}",
    "ramulator-memory": lambda step, gap, pc, at, size, w: f"{at:#x} {'RW'[w]}",
    "csv": lambda step, gap, pc, at, size, w: f"{pc:#x},{'RW'[w]},{at:#x},{size}",
    "cores": lambda step, gap, pc, at, size, w: f"{step % CORES} {'rw'[w]} {at:x}",
}
FIRST_LINE, LAST_LINE = {"csv": "pc,kind,address,size\n"}, {"pinatrace": "#eof\n"}


def _write(source: Source, format: str, path: Path) -> None:
    if format not in LINES:
        write_trace(source, path, format)
        return
    lines: list[str] = []
    for block in source.blocks():
        fetches = block.kind == Kind.FETCH
        data = np.flatnonzero(~fetches)
        step = np.cumsum(fetches)[data]
        pc = np.append(np.uint64(1), block.address[fetches])[step]
        gap, writes = np.diff(step, prepend=0), block.kind[data] == Kind.STORE
        fields = 10 * len(lines) + step, gap, pc, block.address[data], block.size[data], writes
        lines += map(LINES[format], *(field.tolist() for field in fields))
    body = "\n".join([*lines, ""]) * REPEATS
    path.write_text(FIRST_LINE.get(format, "") + body + LAST_LINE.get(format, ""))


def _parse(path: Path, format: str) -> None:
    reader = format_class(format)(TraceFile(path))
    assert isinstance(reader, TextFormat)
    collections.deque(reader.parsed(), maxlen=0)


def _split(path: Path, format: str) -> None:
    trace = open_trace(path, format)
    for thread in range(trace.threads):
        collections.deque(trace.blocks(thread), maxlen=0)


def rows(bench: Bench) -> Iterator[Row]:
    def rate(work: Callable[[Path, str], None], path: Path, format: str) -> float:
        return path.stat().st_size / bench.seconds(functools.partial(work, path, format))

    trace = bench.traces[0]
    lackey = rate(_parse, trace, "lackey")
    for format in ("din", "xdin", *LINES):
        path = bench.scratch / f"readers.{format}"
        _write(Region(open_trace(trace), limit=INSTRUCTIONS), format, path)
        yield Row(f"Parsing {format}", "bytes", rate(_parse, path, format), "lackey", lackey, 0.5)
        if format == "cores":
            work = "Parsing cores, and splitting its threads through a temporary file"
            yield Row(work, "bytes", rate(_split, path, format), "lackey", lackey, 0.5, threads=2)
