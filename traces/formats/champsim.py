"""ChampSim's traces: a fixed-size record for each instruction, with its registers and addresses."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, Final

import numpy as np

from simulator import InputError
from simulator.compiler import Struct, Vector, compiled, inlined, word_at
from simulator.plugins import (
    BRANCH_SHIFT,
    FIELD_MASK,
    FLAGS,
    MOVES_STACK,
    PC,
    STACK_POINTER,
    Block,
    BranchKind,
    Kind,
    Source,
    Traits,
)
from traces.file import TraceFile
from traces.format import StreamFormat
from traces.formats._champsim_layout import IS_BRANCH, REGISTERS, SOURCES, TAKEN, Layout
from traces.parsing.binary import batches, head_records
from traces.parsing.columns import BLOCK_RECORDS, ColumnPool, Columns

MOST_ACCESSES = 8  # of one record, in either layout
NEARBY = 4096  # bytes between one PC and the next
MOST = 0.75  # of the first records
POSSIBLE = 0.25  # the fit of records that break no rule, but could as well be another tool's


STANDARD, CLOUDSUITE = Layout(64, 2, 16), Layout(96, 4, 24)
_OTHER_LAYOUT = {STANDARD: (CLOUDSUITE, "cloudsuite"), CLOUDSUITE: (STANDARD, "champsim")}

# What each register number is, as a bit, so that an instruction's registers can be or-ed.
_STACK, _FLAGS, _PC, _OTHER = 1, 2, 4, 8
_ROLES = np.full(256, _OTHER, np.uint8)
_ROLES[[0, STACK_POINTER, FLAGS, PC]] = 0, _STACK, _FLAGS, _PC


def _branch_kind(reads: int, writes: int) -> BranchKind:
    """ChampSim's rule, as the record's own flag misses some branches."""
    if not writes & _PC:
        return BranchKind.NONE
    if reads in (0, _PC):
        return BranchKind.JUMP
    if reads == _OTHER:
        return BranchKind.INDIRECT_JUMP
    if writes & _STACK and reads & _STACK:
        if not reads & _PC:
            return BranchKind.RETURN
        if not reads & _FLAGS:
            return BranchKind.INDIRECT_CALL if reads & _OTHER else BranchKind.CALL
    return BranchKind.CONDITIONAL  # and all else whose direction ChampSim takes from the record


def _instruction(reads: int, writes: int, accesses_or_flagged: int) -> int:
    """Only plain arithmetic with another register moves the stack by an unknown amount."""
    fixed = accesses_or_flagged or writes & _PC or not reads & _OTHER
    moves_stack = MOVES_STACK if writes & _STACK and fixed else 0
    return _branch_kind(reads, writes) << BRANCH_SHIFT | moves_stack


_SHAPE = (16, 16, 2)
_INSTRUCTIONS = np.array([_instruction(*at) for at in np.ndindex(_SHAPE)], np.uint8).reshape(_SHAPE)


class Decoder(Struct):
    instructions: int = 0
    record_bytes: Final[int]
    destinations: Final[int]
    stores: Final[int]


@inlined
def _roles(registers: int) -> int:
    """Of the four registers in the low bytes."""
    low = _ROLES[registers & 255] | _ROLES[registers >> 8 & 255]
    return low | _ROLES[registers >> 16 & 255] | _ROLES[registers >> 24 & 255]


@inlined
def _put_accesses(
    data: Vector[np.uint8], at: int, slots: int, kind: int, out: Columns, row: int
) -> int:
    """An unused slot is written and then overwritten, which is quicker than a test."""
    for slot in range(slots):
        address = word_at(data, at + 8 * slot)
        out.kind[row], out.address[row] = kind, address
        row += address != 0
    return row


@inlined
def _decode_one(data: Vector[np.uint8], at: int, decoder: Decoder, out: Columns, first: int) -> int:
    slots, stores = decoder.destinations, at + decoder.stores
    written = word_at(data, at + REGISTERS) & (1 << 8 * slots) - 1
    read = word_at(data, at + REGISTERS + slots) & (1 << 8 * SOURCES) - 1
    row = _put_accesses(data, stores + 8 * slots, SOURCES, Kind.LOAD, out, first + 1)
    row = _put_accesses(data, stores, slots, Kind.STORE, out, row)

    accesses_or_flagged = (row > first + 1) | data[at + IS_BRANCH]
    instruction = _INSTRUCTIONS[_roles(read), _roles(written), accesses_or_flagged]
    conditional = instruction >> BRANCH_SHIFT & FIELD_MASK == BranchKind.CONDITIONAL
    direction = Kind.BRANCH_TAKEN if data[at + TAKEN] else Kind.BRANCH_NOT_TAKEN
    out.kind[first] = direction if conditional else Kind.FETCH
    out.address[first] = word_at(data, at)
    out.registers[first] = read | written << 8 * SOURCES
    out.instruction[first] = instruction
    return row


@compiled
def _decode(data: Vector[np.uint8], count: int, decoder: Decoder, out: Columns) -> int:
    """Returns the rows filled, or -1 at a record that is not ChampSim's."""
    row = 0
    for at in range(0, count * decoder.record_bytes, decoder.record_bytes):
        decoder.instructions += 1
        if data[at + IS_BRANCH] | data[at + TAKEN] > 1:
            return -1
        for access in range(row + 1, row + 1 + MOST_ACCESSES):
            out.registers[access] = out.instruction[access] = 0
        row = _decode_one(data, at, decoder, out, row)
    for index in range(row):
        out.size[index] = 1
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
    traits = Traits(
        fetches=True, instructions=True, pcs=True, branches=True, dependences=True, registers=True
    )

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
        decoder = Decoder(**self.layout._asdict())
        most = BLOCK_RECORDS // (1 + MOST_ACCESSES)
        pool = ColumnPool()
        for data, count in batches(self.file, self.layout.record_bytes, most):
            out = pool.take()
            if (rows := _decode(data, count, decoder, out)) < 0:
                place = f"{self.file.label}, record {decoder.instructions}"
                raise InputError(f"{place}: not a ChampSim record, whose branch flags are 0 or 1")
            yield out.block(rows, registers=True)

    @classmethod
    def write(cls, source: Source, path: Path) -> None:
        from traces.formats._champsim_writer import write_champsim

        write_champsim(source, path, cls.layout)
