"""Sources as plain lists, and small encoders written from each format's definition."""

import struct

from hypothesis import strategies as st

from simulator.plugins import BranchKind, Kind, Operation
from traces import from_arrays, open_trace

LOAD, STORE, FETCH = Kind.LOAD, Kind.STORE, Kind.FETCH
SP, FLAGS, IP = 6, 25, 26
WITH_REGISTERS = ["kind", "address", "size", "registers", "instruction"]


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


def champsim(pc, writes=(), reads=(), stores=(), loads=(), taken=0, slots=2, flag=None):
    def padded(values, count):
        return [*values, *[0] * (count - len(values))]

    layout = "<QBB2B4B2Q4Q" if slots == 2 else "<QBB4B4B6x4Q4Q8x"
    lists = [*padded(writes, slots), *padded(reads, 4), *padded(stores, slots), *padded(loads, 4)]
    return struct.pack(layout, pc, taken if flag is None else flag, taken, *lists)


def unpacked(registers):
    """The registers read, and those written."""
    packed = registers.to_bytes(8, "little")
    return [each for each in packed[:4] if each], [each for each in packed[4:] if each]


register_lists = st.lists(st.sampled_from([0, 1, 2, 200, SP, FLAGS, IP]), max_size=4)


@st.composite
def instructions(draw):
    """The rows of one instruction, each as arguments of `from_arrays`."""
    branch = draw(st.sampled_from([BranchKind.NONE] * 8 + list(BranchKind)))
    directions = st.sampled_from([Kind.BRANCH_TAKEN, Kind.BRANCH_NOT_TAKEN])
    fetch = {
        "address": draw(st.integers(1, 200)),
        "kind": draw(directions) if branch == BranchKind.CONDITIONAL else FETCH,
        "reads": draw(register_lists),
        "writes": draw(register_lists),
        "address_reads": [],
        "operation": draw(st.sampled_from(Operation)),
        "branch": branch,
        "moves_stack": draw(st.booleans()),
    }
    blank, found = dict.fromkeys(fetch, 0), [fetch]
    for kind in sorted(draw(st.lists(st.sampled_from([LOAD, STORE]), max_size=2))):
        used = fetch["reads"][: draw(st.integers(0, 2))] if kind == LOAD else []
        found.append(
            blank | {"kind": kind, "address": draw(st.integers(1, 300)), "address_reads": used}
        )
    return found


programs = st.lists(instructions(), min_size=1, max_size=30)


def source_of(program, address_registers=True, **more):
    listed = [row for instruction in program for row in instruction]
    names = [name for name in listed[0] if address_registers or name != "address_reads"]
    return from_arrays(**{name: [row[name] for row in listed] for name in names}, **more)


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
