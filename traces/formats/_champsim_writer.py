"""Writing ChampSim's records. Where a source has no registers, made-up ones stand in."""

import logging
from pathlib import Path

import numpy as np

from simulator import InputError
from simulator.compiler import Struct, Table, Vector, compiled, inlined, outlined, shift_right
from simulator.plugins import (
    BRANCH_SHIFT,
    FIELD_MASK,
    FLAGS,
    PC,
    STACK_POINTER,
    Block,
    BranchKind,
    Kind,
    Source,
    is_access,
    is_branch,
    is_fetch,
)
from traces.export import exporting
from traces.formats._champsim_layout import (
    IS_BRANCH,
    IS_FLAGS,
    IS_OTHER,
    IS_PC,
    IS_STACK,
    REGISTERS,
    ROLES,
    SOURCES,
    TAKEN,
    Layout,
    classify,
    roles_of,
)
from traces.parsing.columns import Columns

log = logging.getLogger("archsim.traces")

FIRST_REGISTER, LOAD_REGISTERS = 32, 224  # each load writes the next of these, in rotation
BATCH = 2**14
SPARE_REGISTER = 255  # read by an indirect branch that names no register of its own

# ChampSim tells branches apart by their registers. For each BranchKind: the roles that it must read
# and write, those that it may read and write, and a register to read if it would read no other.
_ANY, _TESTED, _BOTH = IS_STACK | IS_FLAGS | IS_PC | IS_OTHER, IS_FLAGS | IS_OTHER, IS_STACK | IS_PC
_MARKS = np.array([
    (0, 0, _ANY, _ANY & ~IS_PC, 0),  # NONE
    (IS_PC, IS_PC, _TESTED, _TESTED, FLAGS),  # CONDITIONAL
    (0, IS_PC, 0, _TESTED, 0),  # JUMP
    (0, IS_PC, IS_OTHER, _TESTED, SPARE_REGISTER),  # INDIRECT_JUMP
    (_BOTH, _BOTH, 0, _TESTED, 0),  # CALL
    (_BOTH, _BOTH, IS_OTHER, _TESTED, SPARE_REGISTER),  # INDIRECT_CALL
    (IS_STACK, _BOTH, _TESTED, _TESTED, 0),  # RETURN
])  # fmt: skip


class Writer(Struct):
    """The last record stays open, as the next block may hold more of its accesses."""

    records: Table[np.uint8]
    words: Table[np.int64]  # the same memory
    destinations: int
    stores: int
    fetches: bool
    has_registers: bool
    count: int = 0
    pc: int = 0
    loads: int = 0
    own_loads: int = 0  # of the open record
    own_stores: int = 0
    added: int = 0  # records made for accesses that did not fit
    altered: int = 0  # records that lost one of their registers


@inlined
def _begin(writer: Writer, pc: int) -> None:
    for word in range(writer.words.shape[1]):
        writer.words[writer.count, word] = 0
    writer.words[writer.count, 0] = writer.pc = pc
    writer.count += 1
    writer.own_loads = writer.own_stores = 0


@inlined
def _add_register(writer: Writer, first: int, slots: int, register: int) -> bool:
    """Returns whether there was room."""
    for slot in range(first, first + slots):
        if writer.records[writer.count - 1, slot] in (0, register):
            writer.records[writer.count - 1, slot] = register
            return True
    return False


@outlined
def _fit_registers(
    writer: Writer, first: int, slots: int, registers: int, needed: int, allowed: int, spare: int
) -> bool:
    """Fill one list of the open record, and return whether all of `registers` are in it."""
    for special in (PC, STACK_POINTER):
        if ROLES[special] & needed:
            _add_register(writer, first, slots, special)
    whole, found = True, False
    for slot in range(SOURCES):
        register = registers >> 8 * slot & 255
        if ROLES[register] & allowed:
            whole &= _add_register(writer, first, slots, register)
            found = True
        else:
            whole &= ROLES[register] & ~needed == 0
    if spare and not found:
        _add_register(writer, first, slots, spare)
    return whole


@inlined
def _put_registers(writer: Writer, kind: int, registers: int, instruction: int) -> None:
    """As they are, if they fit and ChampSim would see the same kind of branch in them."""
    branch, slots = instruction >> BRANCH_SHIFT & FIELD_MASK, writer.destinations
    read, written = registers & (1 << 8 * SOURCES) - 1, shift_right(registers, 8 * SOURCES)
    record = writer.count - 1
    seen = classify(read, written, 0) >> BRANCH_SHIFT & FIELD_MASK
    fits = seen == branch and written >> 8 * slots == 0
    # Pin's tracer flags neither calls nor returns, nor a system call, which only writes the PC.
    system_call = fits and kind == Kind.BRANCH_NOT_TAKEN and not roles_of(read) & IS_PC
    flagged = BranchKind.CONDITIONAL <= branch <= BranchKind.INDIRECT_JUMP and not system_call
    writer.records[record, IS_BRANCH] = flagged
    writer.records[record, TAKEN] = flagged and kind != Kind.BRANCH_NOT_TAKEN
    if fits:
        for slot in range(slots + SOURCES):
            writer.records[record, REGISTERS + slot] = (written | read << 8 * slots) >> 8 * slot
        return
    reads, writes, may_read, may_write, spare = _MARKS[branch]
    whole = _fit_registers(writer, REGISTERS, slots, written, writes, may_write, 0)
    whole &= _fit_registers(writer, REGISTERS + slots, SOURCES, read, reads, may_read, spare)
    writer.altered += not whole


@inlined
def _depend(writer: Writer, back: int) -> None:
    if writer.own_loads < back <= min(LOAD_REGISTERS, writer.loads):
        register = FIRST_REGISTER + (writer.loads - back) % LOAD_REGISTERS
        _add_register(writer, REGISTERS + writer.destinations, SOURCES, register)


@inlined
def _add_access(writer: Writer, address: int, stores: bool, back: int) -> None:
    full = writer.own_stores == writer.destinations if stores else writer.own_loads == SOURCES
    if full or writer.count == 0:
        writer.added += 1
        _begin(writer, writer.pc)
    _depend(writer, back)
    if stores:
        writer.words[writer.count - 1, writer.stores // 8 + writer.own_stores] = address
        writer.own_stores += 1
        return
    slot = writer.stores // 8 + writer.destinations + writer.own_loads
    writer.words[writer.count - 1, slot] = address
    if not writer.has_registers:
        register = FIRST_REGISTER + writer.loads % LOAD_REGISTERS
        _add_register(writer, REGISTERS, writer.destinations, register)
    writer.loads += 1
    writer.own_loads += 1


@inlined
def _mark_branch(writer: Writer, taken: bool, back: int) -> None:
    writer.records[writer.count - 1, IS_BRANCH] = 1
    writer.records[writer.count - 1, TAKEN] = taken
    _add_register(writer, REGISTERS, writer.destinations, PC)
    _add_register(writer, REGISTERS + writer.destinations, SOURCES, PC)
    _add_register(writer, REGISTERS + writer.destinations, SOURCES, FLAGS)
    _depend(writer, back)


@compiled
def _encode(writer: Writer, given: Columns, row: int, rows: int) -> int:
    """Returns the next row, once the rows end or the records are full."""
    while row < rows and writer.count < BATCH:
        kind, address = given.kind[row], given.address[row]
        if kind == Kind.COMPUTE and address > 0:
            _begin(writer, writer.pc or given.pc[row] or 1)
            given.address[row] -= 1
            continue
        if is_fetch(kind):
            _begin(writer, address)
            if writer.has_registers:
                _put_registers(writer, kind, given.registers[row], given.instruction[row])
            elif is_branch(kind):
                _mark_branch(writer, kind == Kind.BRANCH_TAKEN, given.dependence[row])
        elif is_access(kind):
            if not writer.fetches:
                _begin(writer, given.pc[row])
            _add_access(writer, address, kind == Kind.STORE, given.dependence[row])
        row += 1
    return row


def _copy(block: Block, into: Columns) -> None:
    columns = block.columns()
    for name in ("kind", "address", "pc", "dependence", "registers", "instruction"):
        getattr(into, name)[: len(block)] = columns.get(name, 0)


def write_champsim(source: Source, path: Path, layout: Layout) -> None:
    if not source.traits.pcs:
        raise InputError(f"{source.name} has no PCs, and every ChampSim record needs one")
    records: Vector[np.uint8] = np.zeros((BATCH, layout.record_bytes), np.uint8)
    writer = Writer(
        records=records,
        words=records.view(np.int64),
        destinations=layout.destinations,
        stores=layout.stores,
        fetches=source.traits.fetches,
        has_registers=source.traits.registers,
    )
    given, zeros = Columns.empty(), 0
    keeps = [kind for kind in Kind if is_access(kind) or is_fetch(kind) or kind == Kind.COMPUTE]
    with exporting(source, path, "ChampSim's format", keeps) as (blocks, out):
        for block in blocks:
            _copy(block, given)
            zeros += int(np.count_nonzero((block.address == 0) & is_access(block.kind)))
            row = 0
            while (row := _encode(writer, given, row, len(block))) < len(block):
                out.write(records[:-1].tobytes())
                records[0], writer.count = records[-1], 1
        out.write(records[: writer.count].tobytes())
    if writer.added:
        log.warning("added %d instructions for accesses that did not fit in a record", writer.added)
    if writer.altered:
        log.warning(
            "left out registers of %d instructions, whose records could not hold them",
            writer.altered,
        )
    if zeros:
        log.warning("left out %d accesses to address 0, which marks an unused slot", zeros)
