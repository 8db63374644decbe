"""Nothing about a result depends on where in the file a kind first occurs."""

import gzip
import os
import struct
import threading

import pytest

from tests.traces.helpers import column, opened
from traces import open_trace, summarise

# What comes first, a load, a fetch, and how to open them.
FORMATS = {
    "lackey": (b"", b" L 1000,4\n", b"I  4000,4\n", {}),
    "din": (b"", b"0 a000\n", b"2\t4000\n", {}),
    "din with remarks": (b"", b"0 a002 try 2 more\n", b"2 4000", {}),
    "xdin": (b"", b"r a000 4\n", b"I 4000 4\n", {}),
    "csv": (b"\xef\xbb\xbfkind,address\n", b"R,4096\n", b"fetch,64\n", {}),
    "csv of threads": (b"kind,address,tid\n", b"0,4096,1\n", b"2,64,1\n", {}),
    "columns": (b"", b"a 0x10\n", b"b 0x40\n", {"columns": "kind:a=load,b=fetch address"}),
    "dinero-binary": (b"", struct.pack("<IHBx", 2, 4, 0), struct.pack("<IHBx", 64, 4, 2), {}),
}


@pytest.mark.parametrize("way", ["file", "archive", "pipe"])
@pytest.mark.parametrize(("loads", "fetches"), [(5, 1), (10_000, 1), (200_000, 1), (200_000, 0)])
@pytest.mark.parametrize("format", FORMATS)
def test_a_fetch_counts_wherever_it_is(tmp_path, format, loads, fetches, way):
    first, load, fetch, reading = FORMATS[format]
    data = first + load * loads + fetch * fetches
    if way == "pipe":
        os.mkfifo(pipe := tmp_path / "pipe")
        threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
        trace = open_trace(pipe, **reading)
    else:
        trace = opened(tmp_path, gzip.compress(data, 1) if way == "archive" else data, **reading)
    stats = summarise(trace).stats
    assert (stats["loads"], stats.get("instructions")) == (loads, fetches or None)


def test_a_late_store_in_a_ramulator_trace(tmp_path):
    trace = opened(tmp_path, "0 4096\n" * 20_000 + "0 64 W\n", "ramulator-cpu", filtered=False)
    assert column(trace, "kind") == [0] * 20_000 + [1]
