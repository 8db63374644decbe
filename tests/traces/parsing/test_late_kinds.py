"""Nothing about a result depends on where in the file a kind first occurs."""

import contextlib
import gzip
import itertools
import os
import struct
import threading

import pytest

from simulator import InputError
from tests.traces.helpers import column, opened
from traces import open_trace, summarise
from traces.parsing import rereading

# What comes first, a load, a fetch, and how to open them.
FORMATS = {
    "lackey": (b"", b" L 1000,4\n", b"I  4000,4\n", {}),
    "din": (b"", b"0 a000\n", b"2\t4000\n", {}),
    "din with remarks": (b"", b"0 a002 try 2 more\n", b"2 4000", {}),
    "xdin": (b"", b"r a000 4\n", b"I 4000 4\n", {}),
    "csv": (b"\xef\xbb\xbfkind,address\n", b"R,4096\n", b"fetch,64\n", {}),
    "csv of threads": (b"kind,address,tid\n", b"0,4096,1\n", b"2,64,1\n", {}),
    "columns": (b"", b"a 0x10\n", b"b 0x40\n", {"columns": "kind:a=load,b=fetch address"}),
    "csv of quotes": (b"address;op\r\n", b'2;"R"\r\n', b'64;"Instr"\r\n', {}),
    "touching": (b"", b"opa 0x1\n", b"opb 0x4\n", {"columns": "'op' kind:a=load,b=fetch address"}),
    "dinero-binary": (b"", struct.pack("<IHBx", 2, 4, 0), struct.pack("<IHBx", 64, 4, 2), {}),
}


def piped(folder, pieces):
    def write():
        with contextlib.suppress(BrokenPipeError), pipe.open("wb") as file:
            file.writelines(pieces)

    os.mkfifo(pipe := folder / "pipe")
    threading.Thread(target=write, daemon=True).start()
    return pipe


@pytest.mark.parametrize("way", ["file", "archive", "pipe"])
@pytest.mark.parametrize(("loads", "fetches"), [(5, 1), (10_000, 1), (200_000, 1), (200_000, 0)])
@pytest.mark.parametrize("format", FORMATS)
def test_a_fetch_counts_wherever_it_is(tmp_path, format, loads, fetches, way):
    first, load, fetch, reading = FORMATS[format]
    data = first + load * loads + fetch * fetches
    if way == "pipe":
        trace = open_trace(piped(tmp_path, [data]), **reading)
    else:
        trace = opened(tmp_path, gzip.compress(data, 1) if way == "archive" else data, **reading)
    stats = summarise(trace).stats
    assert (stats["loads"], stats.get("instructions")) == (loads, fetches or None)


def test_a_late_store_in_a_ramulator_trace(tmp_path):
    trace = opened(tmp_path, "0 4096\n" * 20_000 + "0 64 W\n", "ramulator-cpu", filtered=False)
    assert column(trace, "kind") == [0] * 20_000 + [1]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_a_long_pipe_is_counted_rightly_or_refused(tmp_path, monkeypatch, format, late):
    monkeypatch.setattr(rereading, "LOOK_AHEAD", 2**21)
    first, load, fetch, reading = FORMATS[format]
    pipe, loads = piped(tmp_path, [first, load * 500_000, fetch * late]), 500_000
    if late:
        place = f"{'record' if 'binary' in format else 'line'} {loads + bool(first) + 1}"
        with pytest.raises(InputError, match=f"{place}: the first fetch .* to a file"):
            summarise(open_trace(pipe, **reading))
    else:
        stats = summarise(open_trace(pipe, **reading)).stats
        assert (stats["loads"], stats.get("instructions")) == (loads, None)


def test_a_limit_stops_an_endless_pipe(tmp_path, archsim):
    pipe = piped(tmp_path, itertools.repeat(b"0 a000\n" * 10_000))
    printed = archsim("run", pipe, "--functional", "--limit", 1000, "--json").json()
    assert printed["stats"]["loads"] == 1000


def test_a_fault_in_a_pipe_waits_for_the_reading(tmp_path):
    trace = open_trace(piped(tmp_path, [gzip.compress(b"0 a000\n" * 500_000)[:-20]]))
    blocks = trace.blocks()
    assert len(next(blocks).kind)
    with pytest.raises(InputError, match="truncated"):
        list(blocks)
    with pytest.raises(InputError, match="only once"):
        list(trace.blocks())
