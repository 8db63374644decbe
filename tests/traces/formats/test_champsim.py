"""Registers in ChampSim's records: reading them, and writing them back."""

import itertools
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator.plugins import BranchKind, Kind
from tests.traces.helpers import (
    FETCH,
    FLAGS,
    IP,
    LOAD,
    SP,
    STORE,
    WITH_REGISTERS,
    champsim,
    column,
    opened,
    programs,
    register_lists,
    rows,
    source_of,
    unpacked,
)
from traces import from_arrays, open_trace, sample_trace, write_trace

LAYOUTS = pytest.mark.parametrize(("format", "slots"), [("champsim", 2), ("cloudsuite", 4)])


def branch_kind(reads, writes):
    """ChampSim's cases, in its order."""
    stack, flags, pc = (each in reads for each in (SP, FLAGS, IP))
    other = bool(set(reads) - {0, SP, FLAGS, IP})
    cases = [
        (IP not in writes, BranchKind.NONE),
        (not (stack or flags or other), BranchKind.JUMP),
        (other and not (stack or flags or pc), BranchKind.INDIRECT_JUMP),
        (pc and not stack and SP not in writes, BranchKind.CONDITIONAL),
        (stack and pc and SP in writes and not (flags or other), BranchKind.CALL),
        (stack and pc and SP in writes and not flags, BranchKind.INDIRECT_CALL),
        (stack and not pc and SP in writes, BranchKind.RETURN),
    ]
    return next((kind for holds, kind in cases if holds), BranchKind.CONDITIONAL)


def decoded(pc, writes, reads, stores, loads, taken, flag):
    branch, other = branch_kind(reads, writes), set(reads) - {0, SP, FLAGS, IP}
    folds = SP in writes and bool(flag or branch or any(loads) or any(stores) or not other)
    direction = Kind.BRANCH_TAKEN if taken else Kind.BRANCH_NOT_TAKEN
    kind = direction if branch == BranchKind.CONDITIONAL else FETCH
    registers = int.from_bytes(bytes(reads).ljust(4, b"\0") + bytes(writes), "little")
    return [
        (kind, pc, 1, registers, 8 * branch + 64 * folds),
        *((LOAD, address, 1, 0, 0) for address in loads if address),
        *((STORE, address, 1, 0, 0) for address in stores if address),
    ]


def check_reading(folder, records, format, slots):
    data = b"".join(champsim(*record, slots, flag) for *record, flag in records)
    trace = opened(folder, data, format)
    assert rows(trace, columns=WITH_REGISTERS) == [row for r in records for row in decoded(*r)]
    return trace


@LAYOUTS
def test_every_mix_of_registers_is_read_as_champsim_reads_it(tmp_path, format, slots):
    sets = [each for n in range(5) for each in itertools.combinations([SP, FLAGS, IP, 255], n)]
    writes = [each for each in sets if len(each) <= slots]
    choices = [0x400], writes, sets, [[], [8]], [[], [16]], [0, 1], [0, 1]
    # Repeated, so that blocks are used again with their rows in other places.
    trace = check_reading(tmp_path, list(itertools.product(*choices)) * 15, format, slots)
    traits = trace.traits
    assert (traits.registers, traits.branches, traits.dependences) == (True, True, True)
    assert not traits.address_registers
    assert next(trace.blocks()).dependence is None


@LAYOUTS
@given(data=st.data())
def test_any_slots_may_be_used(tmp_path, format, slots, data):
    address, bit = st.sampled_from([0, 0, 2**40, 2**64 - 1]), st.integers(0, 1)
    writes = register_lists.map(lambda each: each[:slots])
    stores, loads = st.lists(address, max_size=slots), st.lists(address, max_size=4)
    records = data.draw(st.lists(st.tuples(writes, register_lists, stores, loads, bit, bit)))
    plain = [(0x400, [], [], [], [], 0, 0)] * 150  # so that the layout is beyond doubt
    check_reading(tmp_path, plain + [(0x404, *record) for record in records], format, slots)


def through_hdf5(folder, data, format):
    write_trace(opened(folder, data, format), folder / "middle.h5")
    write_trace(open_trace(folder / "middle.h5"), folder / "back", format)
    return (folder / "back").read_bytes()


@LAYOUTS
@given(st.lists(st.tuples(register_lists, register_lists, st.integers(0, 2), st.booleans())))
def test_records_return_from_hdf5_byte_for_byte(tmp_path, format, slots, listed):
    data = champsim(0x400, slots=slots) * 150
    for writes, reads, accesses, taken in listed:
        branch = branch_kind(reads, writes[:slots])
        jumps = branch in (BranchKind.JUMP, BranchKind.INDIRECT_JUMP)
        flag = jumps or (branch == BranchKind.CONDITIONAL and (taken or IP in reads))
        stores, loads = [8, 2**63][:accesses], [16, 24, 32, 40][: 2 * accesses]
        data += champsim(
            0x404, writes[:slots], reads, stores, loads, jumps or (flag and taken), slots, flag
        )
    assert through_hdf5(tmp_path, data, format) == data


@pytest.mark.parametrize(
    "name", ["reference/champsim/python.champsimtrace.xz", "public/champsim-user.trace.xz"]
)
def test_real_traces_return_from_hdf5_byte_for_byte(shared, tmp_path, caplog, name):
    with lzma.open(shared / name) as file:
        data = file.read(64 * 300_000)
    assert bool(through_hdf5(tmp_path, data, "champsim") == data)
    assert not caplog.text


@LAYOUTS
@given(programs)
def test_branches_keep_their_kinds_whatever_their_registers(tmp_path, format, slots, program):
    plain = [[program[0][0] | {"kind": FETCH, "branch": 0, "address": 0x400}]] * 150
    source = source_of(plain + program)
    write_trace(source, tmp_path / "out", format)
    before, after = (
        [
            (kind, address, byte >> 3 & 7)
            for kind, address, *_, byte in rows(each, columns=WITH_REGISTERS)
        ]
        for each in (source, open_trace(tmp_path / "out", format))
    )
    assert after == before


def test_registers_that_do_not_fit_are_reported(tmp_path, caplog):
    source = from_arrays(
        [4, 8, 12],
        FETCH,
        reads=[[1], [2], []],
        writes=[[1, 2, 3], [], []],
        branch=[0, BranchKind.INDIRECT_CALL, BranchKind.INDIRECT_JUMP],
    )
    write_trace(source, out := tmp_path / "out.champsim")
    found = [unpacked(each) for each in column(open_trace(out), "registers")]
    assert found == [([1], [1, 2]), ([IP, SP, 2], [IP, SP]), ([255], [IP])]
    assert "left out registers of 1 instructions" in caplog.text


def test_the_sample_keeps_its_branches_and_nearly_all_its_registers(tmp_path):
    sample = sample_trace("awk-sample")
    write_trace(sample, out := tmp_path / "out.champsim")
    before, after = (
        [row for row in rows(each, columns=["kind", "registers", "instruction"]) if row[0] > STORE]
        for each in (sample, open_trace(out))
    )
    pairs = list(zip(before, after, strict=True))
    assert all((a[0], a[2] >> 3 & 7) == (b[0], b[2] >> 3 & 7) for a, b in pairs)
    assert sum(a[1] == b[1] for a, b in pairs) > 0.99 * len(pairs)
