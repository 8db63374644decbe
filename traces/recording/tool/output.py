"""The tool's variables, and the buffers that it empties into the pipe."""

from typing import Any

import numpy as np

from simulator.compiler.freestanding import address_of, call, native, view
from traces.recording.tool.headers import NSegment, Registers, Vg
from traces.recording.tool.protocol import (
    ENTRY,
    HEADER,
    MAPPING,
    MOST_THREADS,
    PROGRESS,
    SPAN,
    Frame,
    Sync,
)

WORD_BYTES = 8
RUN_FULL = 2**18  # bytes; a power of two, so that translated code tests one bit
ENTRIES_FULL = 4096
NAME_BYTES = 1024
HELD_AT_ENTRY = 8  # mutexes, as a thread enters the chosen function
HEADER_BYTES, ENTRY_BYTES, MAPPING_BYTES = HEADER.itemsize, ENTRY.itemsize, MAPPING.itemsize

BYTE, WORD = np.dtype([("value", "u1")]), np.dtype([("value", "<i8")])
STATE = np.dtype(
    [
        ("pipe", "<i8"),  # 0 in a child process, which sends nothing
        ("progress_file", "<i8"),
        ("program", "<i8"),  # the name of the one to record, if it is not the first
        ("claim", "<i8"),  # a pipe that holds one byte, for the first process of that name
        ("searching", "<i8"),  # this process is not that one, but may start it
        ("threaded", "<i8"),
        ("thread", "<i8"),  # whose run is in the buffer
        ("atomic_at", "<i8"),  # how full that was at the latest atomic instruction
        ("function", "<i8"),  # the name of the one to record, if any
        ("inside", "<i8"),  # how many threads are in it
        ("kept", "<i8"),  # while none is, how much of the buffer counts
        ("return_above", "<i8"),  # a `ret` that leaves the stack pointer above this ends a call
        ("entries", "<i8"),  # how many wait in their buffer
        ("mapping_inode", "<i8"),  # of the latest mapping that was sent
    ]
)
# The synchronising call that a thread is in; the stack pointers as that and the function began.
# Then its mutexes, as `Frame.HOLDING` has them; a free place has 0.
THREAD = np.dtype(
    [(name, "<i8") for name in ("call", "argument", "call_sp", "function_sp")]
    + [("held", "<i8", HELD_AT_ENTRY)]
)
THREAD_BYTES = THREAD.itemsize
# The size of each zeroed variable, by its name for `address_of`.
VARIABLES = {
    "state": STATE.itemsize,
    "progress": PROGRESS.itemsize,
    "span": SPAN.itemsize,
    "threads": MOST_THREADS * THREAD_BYTES,
    "registers": Registers.itemsize,
    "name": NAME_BYTES,
    "header": HEADER_BYTES,
    "mapping": MAPPING_BYTES,
    "entries": ENTRIES_FULL * ENTRY_BYTES,
    "run": 2 * RUN_FULL,  # the block that fills it may go beyond
    "run_bytes": WORD_BYTES,
    "scratch": 2 * WORD_BYTES,
}


@native
def state() -> Any:
    return view(address_of("state"), STATE)


@native
def progress() -> Any:
    return view(address_of("progress"), PROGRESS)


@native
def span() -> Any:
    return view(address_of("span"), SPAN)


@native
def thread() -> Any:
    return view(address_of("threads") + state().thread * THREAD_BYTES, THREAD)


@native
def run_bytes() -> Any:
    return view(address_of("run_bytes"), WORD)


@native
def is_outside() -> bool:
    return bool(state().function != 0 and state().inside == 0)


@native
def _write(start: int, length: int) -> None:
    while length > 0 and state().pipe:
        written = int(np.int32(call("vgPlain_write", state().pipe, start, length)))
        if written > 0:
            start, length = start + written, length - written
        elif written != -Vg.VKI_EINTR.value:
            call("vgPlain_exit", 1)  # nobody is listening


@native
def _send_header(frame: int, value: int, length: int) -> None:
    header = view(address_of("header"), HEADER)
    header.frame, header.value, header.length = frame, value, length
    header.thread, header.in_call = state().thread, thread().call_sp != 0
    _write(address_of("header"), HEADER_BYTES)


@native
def send_frame(frame: int, value: int, start: int, length: int) -> None:
    _send_header(frame, value, length)
    _write(start, length)


@native
def send_entries() -> None:
    if state().entries:
        send_frame(Frame.CODE.value, 0, address_of("entries"), state().entries * ENTRY_BYTES)
        state().entries = 0


@native
def add_entry(kind: int, address: int, size: int) -> int:
    """Describe part of a block, and return where the entry is."""
    if state().entries == ENTRIES_FULL:
        send_entries()
    place = address_of("entries") + state().entries * ENTRY_BYTES
    state().entries += 1
    entry = view(place, ENTRY)
    entry.kind, entry.address, entry.size = kind, address, size
    entry.encoding[:] = 0
    return place


@native
def send_all() -> None:
    """Code goes first, so that the reader knows every block that a run names."""
    used = state().kept if is_outside() else run_bytes().value
    if used:
        send_entries()
        send_frame(Frame.RUN.value, 0, address_of("run"), used)
    run_bytes().value = state().kept = state().atomic_at = 0


@native
def send_event(frame: int, value: int) -> None:
    """In its place, after all that has run."""
    send_all()
    _send_header(frame, value, 0)


@native
def add_sync(block: int, mutex: int) -> None:
    """Mutexes are too frequent for a frame each, so they go in the run."""
    place = address_of("run") + run_bytes().value
    view(place, WORD).value, view(place + WORD_BYTES, WORD).value = block, mutex
    run_bytes().value += 2 * WORD_BYTES
    if state().function:
        _note_held(block, mutex)


@native
def _note_held(block: int, mutex: int) -> None:
    """What lies outside the chosen function is never sent, so the reader cannot work this out."""
    held, taken = thread().held, -mutex if block == Sync.SHARE else mutex
    old, new = (mutex, 0) if block == Sync.RELEASE else (0, taken)
    for place in range(HELD_AT_ENTRY):
        if abs(held[place]) == old:
            held[place] = new
            return


@native
def send_mapping(pc: int) -> None:
    """Say which file holds the code at `pc`, unless that was the last one named."""
    found = call("vgPlain_am_find_nsegment", pc)
    name = call("vgPlain_am_get_filename", found) if found else 0
    if not name:
        return
    segment, mapping = view(found, NSegment), view(address_of("mapping"), MAPPING)
    if mapping.start == segment.start and state().mapping_inode == segment.ino:
        return
    mapping.start, mapping.end, mapping.offset = segment.start, segment.end + 1, segment.offset
    state().mapping_inode = segment.ino
    length = call("vgPlain_strlen", name)
    _send_header(Frame.MAPPING.value, 0, MAPPING_BYTES + length)
    _write(address_of("mapping"), MAPPING_BYTES)
    _write(name, length)
