import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import InputError
from simulator.plugins import Block, Kind, Operation, Source, Traits
from workloads.feature_search.sampling.slices import FEATURES, slice_source, slice_to_fit


class Records(Source):
    name = "records"

    def __init__(self, records, fetches=True, block=1000, threads=1):
        self.records, self.block, self.threads = records, block, threads
        self.traits = Traits(fetches=fetches)

    def blocks(self, thread=0, start=0):
        for at in range(0, len(self.records), self.block):
            kind, address, size, needs = np.array(self.records[at : at + self.block], np.uint64).T
            yield Block(
                kind.astype(np.uint8),
                address.copy(),
                size.astype(np.uint16),
                None,
                needs.astype(np.uint8),
            )


def counts(source, length):
    slices = slice_source(source, length)
    totals = (slices.features * slices.steps[:, None]).round()
    return dict(zip(FEATURES, totals.T.tolist(), strict=True))


def test_counts_by_hand():
    records = [
        (Kind.FETCH, 0x1000, 4, 0),
        (Kind.LOAD, 0x10000, 8, 0),
        (Kind.BRANCH_TAKEN, 0x1004, 2, 1),
        (Kind.STORE, 0x10040, 8, 0),  # belongs to the branch, so to the first slice
        (Kind.FETCH, 0x2000, 4, 0),
        (Kind.LOAD, 0x11000, 8, 0),  # replaces 0x10000 in the 4 KiB probe
        (Kind.LOAD, 0x10000, 8, 1),
        (Kind.COMPUTE, 2, Operation.FLOAT, 0),
        (Kind.COMPUTE, 1, Operation.MULTIPLY, 0),
        (Kind.COMPUTE, 1, Operation.DIVIDE, 0),
    ]
    expected = {
        "loads": [1, 2, 0, 0],
        "stores": [1, 0, 0, 0],
        "dependent": [1, 1, 0, 0],
        "floats": [0, 1, 1, 0],
        "multiplies": [0, 0, 1, 0],
        "divides": [0, 0, 0, 1],
        "branches": [1, 0, 0, 0],
        "mispredictions": [1, 0, 0, 0],
        "jumps": [1, 1, 0, 0],
        "code_misses_32k": [1, 1, 0, 0],
        "code_misses_2m": [1, 1, 0, 0],
        "misses_256k": [3, 2, 0, 0],
        "address_flips": [2, 3, 0, 0],
        "page_changes": [1, 2, 0, 0],
        "misses_4k": [2, 2, 0, 0],
        "misses_32k": [2, 1, 0, 0],
        "misses_16m": [2, 1, 0, 0],
        "store_misses": [1, 0, 0, 0],
        "streaming_misses": [1, 0, 0, 0],
        "bursts_32k": [1, 0, 0, 0],
    }
    assert expected.items() <= counts(Records(records), 2).items()


@pytest.mark.parametrize(("kib", "name"), [(32, "32k"), (256, "256k"), (2048, "2m")])
def test_a_probe_holds_just_its_size(kib, name):
    for lines, second_pass in [(kib * 16, 0), (kib * 32, kib * 32)]:
        records = [(Kind.LOAD, 64 * line, 8, 0) for line in range(lines)] * 2
        assert counts(Records(records, fetches=False), lines)[f"misses_{name}"] == [
            lines,
            second_pass,
        ]


record = st.one_of(
    st.tuples(st.integers(0, 5), st.integers(0, 2**64 - 1), st.integers(1, 8), st.integers(0, 1)),
    st.tuples(st.just(Kind.COMPUTE), st.integers(1, 3000), st.integers(0, 4), st.just(0)),
)


@given(st.lists(record, max_size=40), st.integers(1, 9), st.integers(1, 7))
def test_neither_block_size_nor_slice_length_changes_a_total(records, length, block):
    records = [(Kind.FETCH, 0, 4, 0), *records]
    cut, whole = counts(Records(records, block=block), length), counts(Records(records), 10**9)
    assert {name: [sum(values)] for name, values in cut.items()} == whole
    assert cut == counts(Records(records), length)


def test_threads_add_up():
    source = Records([(Kind.LOAD, 0, 8, 0)] * 25, fetches=False, threads=2)
    assert slice_source(source, 10).steps.tolist() == [20, 20, 10]


@pytest.mark.parametrize(("longest", "length"), [(1, 1), (2, 2), (64, 4)])
def test_slices_that_grow_to_fit_equal_those_cut_at_that_length(longest, length):
    random = np.random.default_rng(0)
    source = Records([(random.integers(3), random.integers(2**14), 4, 0) for _ in range(30_000)])
    grown, direct = slice_to_fit(source, 1, longest, 2000), slice_source(source, length)
    assert grown.length == length  # 10,000 steps, in 2,000 to 4,000 slices if they may grow
    assert np.array_equal(grown.features, direct.features)


def test_too_many_slices_are_refused(monkeypatch):
    monkeypatch.setattr("workloads.feature_search.sampling.slices.MAX_SLICES", 5000)
    with pytest.raises(InputError, match="make them longer"):
        slice_source(Records([(Kind.COMPUTE, 2**60, 0, 0)]), 10)
