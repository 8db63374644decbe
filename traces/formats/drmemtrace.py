"""DynamoRIO's drmemtrace: 12-byte entries, in a file for each thread or in one merged stream."""

import heapq
import itertools
import logging
import re
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from simulator import InputError
from simulator.plugins import Block, Kind, Source, Traits, Turns, skip_steps
from traces.file import TraceFile
from traces.format import SourceFormat
from traces.formats._drmemtrace_entries import (
    CONTENTS,
    DATA_FILTERED,
    FETCHES_FILTERED,
    NO_DATA,
    PER_CORE,
    WARM_UP,
    Header,
    decode,
    is_drmemtrace,
    read_header,
)
from traces.parsing.threads import SplitThreads, with_threads

log = logging.getLogger("archsim.traces")

_TRACE_NAME = re.compile(r".*\.(mem)?trace(\.\w+)?")
_OWN_NAMES = ["drmemtrace.*.*", "window.*/drmemtrace.*", "raw/**/drmemtrace.*"]
_BRANCH_VERSION = 5  # the first to say which way a conditional branch went


def _is_member(path: Path) -> bool:
    """By name too, so that a damaged thread is an error and does not go missing."""
    if path.name.startswith(".") or not path.is_file():
        return False
    try:
        return bool(_TRACE_NAME.fullmatch(path.name)) or is_drmemtrace(TraceFile(path))
    except InputError:
        return False  # DynamoRIO keeps other archives beside the threads


def _members(folder: Path) -> list[Path]:
    """The trace files of a folder, or of where DynamoRIO puts them: `trace`, or a window in it."""
    inner = folder / "trace" if (folder / "trace").is_dir() else folder
    places = [inner, *sorted(filter(Path.is_dir, inner.glob("window.[0-9]*")))]
    found = [files for place in places if (files := sorted(filter(_is_member, place.iterdir())))]
    if len(found) > 1:
        raise InputError(
            f"{folder} holds {len(found)} windows, with untraced gaps between them; "
            f"name one, such as {found[-1][0].parent}"
        )
    return found[0] if found else []


class Drmemtrace(SourceFormat):
    """DynamoRIO's binary traces: a folder, or one stream."""

    @classmethod
    def recognise(cls, file: TraceFile) -> float:
        if file.is_folder:
            named = any(any(file.path.glob(pattern)) for pattern in _OWN_NAMES)
            return named or any(is_drmemtrace(TraceFile(path)) for path in _members(file.path))
        return is_drmemtrace(file) or bool(re.fullmatch(r"drmemtrace\..*\.raw(\.\w+)?", file.name))

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        self._lock = threading.Lock()
        self._order: list[Turns | None] = []  # as far as it is known; None ends it
        self._rest: Iterator[Turns] | None = None
        self._empty: set[int] = set()  # threads that gave no record
        files = [TraceFile(path) for path in _members(file.path)] if file.is_folder else [file]
        if not files or (".raw" in file.name and not is_drmemtrace(files[0])):
            raise InputError(
                f"{file.label} has no finished drmemtrace; raw traces need DynamoRIO's "
                "post-processing first: drrun -t drmemtrace -indir FOLDER"
            )
        headers = [read_header(each) for each in files]
        self.parts: list[Header] = sorted(headers, key=lambda header: header.position)
        self.threads = len(self.parts)
        first = self.parts[0]
        for before, part in itertools.pairwise(self.parts):
            both = f"{before.file.label} and {part.file.name}"
            if before.thread == part.thread and not first.file_type & PER_CORE:
                raise InputError(f"{both} both hold thread {part.thread}; move one away")
            if (before.file_type ^ part.file_type) & CONTENTS:
                raise InputError(f"{both} were not filtered alike; move one away")
        fetches = bool(first.file_type & WARM_UP or not first.file_type & FETCHES_FILTERED)
        if first.file_type & WARM_UP:
            log.info("%s starts with a filtered warm-up, which is left out", file.label)
        elif first.file_type & (FETCHES_FILTERED | DATA_FILTERED):
            log.warning(
                "%s was recorded through a cache, so its first level's hits are missing", file.label
            )
        self.traits = Traits(
            fetches=fetches,
            instructions=fetches,
            pcs=True,
            sizes=True,
            branches=fetches and min(part.version for part in self.parts) >= _BRANCH_VERSION,
            fetches_only=bool(first.file_type & NO_DATA),
        )

    def source(self) -> Source:
        """A lone stream is split unless it is known to hold one thread, or one core's turns."""
        first = self.parts[0]
        if (
            self.threads > 1
            or first.file_type & (PER_CORE | WARM_UP)
            or f".{first.thread}." in first.file.name
        ):
            return self
        decoded = decode(first, files=1, merged=True, times=False)
        return SplitThreads(self, with_threads(decoded, pcs=not self.traits.fetches))

    def _blocks(self, thread: int, times: bool) -> Iterator[Block]:
        part, count = self.parts[thread], 0
        for out, count in decode(part, self.threads, bool(part.file_type & PER_CORE), times):
            yield out.block(count, pcs=not self.traits.fetches)
        if part.file_type & WARM_UP and not count:
            self._empty.add(thread)
            if len(self._empty) == self.threads:
                raise InputError(f"{self.file.label} ends before its filtered warm-up does")

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        return skip_steps(self._blocks(thread, times=False), self.traits, start)

    def order(self) -> Iterator[Turns] | None:
        return self._remembered_order() if self.threads > 1 else None

    def _remembered_order(self) -> Iterator[Turns]:
        """Finding the order reads every file, and each core that is shared by threads asks."""
        for index in itertools.count():
            with self._lock:
                if index == len(self._order):
                    # Put back only on success, as a generator that has failed looks finished.
                    rest, self._rest = self._rest, None
                    rest = rest or itertools.islice(self._by_timestamp(), index, None)
                    self._order.append(next(rest, None))
                    self._rest = rest
            if (turns := self._order[index]) is None:
                return
            yield turns

    def _by_timestamp(self) -> Iterator[Turns]:
        merged = heapq.merge(*map(self._stretches, range(self.threads)))
        while batch := list(itertools.islice(merged, 256)):
            _, thread, steps = np.array(batch, np.int64).T.copy()
            yield Turns(thread[steps > 0], steps[steps > 0])

    def _stretches(self, thread: int) -> Iterator[tuple[int, int, int]]:
        """Each timestamp of a thread, the thread, and its steps until the next one."""
        time = steps = 0
        for block in self._blocks(thread, times=True):
            stamps = np.flatnonzero(block.kind == Kind.TIME)
            ends = np.cumsum(block.steps(self.traits))
            *closed, still_open = np.diff(ends[stamps], prepend=-steps, append=ends[-1]).tolist()
            for steps, following in zip(closed, block.address[stamps].tolist(), strict=True):
                yield time, thread, steps
                time = following
            steps = still_open
        yield time, thread, steps

    def files(self) -> list[Path]:
        return [part.file.path for part in self.parts]

    def progress(self) -> float | None:
        shares = [part.file.share_read or 0.0 for part in self.parts]
        return None if self.file.is_pipe else sum(shares) / len(shares)
