"""The tool's variables, and the buffers that it empties into the pipe."""

from typing import Any

import numpy as np

from traces.recording.tool.headers import NSegment, Vg
from traces.recording.tool.native import address_of, call, native, view
from traces.recording.tool.protocol import ENTRY, HEADER, MAPPING, PROGRESS, Frame

WORD_BYTES = 8
RUN_FULL = 2**18  # bytes; a power of two, so that translated code tests one bit
ENTRIES_FULL = 4096
HEADER_BYTES, ENTRY_BYTES, MAPPING_BYTES = HEADER.itemsize, ENTRY.itemsize, MAPPING.itemsize

WORD = np.dtype([("value", "<i8")])
STATE = np.dtype(
    [
        ("pipe", "<i8"),  # 0 in a child process, which sends nothing
        ("progress_file", "<i8"),
        ("recording", "<i8"),
        ("thread", "<i8"),
        ("entries", "<i8"),  # how many wait in their buffer
        ("mapping_inode", "<i8"),  # of the latest mapping that was sent
    ]
)
# The size of each zeroed variable, by its name for `address_of`.
VARIABLES = {
    "state": STATE.itemsize,
    "progress": PROGRESS.itemsize,
    "header": HEADER_BYTES,
    "mapping": MAPPING_BYTES,
    "entries": ENTRIES_FULL * ENTRY_BYTES,
    "run": 2 * RUN_FULL,  # the block that fills it may go beyond
    "run_bytes": WORD_BYTES,
    "types": 2 * WORD_BYTES,
}


@native
def state() -> Any:
    return view(address_of("state"), STATE)


@native
def progress() -> Any:
    return view(address_of("progress"), PROGRESS)


@native
def _write(start: int, length: int) -> None:
    while length > 0 and state().pipe:
        written = int(np.int32(call("vgPlain_write", state().pipe, start, length)))
        if written > 0:
            start, length = start + written, length - written
        elif written != -Vg.VKI_EINTR.value:
            call("vgPlain_exit", 1)  # nobody is listening


@native
def send_header(frame: int, value: int, length: int) -> None:
    header = view(address_of("header"), HEADER)
    header.frame, header.value, header.length = frame, value, length
    _write(address_of("header"), HEADER_BYTES)


@native
def _send_entries() -> None:
    if state().entries:
        send_header(Frame.CODE.value, 0, state().entries * ENTRY_BYTES)
        _write(address_of("entries"), state().entries * ENTRY_BYTES)
        state().entries = 0


@native
def add_entry(kind: int, address: int, size: int) -> int:
    """Describe part of a block, and return where the entry is."""
    if state().entries == ENTRIES_FULL:
        _send_entries()
    place = address_of("entries") + state().entries * ENTRY_BYTES
    state().entries += 1
    entry = view(place, ENTRY)
    entry.kind, entry.address, entry.size = kind, address, size
    entry.encoding[:] = 0
    return place


@native
def send_all() -> None:
    """Code goes first, so that the reader knows every block that a run names."""
    _send_entries()
    used = view(address_of("run_bytes"), WORD)
    if used.value:
        send_header(Frame.RUN.value, state().thread, used.value)
        _write(address_of("run"), used.value)
        used.value = 0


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
    send_header(Frame.MAPPING.value, 0, MAPPING_BYTES + length)
    _write(address_of("mapping"), MAPPING_BYTES)
    _write(name, length)
