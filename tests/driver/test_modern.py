"""Forks, sampling, DVS, sweeps, skipping and intervals, on a core with a pipeline and TLBs."""

import itertools

import numpy as np
import pytest

from simulator import Machine, Simulation, simulate, sweep
from simulator.plugins import Kind
from simulator.threads import RunRecording
from tests.power.helpers import Restless, Script
from traces import from_arrays, open_trace, write_hdf5
from workloads import HashJoin, ScalParC
from workloads.feature_search import sample

MODERN = Machine.load("modern")
# Small enough that these short programs miss at every level, and walk often.
SMALL = MODERN.set(
    {"cores": 3, "memory.page_mapping": "first-touch", "tlb.l1_entries": 4, "tlb.l2_entries": 12}
    | {"l1d.size": "3KiB", "l2.size": "8KiB", "l3.size": "32KiB"}
)
JOIN = HashJoin(rows=4000, probes=8000)  # live, with a thread on each core and dependent loads
AWK = open_trace("awk-sample")

on_each = pytest.mark.parametrize(
    ("source", "machine"),
    [(AWK, MODERN), (AWK, SMALL), (JOIN, SMALL)],
    ids=["awk", "small", "join"],
)


def stack(stats):
    return sum(cycles for name, cycles in stats.items() if name.startswith("cycles."))


def branch_counts(stats):
    return {name: count for name, count in stats.items() if name.startswith("branch")}


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    path = tmp_path_factory.mktemp("modern") / "join.h5"
    write_hdf5(RunRecording(Simulation(JOIN, SMALL)), path)
    return open_trace(path)


@pytest.mark.parametrize("warmup", [1, 777, 20_001, 20_002, 20_003])
@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("machine", [MODERN, SMALL], ids=["modern", "small"])
def test_a_fork_equals_an_unbroken_run(machine, functional, warmup):
    options = {"warmup": warmup, "limit": 30_000, "functional": functional}
    assert Simulation(AWK, machine, **options).fork().run().stats == (
        simulate(AWK, machine, **options).stats
    )


def test_a_fork_of_threads_equals_an_unbroken_run(replay):
    stats = simulate(replay, SMALL, warmup=5000).stats
    assert (replay.threads, replay.traits.dependences, stats["tlb.walks"] > 1000) == (3, True, True)
    assert Simulation(replay, SMALL, warmup=5000).fork().run().stats == stats


@pytest.mark.parametrize("trace", ["awk-sample", "gzip-sample"])
@pytest.mark.parametrize(
    "changes",
    [
        {"core.reorder_buffer": 16, "core.load_queue": 4, "core.store_buffer": 4},
        {"core.physical_registers": 48},
        {"core.width": 1},
        {"core.model": "in-order"},
        {"core.frequency": "1GHz"},
        {"core.misprediction_penalty": 60},
        {"l1d.latency": 20},
        {"tlb.l1_entries": 4, "tlb.l2_latency": 30},
        {"tlb.l2_entries": 12, "tlb.l1_entries": 4, "tlb.walkers": 1},
        {"tlb": None},
    ],
    ids=str,
)
def test_a_changed_fork_is_near_a_run_that_had_the_change_throughout(trace, changes):
    """They differ by what starts cold, which is at most a micro-op cache and some 50 walks."""
    source, machine = open_trace(trace), MODERN.set({"dram": None})  # or refreshes fall elsewhere
    forked = Simulation(source, machine, warmup=50_000).fork(changes).run().stats
    plain = simulate(source, machine.set(changes), warmup=50_000).stats
    assert forked["cycles"] == pytest.approx(plain["cycles"], rel=0.02)
    assert branch_counts(forked) == branch_counts(plain)
    assert stack(forked) == forked["core_cycles"]


@pytest.mark.parametrize("model", ["in-order", "out-of-order"])
def test_switching_modes_at_any_moment_loses_nothing(model):
    machine = SMALL.set({"core.model": model})
    simulation, switches = Simulation(AWK, machine, limit=40_000), 0
    while simulation.run_until(simulation.env.timeout(37_100_000)):  # 148 cycles
        simulation.functional = not simulation.functional
        switches += 1
    stats, counted = simulation.run().stats, simulate(AWK, machine, limit=40_000, functional=True)
    assert switches > 100
    assert branch_counts(stats) == branch_counts(counted.stats)
    for name in ("instructions", "loads", "stores"):
        assert stats[name] == counted.stats[name]
    # An instruction that a pipeline had fetched but not dispatched is fetched again.
    again = sum(stats[name] - counted.stats[name] for name in ("l1i.hits", "l1i.misses"))
    assert 0 <= again <= switches / 2 * (model == "out-of-order")


@pytest.mark.parametrize("functional", [False, True])
def test_a_branch_before_a_skip_is_not_blamed_for_where_the_skip_lands(functional):
    for cut in range(100_005, 100_020):
        simulation = Simulation(AWK, MODERN, limit=cut + 1001, functional=functional)
        simulation.run_for(cut)
        simulation.skip(1000)
        wrong = simulation.run().stats["branch_mispredictions"]
        assert wrong == simulate(AWK, MODERN, limit=cut).stats["branch_mispredictions"]


@pytest.mark.parametrize(
    ("source", "machine"),
    [(AWK, MODERN), (AWK, SMALL), (HashJoin(rows=20_000, probes=80_000), SMALL.set({"cores": 1}))],
    ids=["awk", "small", "join"],
)
def test_a_sample_is_near_the_full_run(source, machine):
    """Its choice of slices is random, so this takes the mean of several."""
    full = simulate(source, machine).stats
    estimates = [sample(source, machine, seed=seed).stats for seed in range(5)]
    for name in {"cycles", "branch_mispredictions"} & full.keys():
        assert np.mean([each[name] for each in estimates]) == pytest.approx(full[name], rel=0.05)
    covered = [abs(e["cycles"] - full["cycles"]) <= e["sample.margin.cycles"] for e in estimates]
    assert sum(covered) >= 4


@on_each
def test_time_and_the_cpi_stack_survive_changes_of_frequency(source, machine):
    dvs = {"dvs.policy": Restless, "dvs.interval": "500 cycles", "dvs.slew_per_mhz": "0.01ns"}
    result = simulate(source, machine.set(dvs), interval=1000)
    stats, intervals = result.stats, result.details["intervals"]
    assert stats["dvs.transitions"] > 100
    assert stack(stats) == stats["core_cycles"]
    assert all(a < b for a, b in itertools.pairwise(result.details["dvs"]["seconds"]))
    assert min(intervals["seconds"]) > 0
    assert all(min(column) >= 0 for name, column in intervals.items() if name.startswith("cycles."))
    assert stats["cycles"] / 4e9 < stats["seconds"] < stats["cycles"] / 1e9  # its levels' ends
    assert branch_counts(stats) == branch_counts(simulate(source, machine).stats)


def test_a_core_that_slows_at_once_takes_as_long_as_a_slow_one():
    levels = {"dvs.core": ["1GHz@0.7V", "4GHz@1V"], "dvs.slew_per_mhz": "0.001ns"}
    script = {"dvs.policy": Script(choices=[{"core": "1GHz"}]), "dvs.interval": "100 cycles"}
    machine = SMALL.set({"l3.frequency": "4GHz"} | levels)
    slowed = simulate(AWK, machine.set(script)).stats
    slow = simulate(AWK, machine.set({"core.frequency": "1GHz"})).stats
    assert slowed["dvs.transitions"] == 1
    assert slowed["seconds"] == pytest.approx(slow["seconds"], rel=0.01)


@on_each
def test_a_sweep_equals_its_runs(source, machine):
    vary = {"core.reorder_buffer": [16, 352], "tlb.walk": ["fixed", "radix"]}
    rows = sweep(source, machine, vary, warmup=5000, jobs=1).to_dict("records")
    for row in rows:
        stats = simulate(source, machine.set({key: row[key] for key in vary}), warmup=5000).stats
        assert {name: row[name] for name in stats} == stats
    assert len({row["cycles"] for row in rows}) == 4


@on_each
def test_intervals_sum_to_the_totals_and_change_nothing(source, machine):
    result = simulate(source, machine, warmup=1234, interval=3001)
    assert result.stats == simulate(source, machine, warmup=1234).stats
    counts = ["instructions", "loads", "core_cycles", "dtlb.misses", "tlb.walks", "l2.misses"]
    counts += [name for name in result.stats if name.startswith("cycles.") or "mispredic" in name]
    for name in counts:
        assert sum(result.details["intervals"][name]) == result.stats[name], name


@pytest.mark.parametrize("fetch", [False, True])
def test_skipping_saves_the_time_of_the_misses_in_a_chain(fetch):
    """Each load that is not skipped misses three caches, and then waits 200 cycles for memory."""
    lines = np.random.default_rng(0).permutation(2000)
    chain = from_arrays(
        64 * lines, np.full(2000, Kind.SKIPPABLE_LOAD), dependence=np.ones_like(lines)
    )
    machine = MODERN.set({"dram": None, "memory.latency": 200, "tlb.page": "2MiB"})
    skipping = {"skip.policy": "dasm", "skip.ratio": 0.3, "skip.fetch": fetch}
    stats = simulate(chain, machine.set(skipping)).stats
    skipped = stats["skip.skipped"]
    assert skipped == pytest.approx(600, rel=0.1)
    assert stats["cycles"] == pytest.approx((2000 - skipped) * 235 + skipped * 5, rel=0.01)
    assert stack(stats) == stats["core_cycles"]


def test_a_live_program_that_skips_nothing_keeps_its_time():
    tree = ScalParC(points=1000, max_depth=1)
    skipping = SMALL.set({"skip.policy": "dasm", "skip.ratio": 0.3})
    stats = simulate(tree, skipping).stats
    assert 0 < stats["skip.skipped"] < stats["skip.marked"]
    assert stack(stats) == stats["core_cycles"]
    never = simulate(tree, skipping.set({"skip.ratio": 0})).stats
    assert never["cycles"] == simulate(tree, SMALL).stats["cycles"]
