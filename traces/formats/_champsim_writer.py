"""Writing ChampSim's records, with made-up registers that carry the branches and dependences."""

import logging
from pathlib import Path

import numpy as np

from simulator import InputError
from simulator.compiler import Struct, Table, Vector, compiled, inlined
from simulator.plugins import FLAGS, PC, Block, Kind, Source, is_access, is_branch, is_fetch
from traces.export import exporting
from traces.formats._champsim_layout import (
    IS_BRANCH,
    REGISTERS,
    SOURCES,
    TAKEN,
    Layout,
)
from traces.parsing.columns import Columns

log = logging.getLogger("archsim.traces")

FIRST_REGISTER, LOAD_REGISTERS = 32, 224  # each load writes the next of these, in rotation
BATCH = 2**14


class Writer(Struct):
    """The last record stays open, as the next block may hold more of its accesses."""

    records: Table[np.uint8]
    words: Table[np.int64]  # the same memory
    destinations: int
    stores: int
    fetches: bool
    count: int = 0
    pc: int = 0
    loads: int = 0
    own_loads: int = 0  # of the open record
    own_stores: int = 0
    added: int = 0  # records made for accesses that did not fit


@inlined
def _begin(writer: Writer, pc: int) -> None:
    for word in range(writer.words.shape[1]):
        writer.words[writer.count, word] = 0
    writer.words[writer.count, 0] = writer.pc = pc
    writer.count += 1
    writer.own_loads = writer.own_stores = 0


@inlined
def _add_register(writer: Writer, first: int, slots: int, register: int) -> None:
    for slot in range(first, first + slots):
        if writer.records[writer.count - 1, slot] in (0, register):
            writer.records[writer.count - 1, slot] = register
            return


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
            if is_branch(kind):
                _mark_branch(writer, kind == Kind.BRANCH_TAKEN, given.dependence[row])
        elif is_access(kind):
            if not writer.fetches:
                _begin(writer, given.pc[row])
            _add_access(writer, address, kind == Kind.STORE, given.dependence[row])
        row += 1
    return row


def _copy(block: Block, into: Columns) -> None:
    columns = block.columns()
    for name in ("kind", "address", "pc", "dependence"):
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
    if zeros:
        log.warning("left out %d accesses to address 0, which marks an unused slot", zeros)
