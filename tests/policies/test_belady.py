import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Event, InputError, Machine, PolicyError, Simulation, simulate
from simulator.plugins import PREFETCH, WRITEBACK, Oracle, PolicyRunner, look_up, per_line
from tests.policies import naive
from tests.policies.helpers import LINE, cache, misses, trace
from traces import open_trace

ACCESSES = st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=10, max_size=40)
RANDOM = np.random.default_rng(0).integers(40, size=2000)
SMALL = {"l1d.size": "3KiB", "l2.size": "8KiB", "l3.size": "32KiB"}


class Furthest(Oracle):
    """As a user would write it, knowing nothing of alignment."""

    needed = per_line(np.int64)

    def on_hit(self, access):
        self.needed[access.set, access.way] = self.next_use(access)
        if self.next_use(access) <= self.now:
            raise ValueError("the next use is in the past")

    def on_fill(self, access):
        self.on_hit(access)

    def victim(self, access):
        return self.ways - 1 - np.argmax(self.needed[access.set, ::-1])


@settings(max_examples=40)
@given(ACCESSES, st.booleans(), st.booleans())
def test_no_choice_of_victims_makes_fewer_demand_misses(accesses, bypass, prefetches):
    lines, writes = zip(*accesses, strict=True)
    machine = Machine(l1=cache(1, 2), l2=cache(1, 3, {"name": "belady", "bypass": bypass}))
    machine = machine.set({"l1.prefetcher": "next-line"} if prefetches else {})
    simulation, seen = Simulation(trace(lines, kind=writes), machine, functional=prefetches), []

    def keep(rows):
        demands = np.isin(rows["kind"], [WRITEBACK, PREFETCH], invert=True).tolist()
        seen.extend(zip((rows["address"] // LINE).tolist(), demands, strict=True))

    simulation.watch(keep, Event.HIT | Event.MISS, "l2")
    assert simulation.run().stats["l2.misses"] == naive.fewest_demand_misses(seen, 3, bypass)


def test_bypass_by_hand():
    assert misses([0, 1, 0, 2, 0], 1, 1, "belady") == 5
    assert misses([0, 1, 0, 2, 0], 1, 1, {"name": "belady", "bypass": True}) == 3


def test_the_future_is_that_of_the_region():
    machine = Machine(l1=cache(1, 8, "belady"))
    stats = simulate(trace(RANDOM), machine, fast_forward=500, limit=700).stats
    assert stats["l1.misses"] == naive.belady(RANDOM[500:1200].tolist(), 8)


def test_each_program_has_its_own_future_and_a_shared_cache_has_both():
    programs = [trace(RANDOM), trace(RANDOM[::-1] // 2)]
    private = Machine(cores=2, l1=cache(1, 8, "belady"), l3=cache(4, 4))
    expected = [naive.belady(lines.tolist(), 8) for lines in (RANDOM, RANDOM[::-1] // 2)]
    assert [core["l1.misses"] for core in simulate(programs, private).per_core] == expected
    lru, belady = (
        simulate(programs, private.set({"l3.replacement": policy}), functional=True).stats
        for policy in ("lru", "belady")
    )
    assert belady["l3.reads"] == lru["l3.reads"] and belady["l3.misses"] < lru["l3.misses"]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"l1.replacement": "belady"}, "other threads' writes"),
        ({"l1.replacement": "belady", "l1.write_allocate": False}, "does not allocate"),
        ({"l1.replacement": "belady", "l3.inclusion": "inclusive"}, "l3 is inclusive"),
        ({"l3.replacement": "belady", "l3.inclusion": "exclusive"}, "it is exclusive"),
        ({"l3.replacement": "belady", "l3.partition": "2:2"}, "partitioned"),
    ],
)
def test_refused_where_there_is_no_bound(changes, reason):
    machine = Machine(cores=2, l1=cache(1, 2), l3=cache(4, 4)).set(changes)
    with pytest.raises(InputError, match=reason):
        simulate(trace(RANDOM, thread=RANDOM % 2), machine)


def test_a_run_that_leaves_its_rehearsal_stops():
    simulation = Simulation(trace(RANDOM), Machine(l1=cache(1, 8, "belady")))
    simulation.run_for(100)
    simulation.skip(100)
    with pytest.raises(PolicyError, match=r"belady.*not in the rehearsal"):
        simulation.run()


def test_refused_outside_the_engine():
    with pytest.raises(InputError, match="needs the future"):
        PolicyRunner.start("belady", 1, 4)


def test_refused_for_a_live_workload():
    with pytest.raises(InputError, match="record it"):
        simulate(look_up("workload", "stream")(), Machine(l1=cache(1, 8, "belady")))


@pytest.mark.parametrize(
    ("changes", "functional", "departure"),
    [
        ({}, True, None),
        ({}, False, "the cores' look-ups"),
        ({"l1.prefetcher": "next-line"}, True, None),
        ({"l3.prefetcher": "next-line"}, True, "what it prefetches"),
        ({"l3.write_hits_promote": False}, True, "writes that hit"),
    ],
)
@pytest.mark.parametrize("threads", [False, True])
def test_the_result_says_whether_it_is_a_bound(changes, functional, departure, threads):
    machine = Machine(cores=2, l1=cache(1, 2), l3=cache(4, 4)).set(changes)
    programs = [trace(RANDOM, kind=RANDOM % 3 == 0), trace(RANDOM[::-1] // 2)]
    source = trace(RANDOM, thread=np.arange(2000) % 2) if threads else programs
    lru, oracle = (
        simulate(source, machine.set({"l3.replacement": policy}), functional=functional)
        for policy in ("lru", "belady")
    )
    assert oracle.stats["l3.misses"] < lru.stats["l3.misses"]
    assert oracle.stats["l3.oracle_exact"] == (departure is None)
    (note,) = set(oracle.notes) - set(lru.notes)
    assert (departure or "an exact bound") in note and ("not a bound" in note) == bool(departure)
    assert "l3.oracle_exact" not in lru.stats


@pytest.mark.parametrize("checking", [False, True])
@pytest.mark.parametrize("policy", ["belady", Furthest])
def test_alignment_loses_nothing_if_the_run_repeats_its_rehearsal(policy, checking):
    machine = Machine(l1=cache(1, 8, policy, write_hits_promote=False, checking=checking))
    stats = simulate(trace(RANDOM), machine, functional=True).stats
    assert (stats["l1.oracle_exact"], stats["l1.oracle_unforeseen"]) == (0, 0)
    assert stats["l1.misses"] == naive.belady(RANDOM.tolist(), 8)


@pytest.mark.parametrize("policy", ["belady", Furthest])
def test_a_line_whose_use_never_came_is_not_pinned(policy):
    machine = Machine(l1=cache(1, 2, policy, write_hits_promote=False))
    simulation = Simulation(trace([0, 1, 0, *[2, 1] * 20]), machine, functional=True)
    simulation.run_for(2)
    simulation.skip(1)
    assert simulation.run().stats["l1.misses"] == 3


def test_a_prefetched_line_is_judged_by_its_next_demand():
    """Line 1 is prefetched and kept for its demand. Line 11 is prefetched and never wanted."""
    machine = Machine(l1=cache(1, 3, "belady", prefetcher="next-line"))
    stats = simulate(trace([0, 10, 20, 1]), machine, functional=True).stats
    assert (stats["l1.misses"], stats["l1.prefetches_useful"]) == (3, 1)


def real(shared, name):
    return open_trace(shared / f"reference/champsim/{name}.champsimtrace.xz")


def llc(source, policy, changes=None, **options):
    machine = Machine.load("modern").set(SMALL | {"l3.replacement": policy} | (changes or {}))
    return simulate(source, machine, limit="150k", **options).stats


@pytest.mark.parametrize("name", ["bfs", "gzip", "sqlite"])
def test_a_pipeline_stays_close_to_the_exact_bound(shared, name):
    source = real(shared, name)
    exact, timed = llc(source, "belady", functional=True), llc(source, "belady")
    assert (exact["l3.oracle_exact"], timed["l3.oracle_exact"]) == (1, 0)
    assert timed["l3.misses"] == pytest.approx(exact["l3.misses"], rel=0.02)
    assert llc(source, Furthest)["l3.misses"] == pytest.approx(exact["l3.misses"], rel=0.02)


@pytest.mark.parametrize("name", ["gzip", "sqlite"])
@pytest.mark.parametrize(
    "prefetcher", [{"l2.prefetcher": "stream"}, {"l3.prefetcher": "next-line"}]
)
def test_no_policy_misses_less_under_a_prefetcher(shared, name, prefetcher):
    source, others = real(shared, name), ("lru", "srrip", "hawkeye")
    fewest = min(llc(source, policy, prefetcher)["l3.misses"] for policy in others)
    assert llc(source, "belady", prefetcher)["l3.misses"] <= fewest


def test_page_walks_are_uses(shared):
    source = real(shared, "bfs")
    walks = {"tlb.walk": "radix", "tlb.l2_entries": 64, "tlb.l2_ways": 4}
    exact, timed = llc(source, "belady", walks, functional=True), llc(source, "belady", walks)
    assert exact["l3.walk_lookups"] > exact["l3.walk_misses"] > 0
    bound, seen = (stats["l3.misses"] + stats["l3.walk_misses"] for stats in (exact, timed))
    assert seen == pytest.approx(bound, rel=0.02)


def test_a_run_that_becomes_timed_is_rehearsed_again(shared):
    source = real(shared, "sqlite")
    machine = Machine.load("modern").set(SMALL | {"l3.replacement": "belady"})
    simulation = Simulation(source, machine, functional=True, limit="150k")
    simulation.run_for("50k")
    simulation.functional = False
    stats = simulation.run().stats
    assert stats["l3.oracle_exact"] == 0
    assert stats["l3.misses"] == pytest.approx(llc(source, "belady")["l3.misses"], rel=0.02)


def test_pausing_changes_nothing_in_a_timed_mix(shared):
    mix = [real(shared, "gzip"), real(shared, "sqlite")]
    changes = {"cores": 2, "l2.prefetcher": "stream"}
    machine = Machine.load("modern").set(SMALL | changes | {"l3.replacement": "belady"})
    simulation = Simulation(mix, machine, limit="150k")
    while simulation.run_for(7001):
        pass
    stats = simulation.run().stats
    assert stats == llc(mix, "belady", changes)
    assert stats["l3.misses"] < llc(mix, "hawkeye", changes)["l3.misses"]
