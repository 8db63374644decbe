"""Sources as plain lists, and small encoders written from each format's definition."""

import struct

from simulator.plugins import Kind
from traces import open_trace

LOAD, STORE, FETCH = Kind.LOAD, Kind.STORE, Kind.FETCH


def rows(source, thread=0, start=0, columns=("kind", "address", "size")):
    found = []
    for block in source.blocks(thread, start):
        found += zip(*(getattr(block, name).tolist() for name in columns), strict=True)
    return found


def column(source, name, thread=0):
    return [value for (value,) in rows(source, thread, columns=[name])]


def order(source):
    """The thread of each step."""
    return [int(t) for turns in source.order() for t in turns.thread.repeat(turns.steps)]


def opened(folder, content, format=None, name="trace", **reading):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_trace(path, format, **reading)


def champsim(pc, writes=(), reads=(), stores=(), loads=(), taken=0, slots=2):
    def padded(values, count):
        return [*values, *[0] * (count - len(values))]

    layout = "<QBB2B4B2Q4Q" if slots == 2 else "<QBB4B4B6x4Q4Q8x"
    lists = [*padded(writes, slots), *padded(reads, 4), *padded(stores, slots), *padded(loads, 4)]
    return struct.pack(layout, pc, taken, taken, *lists)


def entries(*triples):
    return b"".join(struct.pack("<HHQ", *triple) for triple in triples)


def drmemtrace(thread, *triples, version=7):
    start = entries((25, 0, version), (22, 4, thread), (24, 4, 1))
    return start + entries(*triples, (23, 4, thread), (26, 0, 0))


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def message(*fields):
    """With its length in front. A field is a number and an int, or the bytes of a `message`."""
    body = b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + value
        for number, value in fields
    )
    return varint(len(body)) + body


def gem5(packets, names=()):
    """Each packet lists its fields from the first: tick, command, address, size, ..."""
    pairs = [(4, message((1, n), (2, varint(len(name)) + name))) for n, name in enumerate(names)]
    header = message((1, b"\x05probe"), (3, 10**12), *pairs)
    return b"gem5" + header + b"".join(message(*enumerate(packet, 1)) for packet in packets)
