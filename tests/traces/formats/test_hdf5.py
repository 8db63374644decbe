import gzip
import re

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import InputError
from simulator.plugins import Block, Kind, Source, Traits
from tests.conftest import ROOT
from tests.traces.helpers import FETCH, LOAD, column, opened, order, rows
from traces import from_arrays, open_trace, sample_trace, write_hdf5
from traces.formats import hdf5

EVERY_COLUMN = ["kind", "address", "size", "pc", "dependence"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "copy.h5"


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(hdf5, "LONGEST_CHUNK", 8)
    monkeypatch.setattr(hdf5, "SHORTEST_CHUNK", 4)


@st.composite
def records(draw):
    kind = draw(st.sampled_from(Kind))
    counts = kind in (Kind.COMPUTE, Kind.TIME)
    address = draw(st.integers(0, 5 if counts else 2**64 - 1))
    size = draw(st.integers(1, 4 if counts else 2**16 - 1))
    pc, dependence = draw(st.integers(0, 2**64 - 1)), draw(st.integers(0, 255))
    return address, kind, size, pc, dependence, draw(st.integers(0, 1))


@settings(max_examples=40)
@given(st.lists(records(), min_size=1, max_size=60), st.builds(Traits, st.booleans()))
def test_everything_is_kept_and_seeking_matches_skipping(path, short_chunks, listed, traits):
    source = from_arrays(*zip(*listed, strict=True), traits=traits)
    write_hdf5(source, path)
    copy = open_trace(path)
    assert (copy.traits, copy.threads) == (source.traits, source.threads)
    for thread in range(source.threads):
        for start in (0, 1, 2, 3, 5, 8, 13, 1000):
            assert rows(copy, thread, start, EVERY_COLUMN) == rows(
                source, thread, start, EVERY_COLUMN
            )
    assert order(copy) == order(source) if source.threads > 1 else copy.order() is None


def test_the_sample_is_small_and_seeks_without_reading_what_is_before(path):
    write_hdf5(sample_trace(), path)
    assert path.stat().st_size < 300_479  # references
    with h5py.File(path) as stored:
        first_chunk = stored["threads/0/address"].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as file:
        file.seek(first_chunk + 1000)
        file.write(b"damage")
    assert rows(open_trace(path), start=240_000) == rows(sample_trace(), start=240_000)
    with pytest.raises(InputError, match="damaged"):
        rows(open_trace(path))


class Once(Source):
    name, traits = "once", Traits(ticks_per_second=10**12)

    def __init__(self, blocks):
        self.remaining = iter(blocks)

    def blocks(self, thread=0, start=0):
        return self.remaining

    def outcomes(self):
        return {"accuracy": 0.5}


def block(count, **more):
    return Block(np.zeros(count, "u1"), np.ones(count, "u8"), np.ones(count, "u2"), **more)


def test_a_source_that_is_read_once_and_has_a_column_in_some_blocks(path, short_chunks):
    write_hdf5(Once([block(9), block(0), block(8, pc=np.full(8, 7, "u8")), block(9)]), path)
    copy = open_trace(path)
    assert column(copy, "pc") == [0] * 9 + [7] * 8 + [0] * 9
    assert (copy.traits, copy.outcomes()) == (Once.traits, {"accuracy": 0.5})


def test_empty_source(path):
    write_hdf5(from_arrays([]), path)
    assert rows(open_trace(path)) == []


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(path, short_chunks):
    def blocks():
        yield block(100)
        raise KeyboardInterrupt

    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_hdf5(Once(blocks()), path)
    assert [(each, each.read_text()) for each in path.parent.iterdir()] == [(path, "old")]


def test_version_1_stays_readable():
    trace = open_trace(ROOT / "tests/compatibility/stored/trace-1.h5")
    assert rows(trace, 0, columns=EVERY_COLUMN) == [
        (FETCH, 0x400, 4, 1, 0),
        (LOAD, 2**64 - 8, 8, 2, 0),
    ]
    assert rows(trace, 1, columns=EVERY_COLUMN) == [(Kind.BRANCH_TAKEN, 0x404, 2, 3, 1)]
    assert (order(trace), trace.traits.branches) == ([0, 1], True)


def replace(stored, name, values):
    del stored[name]
    stored[name] = values


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: f.attrs.update(version=3), "version 3, and this archsim reads up to version 2"),
        (lambda f: f.attrs.pop("format"), "not an archsim trace"),
        (lambda f: f.pop("threads/0/size"), "damaged"),
        (lambda f: f["traits"].attrs.update(colour=1), "damaged"),
        (lambda f: replace(f, "threads/0/kind", np.array([99], "u1")), "row 0: a kind must be"),
        (lambda f: replace(f, "threads/0/address", [1.0]), "must hold 1 of uint64"),
        (lambda f: replace(f, "threads/0/size", np.ones(2, "u2")), "must hold 1 of uint16"),
        (lambda f: replace(f, "order/thread", [0, 2]), "threads or steps that do not exist"),
    ],
)
def test_files_that_the_engine_must_not_see(path, change, cause):
    write_hdf5(from_arrays([1, 2], thread=[0, 1]), path)
    with h5py.File(path, "r+") as stored:
        change(stored)
    with pytest.raises(InputError, match=re.escape(cause)):
        rows(trace := open_trace(path))
        order(trace)


def test_truncated_or_compressed(path, tmp_path):
    write_hdf5(sample_trace(), path)
    with pytest.raises(InputError, match="truncated"):
        opened(tmp_path, path.read_bytes()[:-100])
    with pytest.raises(InputError, match="plain file"):
        opened(tmp_path, gzip.compress(path.read_bytes()))
