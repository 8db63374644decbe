"""Opening a trace: finding its format, by name or from its contents."""

import dataclasses
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from simulator import InputError, unknown_name
from simulator.plugins import Block, Source, Symbols, Turns, registered
from simulator.plugins.paths import CodePath
from traces.file import TraceFile
from traces.format import format_by_suffix, format_class
from traces.parsing.described import Described
from traces.parsing.text import first_line, head_lines, share_matching

log = logging.getLogger("archsim.traces")


class Sample(NamedTuple):
    """A trace that comes with archsim."""

    file: Path
    description: str


_FOLDER = Path(__file__).parent / "samples"
SAMPLES = {
    "gzip-sample": Sample(
        _FOLDER / "gzip.lackey.xz", "300,000 lines of lackey's trace of `gzip -9`."
    ),
    "awk-sample": Sample(
        _FOLDER / "awk.h5", "250,000 instructions of `mawk`, with registers, classes and branches."
    ),
}
_EXAMPLE = "--columns, as in --columns 'time kind:0=load,1=store address:hex skip'"


class _Reading(NamedTuple):
    """All that decides a trace's records and traits, besides its bytes."""

    format: str
    columns: str | None
    filtered: bool | None
    guessed: bool


class Trace(Source):
    """An opened trace. Its pickle holds only its path and how to read it."""

    def __init__(self, file: TraceFile, reading: _Reading) -> None:
        self.file, self.format, self._reading = file, reading.format, reading
        columns = reading.columns
        reader = format_class(self.format)(file) if columns is None else Described(file, columns)
        reader.guessed = reading.guessed
        self.records = records = reader.source()
        self.name, self.traits, self.threads = file.name, records.traits, records.threads
        self.seeks = records.seeks
        if reading.filtered is None:
            self.may_be_requests = reader.may_be_requests
        else:
            self.traits = dataclasses.replace(self.traits, filtered=reading.filtered)

    def __repr__(self) -> str:
        format, columns, filtered, _ = self._reading
        how = f"format={format!r}" if columns is None else f"columns={columns!r}"
        return f"open_trace({self.file.label!r}, {how}{f', {filtered=}' * (filtered is not None)})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.file.is_pipe:
            raise InputError(f"{self.file.label} can be read only once; save it to a file first")
        return _reopen, (self.file.path, *self._reading)

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        return self.records.blocks(thread, start)

    def paths(self, thread: int = 0, start: int = 0) -> Iterator[Block | CodePath]:
        return self.records.paths(thread, start)

    @property
    def symbols(self) -> Symbols | None:
        return self.records.symbols

    def order(self) -> Iterator[Turns] | None:
        return self.records.order()

    def again(self) -> Source | None:
        return None if self.file.is_pipe else self

    def files(self) -> list[Path]:
        return self.records.files() or [self.file.path]

    def progress(self) -> float | None:
        return self.records.progress()

    def outcomes(self) -> Mapping[str, Any]:
        return self.records.outcomes()


def _reopen(path: Path, *reading: Any) -> Trace:
    return Trace(TraceFile(path), _Reading(*reading))


def open_trace(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    columns: str | None = None,
    filtered: bool | None = None,
) -> Trace:
    """A trace file, folder or pipe as a source.

    `-` is standard input, and `gzip-sample` and `awk-sample` are the sample traces unless a file
    has that name.
    `format` is a registered name or `file.py:Class`, and `columns` describes the lines of any
    other text, as in `kind:0=load,1=store address:hex`. With neither, the contents decide.
    `filtered` says whether the trace holds a cache's misses, whatever its format suggests.
    """
    if format and columns is not None:
        raise InputError("give --format or --columns, not both")
    if not isinstance(filtered, bool | None):
        raise InputError(f"filtered is True, False or None, not {filtered!r}")
    file = TraceFile(SAMPLES[os.fspath(path).lower()].file if is_sample(path) else path)
    chosen = format or (_recognise(file) if columns is None else "columns")
    guessed = not format and columns is None and chosen != format_by_suffix(file.path)
    return Trace(file, _Reading(chosen, columns, filtered, guessed))


def sample_trace(name: str = "gzip-sample") -> Trace:
    """A trace that comes with archsim: `gzip-sample`, or `awk-sample`, which has registers."""
    if name not in SAMPLES:
        raise unknown_name("sample trace", name, SAMPLES)
    return open_trace(SAMPLES[name].file)


def is_sample(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower() in SAMPLES and not Path(path).exists()


def _recognise(file: TraceFile) -> str:
    fits = {name: format_class(name).recognise(file) for name in registered("format")}
    named = format_by_suffix(file.path)
    if named and fits[named] >= 0.5:
        return named
    best = max(fits.values())
    candidates = [name for name, fit in fits.items() if fit == best >= 0.5]
    doubt = format_class(candidates[0]).doubt(file) if len(candidates) == 1 else None
    if len(candidates) == 1 and not doubt:
        return candidates[0]
    if file.is_folder:
        raise InputError(f"{file.label} is a folder with no drmemtrace files; name a trace file")
    if share_matching(r"[rw]\s+\d+(,\d+)+", head_lines(file)) >= 0.5:
        raise InputError(
            f"{file.label} holds Ramulator's DRAM coordinates, which are not addresses"
        )
    if len(file.head) < 4096 and not first_line(file):
        log.warning("%s has no records", file.label)
        return "din"  # or any other text format
    text = b"\0" not in file.head
    lines = f". It starts {first_line(file)!r}. To describe its lines, give {_EXAMPLE}" * text
    if doubt:
        raise InputError(
            f"{file.label} is ambiguous: it fits {candidates[0]}, but {doubt}; "
            f"if it is that, say --format {candidates[0]}{lines}"
        )
    if candidates:
        raise InputError(
            f"{file.label} could be {' or '.join(candidates)}; say which with --format{lines}"
        )
    raise InputError(
        f"{file.label} is not a trace in a recognised format; "
        f"--format takes {', '.join(fits)}, or your own file.py:Class{lines}"
    )
