"""Slicing and cutting a source that has registers."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from simulator.plugins import BranchKind, Kind, Operation, Source
from tests.traces.helpers import (
    FETCH,
    IP,
    LOAD,
    SP,
    STORE,
    WITH_REGISTERS,
    programs,
    rows,
    source_of,
)
from traces import from_arrays, open_trace, sample_trace, write_hdf5
from traces.checks import check_registers
from workloads.feature_search import Sampling, choose_slices, slice_source
from workloads.feature_search.sampling.cutting import FOREVER, Warming
from workloads.feature_search.sampling.excerpt import Excerpt, SamplePlan
from workloads.feature_search.sampling.picks import Picks


class InBlocks(Source):
    def __init__(self, source, length):
        self.name, self.traits = source.name, source.traits
        self.records, self.length = source.records, length

    def blocks(self, thread=0, start=0):
        firsts = range(0, len(self.records), self.length)
        return (self.records[first : first + self.length] for first in firsts)


def steps_of(source):
    """The records of each step, with None for one that is only counted."""
    steps = []
    for row in rows(source, columns=WITH_REGISTERS):
        if row[0] == Kind.COMPUTE:
            steps += [None] * row[1]
        elif row[0] in (LOAD, STORE):
            steps[-1].append(row)
        else:
            steps.append([row])
    return steps


def branches_and_targets(steps):
    fetches = [step[0] for step in steps if step]
    return [
        (fetch, None if fetch[0] == Kind.BRANCH_NOT_TAKEN else following[1])
        for fetch, following in itertools.pairwise(fetches)
        if fetch[4] >> 3 & 7
    ]


@given(
    programs,
    st.sets(st.integers(0, 20), min_size=1, max_size=3),
    st.tuples(st.integers(0, 2), st.sampled_from([0, 3, FOREVER]), st.sampled_from([0, 64])),
    st.integers(1, 9),
)
def test_a_thinned_gap_is_a_valid_trace(program, slices, warming, block):
    source = source_of(program * 3)
    picks = Picks(4, np.array(sorted(slices)), np.arange(len(slices)), np.ones(len(slices)))
    plan = SamplePlan(picks, Warming(*warming), 0, [])
    excerpt = Excerpt(InBlocks(source, block), plan)
    for each in excerpt.blocks():
        check_registers(each, excerpt.traits, "excerpt")
    whole, cut = steps_of(source), steps_of(excerpt)
    for number in slices:
        window = slice(max(4 * number - warming[0], 0), 4 * number + 4)
        assert cut[window] == whole[window]
    remaining = iter(step[0] for step in whole)
    assert all(step[0] in remaining for step in cut if step)
    kept, real = branches_and_targets(cut), branches_and_targets(whole)
    assert set(kept) <= set(real)
    if warming[1] == FOREVER:
        before_end = branches_and_targets(whole[: 4 * max(slices) + 4])
        assert kept[: len(before_end)] == before_end


def test_a_dropped_fetch_returns_with_its_own_registers():
    kind, address = [FETCH, FETCH, FETCH, LOAD, FETCH], [4, 8, 12, 4096, 16]
    source = from_arrays(address, kind, reads=[1, 2, 3, 0, 4], operation=[0, 1, 2, 0, 3])
    plan = SamplePlan(Picks(1, np.array([3]), np.zeros(1), np.ones(1)), Warming(0, 9, 64), 0, [])
    for block in range(1, 6):
        assert rows(Excerpt(InBlocks(source, block), plan), columns=WITH_REGISTERS) == [
            (FETCH, 4, 1, 1, 0), (FETCH, 12, 1, 3, 2), (LOAD, 4096, 1, 0, 0),
            (Kind.COMPUTE, 1, 0, 0, 0), (FETCH, 16, 1, 4, 3),
        ]  # fmt: skip


def test_saved_slices_keep_registers(tmp_path):
    excerpt = choose_slices(sample_trace("awk-sample"), Sampling(method="random", share=0.2))
    write_hdf5(excerpt, tmp_path / "slices.h5")
    saved = open_trace(tmp_path / "slices.h5")
    assert (saved.traits, steps_of(saved)) == (excerpt.traits, steps_of(excerpt))
    assert None in steps_of(saved)


@given(programs, st.booleans(), st.integers(1, 9))
def test_features_follow_registers(program, address_registers, block):
    loaded, dependent = set(), 0
    for fetch, *accesses in program:
        waits = result = bool(loaded & set(fetch["reads"]))
        dependent += waits and fetch["branch"] == BranchKind.CONDITIONAL
        for access in accesses:
            if access["kind"] == LOAD:
                dependent += (
                    bool(loaded & set(access["address_reads"])) if address_registers else waits
                )
                result = True
            else:
                dependent += result
        written = set(fetch["writes"]) - {0, IP, SP if fetch["moves_stack"] else 0}
        loaded = loaded | written if result else loaded - written
    source = InBlocks(source_of(program, address_registers), block)
    counts = (slice_source(source, 100).table().iloc[0] * len(program)).round()
    classes = [each[0]["operation"] for each in program]
    assert counts["dependent"] == dependent
    assert counts["multiplies"] == classes.count(Operation.MULTIPLY)
    assert counts["floats"] == classes.count(Operation.FLOAT)
    assert counts["divides"] == classes.count(Operation.DIVIDE) + classes.count(
        Operation.FLOAT_DIVIDE
    )


def test_a_value_loaded_long_ago_is_no_dependence():
    for between, dependent in (254, True), (255, False):
        kind = [FETCH, LOAD, FETCH, *[LOAD] * between, Kind.BRANCH_TAKEN]
        none = [0] * (len(kind) - 1)
        source = from_arrays([4] * len(kind), kind, writes=[3, *none], reads=[*none, 3])
        assert slice_source(source).table()["dependent"].any() == dependent
