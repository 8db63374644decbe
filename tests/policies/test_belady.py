import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Event, InputError, Machine, PolicyError, Simulation, simulate
from simulator.plugins import WRITEBACK, PolicyRunner, look_up
from tests.policies import naive
from tests.policies.helpers import LINE, cache, misses, trace

ACCESSES = st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=10, max_size=40)
RANDOM = np.random.default_rng(0).integers(40, size=2000)


@settings(max_examples=40)
@given(ACCESSES, st.booleans())
def test_no_choice_of_victims_makes_fewer_demand_misses_under_write_backs(accesses, bypass):
    lines, writes = zip(*accesses, strict=True)
    machine = Machine(l1=cache(1, 2), l2=cache(1, 3, {"name": "belady", "bypass": bypass}))
    simulation, seen = Simulation(trace(lines, kind=writes), machine), []

    def keep(rows):
        demands = (rows["kind"] != WRITEBACK).tolist()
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
        ({"l3.replacement": "belady"}, "depends on timing"),
        ({"l1.replacement": "belady"}, "other threads' writes"),
        ({"l1.replacement": "belady", "l1.write_allocate": False}, "does not allocate"),
        ({"l1.replacement": "belady", "l3.inclusion": "inclusive"}, "l3 is inclusive"),
        ({"l3.replacement": "belady", "l3.inclusion": "exclusive"}, "it is exclusive"),
        ({"l3.replacement": "belady", "l3.partition": "2:2"}, "partitioned"),
        ({"l3.replacement": "belady", "l1.prefetcher": "next-line"}, "l1 prefetches"),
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
