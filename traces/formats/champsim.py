"""ChampSim's traces: a fixed-size record for each instruction, with its registers and addresses."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, Final

import numpy as np

from simulator import InputError
from simulator.compiler import Struct, Vector, compiled, inlined, shift_right, word_at
from simulator.plugins import Block, Kind, Source, Traits
from traces.file import TraceFile
from traces.format import StreamFormat
from traces.formats._champsim_layout import (
    FLAGS,
    INSTRUCTION_POINTER,
    IS_BRANCH,
    REGISTERS,
    SOURCES,
    STACK_POINTER,
    TAKEN,
    Layout,
)
from traces.parsing.binary import batches, head_records
from traces.parsing.columns import BLOCK_RECORDS, ColumnPool, Columns, put
from traces.parsing.fields import MULTIPLIER

STORE_BITS = 10
FURTHEST = 255  # loads back that a dependence can name
NEARBY = 4096  # bytes between one PC and the next
MOST = 0.75  # of the first records
POSSIBLE = 0.25  # the fit of records that break no rule, but could as well be another tool's


STANDARD, CLOUDSUITE = Layout(64, 2, 16), Layout(96, 4, 24)
_OTHER_LAYOUT = {STANDARD: (CLOUDSUITE, "cloudsuite"), CLOUDSUITE: (STANDARD, "champsim")}

# What each register number is, as a bit, so that an instruction's registers can be or-ed.
_STACK, _FLAGS, _PC, _OTHER = 1, 2, 4, 8
_ROLES = np.full(256, _OTHER, np.uint8)
_ROLES[[0, STACK_POINTER, FLAGS, INSTRUCTION_POINTER]] = 0, _STACK, _FLAGS, _PC


class Dataflow(Struct):
    """Loads are numbered from 1."""

    fed_by: Vector[np.int64]  # for each register, the latest load that its value came from, or 0
    stored_to: Vector[np.int64]  # a hash table of the addresses of recent stores,
    stored_from: Vector[np.int64]  # and the same for the values that they wrote
    loads: int = 0
    instructions: int = 0
    record_bytes: Final[int]
    destinations: Final[int]
    stores: Final[int]


@inlined
def _put(out: Columns, row: int, kind: int, address: int, loads: int, needed: int) -> int:
    back = loads + 1 - needed
    out.dependence[row] = back if needed and back <= FURTHEST else 0
    return put(out, row, kind, address, 1)


@inlined
def _store_bucket(address: int) -> int:
    """Not `spread`: stores that collide are forgotten, so another hash gives other dependences."""
    return shift_right(address * MULTIPLIER, 64 - STORE_BITS)


@inlined
def _is_conditional(reads: int, writes: int) -> bool:
    """ChampSim's rule, as the record's own flag misses some branches."""
    tests = reads & (_FLAGS | _OTHER) != 0
    return writes & (_PC | _STACK) == _PC and reads & (_PC | _STACK) == _PC and tests


@inlined
def _decode_one(data: Vector[np.uint8], at: int, flow: Dataflow, out: Columns, row: int) -> int:
    destinations = at + REGISTERS
    sources = destinations + flow.destinations
    reads = writes = needed = 0
    for slot in range(SOURCES):
        reads |= _ROLES[data[sources + slot]]
        needed = max(needed, flow.fed_by[data[sources + slot]])
    for slot in range(flow.destinations):
        writes |= _ROLES[data[destinations + slot]]

    first, loads = row, flow.loads
    if _is_conditional(reads, writes):
        kind = Kind.BRANCH_TAKEN if data[at + TAKEN] else Kind.BRANCH_NOT_TAKEN
        row = _put(out, row, kind, word_at(data, at), loads, needed)
    else:
        row = _put(out, row, Kind.FETCH, word_at(data, at), loads, 0)
    for slot in range(SOURCES):
        address = word_at(data, at + flow.stores + 8 * (flow.destinations + slot))
        if address:
            bucket = _store_bucket(address)
            forwarded = flow.stored_from[bucket] if flow.stored_to[bucket] == address else 0
            row = _put(out, row, Kind.LOAD, address, loads, max(needed, forwarded))
            loads += 1
    if loads > flow.loads:
        needed = flow.loads = loads
    for slot in range(flow.destinations):
        address = word_at(data, at + flow.stores + 8 * slot)
        if address:
            row = _put(out, row, Kind.STORE, address, loads, needed)
            bucket = _store_bucket(address)
            flow.stored_to[bucket], flow.stored_from[bucket] = address, needed

    # As in ChampSim, a fixed change to the stack pointer (push, pop, call) waits for nothing.
    variable = row == first + 1 and writes & _PC == 0 and reads & _OTHER != 0
    stack = flow.fed_by[STACK_POINTER]
    for slot in range(flow.destinations):
        flow.fed_by[data[destinations + slot]] = needed
    if not variable:
        flow.fed_by[STACK_POINTER] = stack
    flow.fed_by[0] = flow.fed_by[INSTRUCTION_POINTER] = 0  # no register, and a predicted one
    return row


@compiled
def _decode(data: Vector[np.uint8], count: int, flow: Dataflow, out: Columns) -> int:
    """Returns the rows filled, or -1 at a record that is not ChampSim's."""
    row = 0
    for at in range(0, count * flow.record_bytes, flow.record_bytes):
        flow.instructions += 1
        if data[at + IS_BRANCH] | data[at + TAKEN] > 1:
            return -1
        row = _decode_one(data, at, flow, out, row)
    return row


def _like_instructions(records: Vector[np.uint8], layout: Layout) -> Vector[np.bool_]:
    """Which records are as nearly all of a program's are. The format has no signature, and other
    tools' records, such as libCacheSim's, often have zeros where its flags are."""
    words = records.view("<u8")
    pc, slots = words[:, 0], words[:, layout.stores // 8 :][:, : layout.destinations + SOURCES]
    following = np.append(pc[1:], pc[-1])
    low, high = np.minimum(pc, following), np.maximum(pc, following)
    _, which, counts = np.unique(pc, return_inverse=True, return_counts=True)
    flows = (high - low < NEARBY) | (counts[which] > 1)
    # Shorter records would put the field that looks like a PC in the address slots too.
    echoes = np.isin(slots, pc) | (low[:, None] <= slots) & (slots <= high[:, None])
    used = slots != 0
    return (pc != 0) & flows & (used.sum(axis=1) <= 2) & ~(echoes & used).any(axis=1)


def _fit(file: TraceFile, layout: Layout) -> float:
    """In the wrong layout, many PCs fall on unused address slots."""
    records = head_records(file, layout.record_bytes)
    if not len(records) or records[:, IS_BRANCH : TAKEN + 1].max() > 1:
        return 0.0
    if _like_instructions(records, layout).mean() < MOST:
        return POSSIBLE if records[:, :8].any(axis=1).mean() >= MOST else 0.0
    ends_whole = len(file.head) % layout.record_bytes == 0 or len(records) > 100
    return 0.95 if ends_whole else 0.9


class Champsim(StreamFormat):
    """ChampSim's standard 64-byte records."""

    layout: ClassVar[Layout] = STANDARD
    suffixes: ClassVar[tuple[str, ...]] = (".champsim", ".champsimtrace")
    traits = Traits(fetches=True, instructions=True, pcs=True, branches=True, dependences=True)

    @classmethod
    def recognise(cls, file: TraceFile) -> float:
        """Records that are only possible need this format's suffix too."""
        fit, rival = _fit(file, cls.layout), _fit(file, _OTHER_LAYOUT[cls.layout][0])
        named = any(suffix.lower() in cls.suffixes for suffix in file.path.suffixes[-2:])
        return 0.5 if named and rival <= fit == POSSIBLE else fit

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        layout, name = _OTHER_LAYOUT[self.layout]
        if (rival := _fit(file, layout)) > _fit(file, self.layout):
            raise InputError(
                f"{file.label} has {layout.record_bytes}-byte records: --format {name}"
                if rival > POSSIBLE
                else f"{file.label} is not ChampSim's {self.layout.record_bytes}-byte format"
            )

    def read(self) -> Iterator[Block]:
        flow = Dataflow(
            fed_by=np.zeros(256, np.int64),
            stored_to=np.zeros(2**STORE_BITS, np.int64),
            stored_from=np.zeros(2**STORE_BITS, np.int64),
            **self.layout._asdict(),
        )
        most = BLOCK_RECORDS // (1 + SOURCES + self.layout.destinations)
        pool = ColumnPool()
        for data, count in batches(self.file, self.layout.record_bytes, most):
            out = pool.take()
            if (rows := _decode(data, count, flow, out)) < 0:
                place = f"{self.file.label}, record {flow.instructions}"
                raise InputError(f"{place}: not a ChampSim record, whose branch flags are 0 or 1")
            yield out.block(rows, dependences=True)

    @classmethod
    def write(cls, source: Source, path: Path) -> None:
        from traces.formats._champsim_writer import write_champsim

        write_champsim(source, path, cls.layout)
