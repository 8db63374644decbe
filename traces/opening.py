"""Opening a trace: finding its format, by name or from its contents."""

import codecs
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simulator import InputError
from simulator.plugins import Block, Source, Turns, look_up, registered
from traces.file import TraceFile
from traces.format import Format
from traces.text import head_lines


class Trace(Source):
    """An opened trace. Its pickle holds only its path and format."""

    def __init__(self, file: TraceFile, format: str, records: Source) -> None:
        self.file, self.format, self.records = file, format, records
        self.name, self.traits, self.threads = file.name, records.traits, records.threads

    def __repr__(self) -> str:
        return f"open_trace({self.file.label!r}, format={self.format!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.file.is_pipe:
            raise InputError(f"{self.file.label} can be read only once; save it to a file first")
        return open_trace, (self.file.path, self.format)

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        return self.records.blocks(thread, start)

    def order(self) -> Iterator[Turns] | None:
        return self.records.order()

    def files(self) -> list[Path]:
        return self.records.files()

    def progress(self) -> float | None:
        return self.records.progress()


def open_trace(path: str | os.PathLike[str], format: str | None = None) -> Trace:
    """A trace file, folder or pipe as a source; `-` is standard input.

    `format` is a registered name or `file.py:Class`. Without it, the contents decide.
    """
    file = TraceFile(path)
    _refuse_wrappers(file)
    format = format or _recognise(file)
    reader = look_up("format", format)
    if not issubclass(reader, Format):
        raise InputError(f"{format} is not a trace format: it must subclass traces.Format")
    return Trace(file, format, reader(file).source())


def sample_trace() -> Trace:
    """300,000 lines of lackey's trace of `gzip -9`."""
    return open_trace(Path(__file__).parent / "samples" / "gzip.lackey.xz")


def _refuse_wrappers(file: TraceFile) -> None:
    """A headerless format would read these as records."""
    if file.head[257:265] in (b"ustar\x0000", b"ustar  \x00"):
        raise InputError(f"{file.label} is a tar archive; unpack it with `tar -xf` first")
    if file.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not any(
        file.head[3:64:2] if file.head[0] == 0xFF else file.head[2:64:2]
    ):
        raise InputError(f"{file.label} is UTF-16 text; save it as UTF-8")


def _recognise(file: TraceFile) -> str:
    fits = {name: look_up("format", name).recognise(file) for name in registered("format")}
    best = max(fits.values())
    candidates = [name for name, fit in fits.items() if fit == best]
    if best >= 0.5 and len(candidates) == 1:
        return candidates[0]
    if best >= 0.5:
        raise InputError(
            f"{file.label} could be {' or '.join(candidates)}; say which with --format"
        )
    if file.is_folder:
        raise InputError(f"{file.label} is a folder with no drmemtrace files; name a trace file")
    if len(file.head) < 4096 and not head_lines(file):
        return "din"  # an empty trace, in any text format
    raise InputError(
        f"{file.label} is not a trace in a recognised format; "
        f"--format takes {', '.join(fits)}, or your own file.py:Class"
    )
