import gzip
import itertools
import struct
import zipfile

import pytest

from simulator import InputError
from simulator.plugins import Kind
from tests.traces.helpers import (
    FETCH,
    LOAD,
    STORE,
    champsim,
    column,
    drmemtrace,
    entries,
    gem5,
    opened,
    order,
    rows,
)
from traces import TraceFile, open_trace


@pytest.mark.parametrize(("format", "slots"), [("champsim", 2), ("cloudsuite", 4)])
def test_champsim_checks_every_slot(tmp_path, format, slots):
    stores = [0] * (slots - 1) + [2**64 - 8]
    first = champsim(0x400, stores=stores, loads=[0, 0x10, 0, 0x20], slots=slots)
    trace = opened(tmp_path, first + champsim(0x404, slots=slots) * 11)
    assert trace.format == format
    assert rows(trace)[:5] == [
        (FETCH, 0x400, 1), (LOAD, 0x10, 1), (LOAD, 0x20, 1), (STORE, 2**64 - 8, 1),
        (FETCH, 0x404, 1),
    ]  # fmt: skip
    other = "champsim" if slots == 4 else "cloudsuite"
    with pytest.raises(InputError, match=f"--format {format}"):
        open_trace(tmp_path / "trace", other)


def test_champsim_loads_alone_are_not_taken_for_cloudsuite(tmp_path):
    assert opened(tmp_path, champsim(4, loads=[8]) * 300).format == "champsim"


def test_champsim_faults(tmp_path):
    with pytest.raises(InputError, match=r"truncated.*10 bytes into a record of 64"):
        rows(opened(tmp_path, champsim(4) * 9 + bytes(10)))
    with pytest.raises(InputError, match="record 3: not a ChampSim record"):
        rows(opened(tmp_path, champsim(4) * 2 + b"x" * 64, "champsim"))


def test_dinero_binary(tmp_path):
    records = [(0x1003, 3, 2), (0xFFFFFFF0, 8, 0), (16, 4, 1), (0, 0, 5)]
    data = b"".join(struct.pack("<IHBx", *record) for record in records)
    trace = opened(tmp_path, data)
    assert (trace.format, trace.traits.fetches) == ("dinero-binary", True)
    assert rows(trace) == [
        (FETCH, 0x1003, 3), (LOAD, 0xFFFFFFF0, 8), (STORE, 16, 4), (Kind.INVALIDATE, 0, 0)
    ]  # fmt: skip
    with pytest.raises(InputError, match="record 5"):
        rows(opened(tmp_path, data + b"\xff" * 8, "dinero-binary"))


def test_drmemtrace_entries(tmp_path):
    trace = opened(
        tmp_path,
        drmemtrace(
            7, (47, 2, 0), (10, 2, 0x400), (17, 2, 0x0503), (0, 8, 2**64 - 8), (3, 1, 0x99),
            (30, 2, 0x500), (1, 1, 0x10), (30, 2, 0x500), (1, 1, 0x11), (29, 2, 0x500),
            (48, 2, 0x502), (49, 6, 0x600), (20, 64, 0x80),
        ),
    )  # fmt: skip
    assert rows(trace) == [
        (FETCH, 0x400, 2), (FETCH, 0x402, 3), (FETCH, 0x405, 5), (LOAD, 2**64 - 8, 8),
        (FETCH, 0x500, 2), (STORE, 0x10, 1), (STORE, 0x11, 1),
        (Kind.BRANCH_TAKEN, 0x502, 2), (Kind.BRANCH_NOT_TAKEN, 0x600, 6),
        (Kind.COPY_BACK, 0x80, 64), (Kind.INVALIDATE, 0x80, 64),
    ]  # fmt: skip


def test_drmemtrace_recorded_through_a_cache(tmp_path):
    trace = opened(tmp_path, drmemtrace(7, (28, 9, 0x41), (10, 0, 0x400), (0, 8, 0x10)))
    assert not trace.traits.instructions
    assert rows(trace, columns=["kind", "pc"]) == [(LOAD, 0x400)]


def test_drmemtrace_folder_is_merged_by_timestamp(tmp_path):
    def stretch(time, count):
        return [(28, 2, time), *[(10, 1, time)] * count]

    (folder := tmp_path / "trace").mkdir()
    (folder / "modules.log").write_text("not a trace")
    late = drmemtrace(100, *stretch(20, 1), *stretch(25, 2))
    (folder / "drmemtrace.app.100.1.trace.gz").write_bytes(gzip.compress(late))
    early = drmemtrace(99, *stretch(10, 20_000), *stretch(22, 0), *stretch(30, 3))
    with zipfile.ZipFile(folder / "drmemtrace.app.99.1.trace.zip", "w") as archive:
        archive.writestr("chunk.0000", early[:120])
        archive.writestr("chunk.0001", early[120:])
    trace = open_trace(tmp_path)
    assert order(trace) == [0] * 20_000 + [1] * 3 + [0] * 3
    assert column(trace, "address", 1) == [20, 25, 25]

    (folder / "copy").write_bytes(late)
    with pytest.raises(InputError, match="both hold thread 100"):
        open_trace(tmp_path)


def test_drmemtrace_readers_of_the_order_share_one_pass(tmp_path, monkeypatch):
    for thread in 0, 1:
        stretches = [[(28, 2, 2 * n + thread), (10, 1, n)] for n in range(1000)]
        content = drmemtrace(thread + 1, *itertools.chain(*stretches))
        (tmp_path / f"{thread}.trace").write_bytes(content)
    trace, passes, stream = open_trace(tmp_path), [], TraceFile.stream

    def counted(file):
        if passes.append(file.name) or len(passes) == 1:
            raise KeyboardInterrupt
        return stream(file)

    monkeypatch.setattr(TraceFile, "stream", counted)
    with pytest.raises(KeyboardInterrupt):
        order(trace)
    next(trace.order())
    assert order(trace) == order(trace) == [0, 1] * 1000
    assert passes == ["0.trace", "0.trace", "1.trace"]


def test_drmemtrace_stream_of_several_threads(tmp_path):
    switches = (10, 1, 1), (22, 4, 5), (10, 1, 2), (0, 4, 3), (22, 4, 9), (10, 1, 4)
    trace = opened(tmp_path, drmemtrace(9, *switches, version=1))
    assert (order(trace), column(trace, "address", 0)) == ([1, 0, 1], [2, 3])
    assert not trace.traits.branches


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        (drmemtrace(7, (10, 1, 1))[:-24], "t", "truncated: it ends without"),
        (drmemtrace(7, (10, 1, 1))[:-5], "t", "truncated"),
        (drmemtrace(7, version=8), "t", "version 8; archsim reads up to 7"),
        (drmemtrace(7, (200, 1, 1)), "t", "entry 4: not a drmemtrace entry"),
        (drmemtrace(7, (22, 4, 8)), "drmemtrace.a.7.1.trace", "a second thread"),
        (struct.pack("<HHIHHIHHI", 25, 0, 7, 22, 4, 9, 24, 4, 9), "t", "32-bit"),
        (entries((7, 7, 7)), "drmemtrace.a.7.1.raw", "post-processing"),
    ],
)
def test_drmemtrace_faults(tmp_path, data, name, cause):
    with pytest.raises(InputError, match=cause):
        rows(opened(tmp_path, data, name=name))


def test_gem5_beside_a_core(tmp_path):
    packets = [(5, 1, 2**64 - 8, 8, 0, 0, 0x400), (9, 1, 0x400, 64, 0x100, 0, 0x404)]
    trace = opened(tmp_path, gem5([*packets, (2**40, 4, 16, 4)]))
    assert (trace.traits.filtered, trace.traits.pcs) == (False, True)
    assert rows(trace, columns=["kind", "address", "size", "pc"])[1::2] == [
        (LOAD, 2**64 - 8, 8, 0x400), (FETCH, 0x400, 64, 0x404), (STORE, 16, 4, 0)
    ]  # fmt: skip
    assert column(trace, "address")[::2] == [5, 9, 2**40]


def test_gem5_below_the_caches_of_two_cores(tmp_path):
    names = [b"writebacks", b"system.cpu0.data", b"system.cpu1.data", b"system.cpu1.inst"]
    commands = [(25, 2), (22, 1), (10, 0), (7, 0), (17, 1), (24, 3)]
    packets = [(n, command, n, 64, 0, who) for n, (command, who) in enumerate(commands)]
    trace = opened(tmp_path, gem5(packets, names))
    assert trace.traits.filtered
    assert rows(trace, 0)[1::2] == [(LOAD, 1, 64), (Kind.WRITEBACK, 3, 64)]
    assert rows(trace, 1)[1::2] == [(LOAD, 0, 64), (LOAD, 5, 64)]


def test_gem5_packets_cross_buffers(tmp_path):
    trace = opened(tmp_path, gem5((n, 1, n << 20, 8) for n in range(30_000)))
    assert column(trace, "address")[1::2] == [n << 20 for n in range(30_000)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gem5([(1, 1, 2, 8)] * 2)[:-2], "packet 2: the trace is truncated"),
        (gem5([(1, 6, 2, 8)]), r"packet 1: not a memory request \(command 6\)"),
        (gem5([(1, 1)]), "packet 1: not a memory request"),
        (b"gem5\x7f", "header"),
    ],
)
def test_gem5_faults(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        rows(opened(tmp_path, data))
