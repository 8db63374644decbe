import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import InputError
from simulator.plugins import Kind, Operation, Traits
from tests.traces.helpers import FETCH, LOAD, STORE, column, order, rows
from traces import Region, from_arrays, summarise
from traces.parsing.threads import MOST_THREADS

WIDE = [0x0, 0x40, 0x100000040, 0x8000000000000040, 0x8000000000000081, 0xFFFFFFFFFFFFFFC0]


def test_addresses_keep_all_64_bits():
    assert rows(from_arrays(WIDE)) == [(LOAD, address, 1) for address in WIDE]


@pytest.mark.parametrize("dtype", ["u8", "i8"])
def test_arrays_are_not_copied(dtype):
    address = np.arange(10, dtype=dtype)
    assert np.shares_memory(next(from_arrays(address).blocks()).address, address)


def test_other_arrays_are_converted():
    source = from_arrays(np.arange(6, dtype=">i8")[::2], np.array([False, True, False]), size=8)
    assert rows(source) == [(LOAD, 0, 8), (STORE, 2, 8), (LOAD, 4, 8)]


def test_traits_follow_from_the_arguments():
    assert from_arrays([1]).traits == Traits()
    assert from_arrays([1], size=4, pc=[2], dependence=[0]).traits == Traits(
        sizes=True, pcs=True, dependences=True
    )
    assert from_arrays([1], Kind.BRANCH_TAKEN).traits == Traits(
        fetches=True, instructions=True, pcs=True, branches=True
    )
    computing = from_arrays([5], Kind.COMPUTE)
    assert computing.traits == Traits(instructions=True)
    assert column(computing, "size") == [Operation.INTEGER]
    assert from_arrays([1], traits=Traits(filtered=True)).traits.filtered


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"address": [-1]}, "address must be whole numbers from 0"),
        ({"address": [2**64]}, "address must be whole"),
        ({"address": [-1, 2**63]}, "address must be whole"),
        ({"address": np.array([1.0])}, "address must be whole"),
        ({"address": [[1]]}, "one-dimensional"),
        ({"address": [1], "kind": [0, 1]}, "kind has 2 values, and address has 1"),
        ({"address": [1], "kind": "R"}, "kind must be whole"),
        ({"address": [1, 2], "kind": [0, 18]}, "row 1: a kind must be from 0 to 17"),
        ({"address": [1], "size": 0}, "size of at least 1"),
        ({"address": [1], "size": 2**16}, "size must be whole numbers from 0 to 65535"),
        ({"address": [1], "kind": Kind.COMPUTE, "size": 9}, "Operation"),
        ({"address": [2**63], "kind": Kind.TIME}, "below 2"),
        ({"address": range(MOST_THREADS + 1), "thread": range(MOST_THREADS + 1)}, "4096 threads"),
    ],
)
def test_bad_arrays(arguments, cause):
    with pytest.raises(InputError, match=cause):
        from_arrays(**arguments)


@pytest.mark.parametrize("start", [1, 2**18 - 1, 2**18, 2**18 + 1, 599_999, 600_000, 10**7])
def test_seeking(start):
    source = from_arrays(np.arange(1_200_000), np.tile([LOAD, FETCH], 600_000))
    found = np.concatenate([[], *(block.address for block in source.blocks(start=start))])
    assert np.array_equal(found, np.arange(2 * start + 1, 1_200_000))


def test_threads_of_a_long_stream():
    thread = np.random.default_rng(1).integers(0, 3, 700_000)
    thread[-1] = 3  # appears only in the last block
    source = pickle.loads(pickle.dumps(from_arrays(np.arange(len(thread)), thread=thread * 1000)))
    assert order(source) == thread.tolist()
    for each in range(4):
        assert column(source, "address", each) == np.flatnonzero(thread == each).tolist()


@pytest.mark.parametrize("threads", [2, 4, 5, 17, 4096])
def test_every_column_survives_the_split_as_threads_appear(threads):
    random, row = np.random.default_rng(threads), np.arange(200_000)
    thread = random.integers(0, 1 + np.minimum(row // 20, threads - 1))
    columns = {
        "address": random.integers(2**64, size=len(row), dtype=np.uint64),
        "kind": row % 3 == 0,
        "size": np.where(row < 150_000, 1, row % 9 + 1),
        "pc": row,
        "dependence": row % 251,
    }
    source = from_arrays(**columns, thread=thread)
    assert source.threads == threads and order(source) == thread.tolist()
    for each in {0, threads // 2, threads - 1}:
        for name, values in columns.items():
            assert column(source, name, each) == values[thread == each].tolist()


RECORDS = st.lists(
    st.tuples(
        st.sampled_from([-5, 7, 2**40]),
        st.sampled_from([LOAD, STORE, FETCH, Kind.COMPUTE]),
        st.integers(1, 4),
    ),
    min_size=1,
)


def single_steps(records):
    """Each record, with COMPUTE taken apart into single instructions."""
    for *rest, kind, value in records:
        yield from [(*rest, kind, 1)] * value if kind == Kind.COMPUTE else [(*rest, kind, value)]


@given(RECORDS, st.integers(0, 6), st.integers(1, 6))
def test_a_region_of_threads_is_what_a_naive_filter_gives(records, first, limit):
    ids = sorted({thread for thread, _, _ in records})
    thread, kind, address = zip(*records, strict=True)
    source = from_arrays(address, kind, thread=thread, traits=Traits(fetches=True))
    region = Region(source, first, limit)

    started, expected = dict.fromkeys(ids, 0), []
    for each, kind, value in single_steps(records):
        started[each] += kind in (FETCH, Kind.COMPUTE)
        if (first == 0 or first < started[each]) and started[each] <= first + limit:
            expected.append((ids.index(each), kind, value))
    for each in range(len(ids)):
        found = single_steps(rows(region, each, columns=["kind", "address"]))
        assert list(found) == [(kind, value) for t, kind, value in expected if t == each]
    if len(ids) > 1:
        assert order(region) == [t for t, kind, _ in expected if kind in (FETCH, Kind.COMPUTE)]


@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 9000), st.integers(1, 99))
    ),
    st.sampled_from([1, 16, 64]),
)
def test_footprint_and_sharing_agree_with_sets(records, line):
    records = [(0, LOAD, 0, 1), (1, FETCH, 0, 1), *records]
    thread, kind, address, size = zip(*records, strict=True)
    stats = summarise(from_arrays(address, kind, size, thread=thread), line).stats
    touches = {(t, k, byte // line) for t, k, a, s in records for byte in range(a, a + s)}
    data = [{n for t, k, n in touches if t == each and k != FETCH} for each in range(3)]
    shared = data[0] & data[1] | data[0] & data[2] | data[1] & data[2]
    written = {n for _, k, n in touches if k == STORE}
    assert stats["footprint.bytes"] == line * len({n for _, _, n in touches})
    assert stats["footprint.pages"] == len({n * line // 4096 for _, _, n in touches})
    assert stats["footprint.code_lines"] == len({n for _, k, n in touches if k == FETCH})
    assert stats["sharing.lines"] == len(shared)
    assert stats["sharing.written_lines"] == len(shared & written)


def test_a_footprint_outgrows_its_first_table():
    address = np.tile(np.arange(300_000) * 64, 2)
    assert summarise(from_arrays(address)).stats["footprint.data_lines"] == 300_000
