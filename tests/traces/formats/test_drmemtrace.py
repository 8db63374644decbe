"""File types and markers are numbered as in DynamoRIO's trace_entry.h."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import InputError, Simulation, simulate
from tests.traces.helpers import FETCH, LOAD, column, drmemtrace, opened, order, rows
from traces import open_trace, write_hdf5

WARM_UP, END = (28, 9, 0x2000 | 0x180 | 0x40), (28, 23, 0)
FILTERED = (10, 4, 0x100), (10, 0, 0x104), (0, 8, 0x900)


def test_one_address_under_16_tags_misses_once(tmp_path):
    loads = [(0, 8, tag << 56 | 0x7000) for tag in range(16)]
    trace = opened(tmp_path, drmemtrace(7, (28, 9, 8), (10, 4, 0x400), *loads))
    assert simulate(trace, functional=True).stats["l1d.misses"] == 1


@given(st.integers(0, 2**64 - 1), st.sampled_from([(0x08, 55), (0x40, 47)]))
def test_tags_are_removed_from_every_address(tmp_path, address, architecture):
    file_type, bit = architecture
    listed = [(entry, 4, address) for entry in (10, 0, 1, 20)]
    trace = opened(tmp_path, drmemtrace(7, (28, 9, file_type), *listed))
    top = 0xFFFF << 48 if address >> bit & 1 else 0
    assert column(trace, "address") == [top + address % 2**48] * 5


def test_windows(tmp_path):
    def add(window, stage="trace"):
        (folder := tmp_path / stage / f"window.000{window}").mkdir(parents=True)
        (folder / f"drmemtrace.a.7.1.{stage}").write_bytes(drmemtrace(7, (10, 4, window)))
        return folder

    add(0, "raw")
    with pytest.raises(InputError, match="post-processing"):
        open_trace(tmp_path)
    for folder in add(0), tmp_path / "trace", tmp_path:
        assert column(open_trace(folder), "address") == [0]
    assert column(open_trace(add(1)), "address") == [1]
    with pytest.raises(InputError, match=r"2 windows.*window\.0001"):
        open_trace(tmp_path)


@pytest.mark.parametrize("length", [0, 1, 10_000])
def test_only_what_follows_a_filtered_warm_up_is_read(tmp_path, length):
    def window(number):
        mark = (28, 14, number)
        return [mark, *FILTERED * length, END, (10, 4, 0x400), mark, (0, 8, number)]

    trace = opened(tmp_path, drmemtrace(7, WARM_UP, *window(0), *window(1)))
    assert rows(trace) == [(FETCH, 0x400, 4), (LOAD, 0, 8), (FETCH, 0x400, 4), (LOAD, 1, 8)]
    assert simulate(trace, functional=True).stats["instructions"] == 2


def test_a_thread_may_end_within_the_warm_up(tmp_path):
    (tmp_path / "a.trace").write_bytes(drmemtrace(1, WARM_UP, (28, 2, 5), *FILTERED))
    (tmp_path / "b.trace").write_bytes(drmemtrace(2, WARM_UP, (28, 2, 6), END, (10, 4, 8)))
    assert order(trace := open_trace(tmp_path)) == [1]
    assert (rows(trace, 0), rows(trace, 1)) == ([], [(FETCH, 8, 4)])
    (tmp_path / "c.trace").write_bytes(drmemtrace(3, (28, 9, 0x40)))
    with pytest.raises(InputError, match="not filtered alike"):
        open_trace(tmp_path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (drmemtrace(7, WARM_UP, *FILTERED), "ends before its filtered warm-up does"),
        (drmemtrace(7, WARM_UP, END, (22, 4, 8)), "a second thread, in a trace with a filtered"),
        (drmemtrace(7, *[(10, 4, 8)] * 40) + drmemtrace(8, (28, 9, 0x80)), "filtered otherwise"),
    ],
)
def test_faults(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        rows(opened(tmp_path, data))


def test_a_trace_without_data_is_counted_but_not_timed(tmp_path):
    trace = opened(tmp_path, drmemtrace(7, (28, 9, 0x44), *[(10, 4, 4 * n) for n in range(32)]))
    write_hdf5(trace, tmp_path / "copy.h5")
    for each in trace, open_trace(tmp_path / "copy.h5"):
        stats = simulate(each, "modern", functional=True).stats
        assert (stats["instructions"], stats["l1i.misses"]) == (32, 2)
        with pytest.raises(InputError, match="without its loads and stores"):
            simulate(each)
        with pytest.raises(InputError, match="without its loads and stores"):
            Simulation(each, functional=True).functional = False
