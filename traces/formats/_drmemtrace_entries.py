"""Decoding one stream of drmemtrace entries: a 16-bit type, a 16-bit size and a 64-bit value."""

import itertools
from collections.abc import Iterator
from typing import Final, NamedTuple

import numpy as np

from simulator import InputError
from simulator.compiler import Struct, Vector, compiled, inlined, word_at
from simulator.plugins import Kind
from traces.file import TraceFile
from traces.parsing.binary import batches, head_records
from traces.parsing.columns import ColumnPool, Columns, put

ENTRY_BYTES = 12
NEWEST_VERSION = 7
LONGEST_BUNDLE = 8
# Entries decoded at a time. Every thread holds a few batches, so many threads get short ones.
LONGEST_BATCH, SHORTEST_BATCH = 2**14, 2**10

READ, WRITE, BUNDLE, DATA_FLUSH, THREAD, THREAD_EXIT, PROCESS = 0, 1, 17, 20, 22, 23, 24
HEADER, FOOTER, MARKER, NOT_FETCHED, MAYBE_FETCHED = 25, 26, 28, 29, 30
TAKEN, NOT_TAKEN, TYPES = 48, 49, 50
TIMESTAMP, FILE_TYPE, WINDOW, FILTER_END = 2, 9, 14, 23  # kinds of marker
# Bits of the file type. With WARM_UP, only the start of each window is filtered.
FETCHES_FILTERED, DATA_FILTERED, WARM_UP = 0x81, 0x101, 0x2000
NO_DATA, AARCH64, PER_CORE = 0x04, 0x08, 0x10000
CONTENTS = FETCHES_FILTERED | DATA_FILTERED | WARM_UP | NO_DATA

_NO_INSTRUCTION = -1
_INSTRUCTIONS = np.full(TYPES, _NO_INSTRUCTION, np.int8)
_INSTRUCTIONS[[*range(10, 17), NOT_FETCHED, MAYBE_FETCHED, 31]] = Kind.FETCH
_INSTRUCTIONS[[TAKEN, NOT_TAKEN]] = Kind.BRANCH_TAKEN, Kind.BRANCH_NOT_TAKEN

_UNKNOWN_ENTRY, _ANOTHER_THREAD, _ANOTHER_TYPE, _MERGED_WARM_UP = -1, -2, -3, -4
_FAULTS = {
    _UNKNOWN_ENTRY: "not a drmemtrace entry",
    _ANOTHER_THREAD: "a second thread in the file of one; open a merged stream alone, under a "
    "name without a thread id",
    _ANOTHER_TYPE: "a trace that was filtered otherwise starts here; open each alone",
    _MERGED_WARM_UP: "a second thread, in a trace with a filtered warm-up; open the folder that "
    "has a file for each thread",
}


class Header(NamedTuple):
    file: TraceFile
    version: int
    file_type: int
    thread: int

    @property
    def position(self) -> int:
        """Threads are numbered by their ids, and per-core files by their names."""
        return 0 if self.file.name.startswith("drmemtrace.core.") else self.thread


def is_drmemtrace(file: TraceFile) -> bool:
    """The header alone is a few small numbers, so the thread and its process must follow."""
    if not _has_header(file):
        return False
    stride = 8 if any(file.head[8:ENTRY_BYTES]) else ENTRY_BYTES  # a 32-bit trace gets its message
    types = head_records(file, stride)[:32].view("<u2")[:, 0].tolist()
    return (THREAD, PROCESS) in itertools.pairwise(types)


def _has_header(file: TraceFile) -> bool:
    """Its value, the version, is small."""
    head = file.head
    return head[:4] == bytes([HEADER, 0, 0, 0]) and head[5:8] == bytes(3) and head[9:10] == b"\0"


def read_header(file: TraceFile) -> Header:
    if not _has_header(file):
        raise InputError(f"{file.label} does not start with a drmemtrace header")
    if any(file.head[8:ENTRY_BYTES]):
        raise InputError(f"{file.label} is from a 32-bit DynamoRIO; only 64-bit traces are read")
    if (version := file.head[4]) > NEWEST_VERSION:
        raise InputError(
            f"{file.label} has drmemtrace version {version}; archsim reads up to {NEWEST_VERSION}"
        )
    entries = head_records(file, ENTRY_BYTES)[:32].view("<u2, <u2, <i8").ravel().tolist()
    file_types = (value for *kind, value in entries if kind == [MARKER, FILE_TYPE])
    threads = (value for kind, _, value in entries if kind == THREAD)
    return Header(file, version, next(file_types, 0), next(threads, 0))


class Decoder(Struct):
    merged: Final[bool]  # whether other threads may appear
    times: Final[bool]  # whether timestamps become TIME records
    file_type: Final[int]
    tag_bits: Final[int]
    warming: bool  # in a filtered warm-up
    window: int = -1
    thread: int
    pc: int = 0
    next_pc: int = 0
    entries: int = 0
    last_type: int = HEADER


@inlined
def _put(state: Decoder, out: Columns, row: int, kind: int, address: int, size: int) -> int:
    out.thread[row], out.pc[row] = state.thread, state.pc
    return put(out, row, kind, address, max(size, 1))


@inlined
def _mark(state: Decoder, marker: int, value: int, out: Columns, row: int) -> int:
    if marker == TIMESTAMP and state.times:
        return _put(state, out, row, Kind.TIME, value, 1)
    if marker == FILE_TYPE and (value ^ state.file_type) & CONTENTS:
        return _ANOTHER_TYPE
    if marker == FILTER_END:
        state.warming = False
    elif marker == WINDOW:  # every buffer repeats it
        if state.window not in (-1, value):
            state.warming = state.file_type & WARM_UP != 0
        state.window = value
    return row


@inlined
def _untagged(state: Decoder, value: int) -> int:
    """As DynamoRIO's `canonicalize_address`: the top 16 bits copy bit 47, or 55 on AArch64."""
    return value & (2**48 - 1) | (value << state.tag_bits >> 63) << 48


@inlined
def _decode_one(state: Decoder, entry: int, size: int, value: int, out: Columns, row: int) -> int:
    """Software prefetches, encodings and most markers give no record."""
    address = _untagged(state, value)
    if entry <= WRITE and not state.warming:
        return _put(state, out, row, Kind.STORE if entry == WRITE else Kind.LOAD, address, size)
    if entry >= TYPES or (entry == BUNDLE and size > LONGEST_BUNDLE):
        return _UNKNOWN_ENTRY
    if state.warming and entry != MARKER and entry != THREAD:
        return row
    if _INSTRUCTIONS[entry] != _NO_INSTRUCTION:
        repeated = entry == NOT_FETCHED or (entry == MAYBE_FETCHED and address == state.pc)
        state.pc, state.next_pc = address, address + size
        if size and not repeated:  # without a size it only gives the PC
            row = _put(state, out, row, _INSTRUCTIONS[entry], address, size)
    elif entry == BUNDLE:
        for place in range(size):
            length = value >> 8 * place & 0xFF
            state.pc, state.next_pc = state.next_pc, state.next_pc + length
            row = _put(state, out, row, Kind.FETCH, state.pc, length)
    elif entry == DATA_FLUSH and size:
        row = _put(state, out, row, Kind.COPY_BACK, address, size)
        row = _put(state, out, row, Kind.INVALIDATE, address, size)
    elif entry == THREAD:
        if value != state.thread and state.file_type & WARM_UP:
            return _MERGED_WARM_UP  # the end of filtering may be marked for a thread or a core
        if value != state.thread and not state.merged:
            return _ANOTHER_THREAD
        state.thread = value
    elif entry == MARKER:
        row = _mark(state, size, value, out, row)
    return row


@compiled
def _decode(data: Vector[np.uint8], count: int, state: Decoder, out: Columns) -> int:
    """Returns the rows filled, or a fault."""
    row = 0
    for at in range(0, count * ENTRY_BYTES, ENTRY_BYTES):
        start = word_at(data, at)
        state.entries += 1
        state.last_type = entry = start & 0xFFFF
        row = _decode_one(state, entry, start >> 16 & 0xFFFF, word_at(data, at + 4), out, row)
        if row < 0:
            break
    return row


def decode(header: Header, files: int, merged: bool, times: bool) -> Iterator[tuple[Columns, int]]:
    """Columns and how many rows are filled, from one of so many files."""
    batch = min(max(16 * LONGEST_BATCH // files, SHORTEST_BATCH), LONGEST_BATCH)
    state = Decoder(
        merged=merged,
        times=times,
        file_type=header.file_type,
        tag_bits=8 if header.file_type & AARCH64 else 16,
        warming=bool(header.file_type & WARM_UP),
        thread=header.thread,
    )
    pool, label = ColumnPool(batch * LONGEST_BUNDLE), header.file.label
    for data, count in batches(header.file, ENTRY_BYTES, batch):
        out = pool.take()
        if (rows := _decode(data, count, state, out)) < 0:
            raise InputError(f"{label}, entry {state.entries}: {_FAULTS[rows]}")
        if rows:
            yield out, rows
    if state.last_type not in (FOOTER, THREAD_EXIT):
        raise InputError(f"{label} is truncated: it ends without drmemtrace's footer")
