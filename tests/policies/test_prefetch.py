import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Event, InputError, Machine, Simulation, simulate
from simulator.plugins import PREFETCH, Kind
from tests.policies.helpers import LINE, cache, counts, trace
from traces import from_arrays


def prefetched(source, prefetcher):
    machine = Machine(l1=cache(64, 8, prefetcher=prefetcher))
    simulation, lines = Simulation(source, machine, functional=True), []
    simulation.watch(
        lambda rows: lines.extend(rows["address"][rows["kind"] == PREFETCH] // LINE), Event.SENT
    )
    simulation.run()
    return lines


def test_next_line_covers_a_sequence_and_its_traffic_is_real():
    stats = counts(range(100), 4, 4, prefetcher="next-line")
    assert (stats["misses"], stats["prefetches_issued"], stats["prefetches_useful"]) == (1, 100, 99)
    assert stats["memory.reads"] == 101
    assert prefetched(trace([10, 10, 11]), {"name": "next-line", "degree": 2}) == [11, 12, 13]


def test_a_prefetch_evicted_unused_is_useless():
    stats = counts(range(0, 100, 10), 1, 2, prefetcher="next-line")
    assert (stats["prefetches_useful"], stats["prefetches_useless"]) == (0, 9)


def test_warm_up_prefetches_are_not_judged():
    stats = counts([0, 1], 4, 4, prefetcher="next-line", warmup=1)
    assert (stats["hits"], stats["prefetches_issued"], stats["prefetches_useful"]) == (1, 0, 0)


def test_nothing_is_prefetched_past_either_end_of_memory():
    assert prefetched(trace([2**58 - 1]), "next-line") == []
    assert prefetched(trace([2, 1, 0]), "stream") == []


def test_ip_stride_follows_each_instruction():
    source = trace([100, 500, 105, 497, 110, 494, 115], pc=[4, 8, 4, 8, 4, 8, 4])
    assert prefetched(source, "ip-stride") == [115, 120, 125, 491, 488, 485, 130]
    assert prefetched(source, {"name": "ip-stride", "degree": 1}) == [115, 491, 120]
    assert prefetched(source, {"name": "ip-stride", "entries": 1}) == []
    assert prefetched(from_arrays([640, 648, 656], pc=4), "ip-stride") == [11, 12, 13]


def test_champsims_next_line_follows_hits_too_but_never_stores():
    source = trace([10, 10, 20, 63], kind=[Kind.STORE, Kind.LOAD, Kind.STORE, Kind.LOAD])
    assert prefetched(source, "champsim-next-line") == [11, 64]
    below = Machine(l1=cache(1, 2), l2=cache(64, 8, prefetcher="champsim-next-line"))
    assert simulate(source, below).stats["l2.prefetches_issued"] == 1


def test_champsims_ip_stride_counts_in_lines_and_stops_at_the_page_end():
    def lines(accesses, entries=1024, **columns):
        policy = {"name": "champsim-ip-stride", "entries": entries}
        return prefetched(trace(accesses, **{"pc": 4} | columns), policy)

    assert lines([0, 5, 10]) == [15, 20, 25]
    assert lines([44, 49, 54]) == [59] and lines([80, 75, 70]) == [65]
    assert lines([0, 5, 5, 10]) == [] and lines([0, 5, 10], kind=Kind.STORE) == []
    assert lines([0, 5, 10], pc=[4, 5, 7]) == [15, 20, 25]
    # One set of four ways, from which a fourth other load evicts the first.
    assert lines([0, 5, 99, 99, 99, 10], 4, pc=[4, 4, 8, 12, 16, 4]) == [15, 20, 25]
    assert lines([0, 5, 99, 99, 99, 99, 10], 4, pc=[4, 4, 8, 12, 16, 20, 4]) == []


def test_streams_go_up_and_down_whatever_their_pcs():
    def lines(accesses, **settings):
        return prefetched(trace(accesses), {"name": "stream", **settings})

    two = [100, 500, 101, 499, 102, 498, 103]
    assert lines(two) == [103, 104, 497, 496, 105, 106]
    assert lines(two, degree=1) == [103, 497, 104]
    assert lines(two, streams=1) == []
    assert lines(range(50), distance=5) == [*range(3, 55)]
    assert lines([0, 20, 40]) == [] and lines([0, 20, 40], window=20) == [41, 42]


def timed(gap, **l1):
    """Fifty lines in order on a blocking core, with so many instructions after each."""
    addresses = np.column_stack([np.arange(50) * LINE, np.full(50, gap)]).ravel()
    source = from_arrays(addresses, kind=[Kind.LOAD, Kind.COMPUTE] * 50)
    machine = Machine(core={"model": "in-order", "width": 1}, l1=cache(16, 8, **l1))
    return simulate(source, machine.set({"memory.latency": 200})).stats


def test_a_prefetch_hides_latency_unless_it_is_late():
    assert timed(300)["cycles"] - timed(300, prefetcher="next-line")["cycles"] == 49 * 200
    assert timed(300, prefetcher="next-line")["l1.prefetches_late"] == 0
    hurried = timed(1, prefetcher="next-line")
    assert hurried["l1.prefetches_late"] >= 24 and hurried["cycles"] >= 25 * 200


def test_a_prefetch_waits_for_an_mshr():
    """With one, the first leaves when the miss is back, and is still in time."""
    stats = timed(300, prefetcher="next-line", mshrs=1)
    assert (stats["l1.prefetches_dropped"], stats["l1.prefetches_useful"]) == (0, 49)


def test_useless_prefetches_take_bandwidth_from_demands():
    source = trace(np.random.default_rng(0).integers(2**24, size=3000))
    machine = Machine(l1=cache(16, 8, mshrs=256), dram={"device": "ddr3-1600"})
    machine = machine.set({"core.model": "out-of-order", "core.width": 4})
    wasteful = machine.set({"l1.prefetcher": "next-line", "l1.prefetcher.degree": 8})
    assert (
        simulate(source, wasteful).stats["cycles"] > 2 * simulate(source, machine).stats["cycles"]
    )


@settings(max_examples=25)
@given(
    st.integers(0, 2**32),
    st.sets(st.sampled_from(["l1", "l2", "l3"]), min_size=1),
    st.sampled_from(["next-line", "stream", "ip-stride"]),
    st.sampled_from(["non-inclusive", "inclusive"]),
)
def test_prefetches_add_up_among_threads_that_share(seed, levels, prefetcher, inclusion):
    random = np.random.default_rng(seed)
    lines = (random.integers(60, size=(100, 1)) + np.arange(6)).ravel()
    threads = random.integers(3, size=100).repeat(6)
    source = trace(lines, kind=random.random(600) < 0.3, thread=threads, pc=4)
    machine = Machine(
        cores=3,
        l1=cache(2, 2),
        l2=cache(4, 2),
        l3=cache(8, 4, inclusion=inclusion),
        dram={"device": "ddr3-1600"},
    ).set({f"{level}.prefetcher": prefetcher for level in levels})
    stats = simulate(source, machine).stats
    assert stats["l1.reads"] + stats["l1.writes"] == 600
    assert stats["memory.reads"] == stats["l3.misses"] + stats["l3.prefetch_misses"]
    for level in levels:
        issued, useful, useless, late = (
            stats[f"{level}.prefetches_{name}"] for name in ("issued", "useful", "useless", "late")
        )
        assert late <= useful <= issued - useless


def test_an_exclusive_cache_cannot_prefetch():
    with pytest.raises(InputError, match="cannot prefetch"):
        Machine(l1=cache(1, 1), l2=cache(1, 2, inclusion="exclusive", prefetcher="stream"))
