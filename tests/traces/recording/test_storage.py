"""Code and its path in HDF5."""

import h5py
import numpy as np
import pytest

from simulator import InputError
from simulator.plugins import Kind
from tests.traces.recording.helpers import assert_same, instructions, whole
from traces import Command, open_trace, record

WALK = """mov ecx, 400000; mov ebx, offset data
again: mov al, [rbx + rcx]; mov [rbx], al; dec ecx; jnz again
mov eax, 60; xor edi, edi; syscall
.bss; data: .zero 400001"""


@pytest.fixture
def walk(build):
    return build(WALK, name="walk.s")


def test_a_stored_trace_is_small_and_can_be_entered_anywhere(walk, out):
    record(out, [walk])
    trace = open_trace(out)
    assert out.stat().st_size < 0.5 * instructions(trace)
    for start in 0, 1_000_001, 1_600_004:
        assert_same(whole(trace, start), whole(Command([walk]), start))
    assert not list(trace.blocks(0, 1_600_005))


def test_a_file_written_by_the_manual(tmp_path):
    with h5py.File(tmp_path / "by-hand.h5", "w") as stored:
        stored.attrs.update(format="archsim-trace", version=2)
        traits = "fetches instructions pcs sizes branches dependences registers address_registers"
        stored.create_group("traits").attrs.update(dict.fromkeys(traits.split(), True))
        for name, dtype, values in [
            ("code/records/kind", "u1", [2, 0, 4]),
            ("code/records/address", "u8", [0x400, 0, 0x403]),
            ("code/records/size", "u2", [3, 8, 2]),
            ("code/records/registers", "u8", [0, 0, 0]),
            ("code/records/instruction", "u1", [0, 0, 8]),
            ("code/blocks/first", "i8", [0, 0]),
            ("code/blocks/length", "i8", [3, 3]),
            ("code/blocks/taken", "i8", [1, 0]),
            ("threads/0/blocks", "u4", [0, 0, 1]),
            ("threads/0/strides", "u8", [0x1000, 2**64 - 8, 0x2000]),
            ("threads/0/stretches/blocks", "i8", [2, 1]),
            ("threads/0/stretches/strides", "i8", [2, 1]),
            ("threads/0/stretches/steps", "i8", [4, 2]),
        ]:
            stored[name] = np.array(values, dtype)
    records = whole(open_trace(tmp_path / "by-hand.h5"))
    assert records.kind.tolist() == [2, 0, 3, 2, 0, 3, 2, 0, 4]
    assert records.address[records.kind == Kind.LOAD].tolist() == [0x1000, 0xFF8, 0x2000]


def read_all(path):
    trace = open_trace(path)
    return instructions(trace), trace.symbols


def test_damage_is_an_error(walk, out):
    record(out, [walk], limit=1000)
    sound = out.read_bytes()
    wrong_values = {
        "code/records/kind": 9, "code/records/size": 0, "code/records/instruction": 255,
        "code/blocks/first": 2**62, "code/blocks/length": -1, "code/blocks/taken": 1,
        "threads/0/blocks": 2**31, "threads/0/stretches/blocks": 1,
        "threads/0/stretches/strides": -1, "threads/0/stretches/steps": 7,
        "symbols/pc": 0, "symbols/function": 99, "symbols/file": -1,
    }  # fmt: skip
    for name, value in wrong_values.items():
        for damage in "value", "length", "absence":
            out.write_bytes(sound)
            with h5py.File(out, "r+") as stored:
                if damage == "value":
                    stored[name][...] = value
                elif damage == "length":
                    stored[name].resize((len(stored[name]) + 1,))
                else:
                    del stored[name]
            with pytest.raises(InputError, match=r"out\.h5"):
                read_all(out)
    out.write_bytes(sound[: len(sound) // 2])
    with pytest.raises(InputError, match="truncated or damaged"):
        read_all(out)
