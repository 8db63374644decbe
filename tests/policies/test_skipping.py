"""Skipping, on a scan whose hits and misses are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import InputError, Machine, Simulation, simulate
from simulator.plugins import Kind, MarkedLoad, Skipping
from simulator.threads import RunRecording, compute, skippable, untraced
from tests.threads.helpers import L1, MEMORY, around, simple
from traces import from_arrays, open_trace, write_hdf5

PER_LINE = 4


def scan(thread, values, seen, marks):
    """Each thread reads its row, four loads to a line."""
    for index in range(values.shape[1]):
        if untraced(marks)[0]:
            value = skippable(values, (thread.number, index, 0), -1)
        else:
            value = values[thread.number, index, 0]
        untraced(seen)[thread.number, index] = value
        compute(thread, integer=untraced(marks)[1])


def scanning(lines, threads=1, marked=True, pause=0):
    shape = threads, lines * PER_LINE
    arrays = {"values": np.ones((*shape, 2), np.int64), "seen": np.zeros(shape, np.int8)}
    return around(scan, threads, **arrays, marks=np.array([marked, pause]))


def skipped(result):
    """By line and load. The program must have seen exactly the skips that the engine counted."""
    seen = np.array(result.workload["seen"]).reshape(-1, PER_LINE) == -1
    assert seen.sum() == result.stats["skip.skipped"]
    assert (np.array(result.workload["values"]) == 1).all()
    return seen


def test_without_skipping_a_marked_load_is_a_load():
    marked, plain = (simulate(scanning(10, marked=m), simple()).stats for m in (True, False))
    assert marked == plain | {"skip.marked": 40, "skip.skipped": 0, "skip.reached": 0}
    assert plain["cycles"] == 40 * L1 + 10 * MEMORY


def test_an_unmarked_load_is_never_skipped():
    result = simulate(scanning(10, marked=False), simple(skip__ratio=1))
    assert not skipped(result).any()


@pytest.mark.parametrize(
    ("changes", "cycles", "reads"),
    [
        ({}, 40 * L1, 10),
        ({"skip__fetch": False}, 40 * L1, 0),
        ({"skip__latency": 7}, 40 * 7, 10),
    ],
)
def test_skipping_every_miss_by_hand(changes, cycles, reads):
    result = simulate(scanning(10), simple(skip__ratio=1, **changes))
    assert skipped(result).all()
    stats = result.stats
    assert (stats["cycles"], stats["load_latency_cycles"]) == (cycles, cycles)
    assert (stats["memory.reads"], stats["loads"]) == (reads, 40)


def test_a_line_is_skipped_only_until_it_arrives():
    result = simulate(scanning(10, pause=60), simple(skip__ratio=1))
    assert (skipped(result) == [True, True, False, False]).all()


def test_a_single_skip_passes_its_stall_on_and_a_whole_line_does_not():
    def saved_per_skip(whole_line):
        machine = simple(skip__policy={"name": "dasm", "whole_line": whole_line})
        result = simulate(scanning(3000), machine)
        lines = skipped(result)
        assert (lines.any(axis=1) == lines.all(axis=1)).all() == whole_line
        return (3000 * (PER_LINE * L1 + MEMORY) - result.stats["cycles"]) / lines.sum()

    assert saved_per_skip(True) == MEMORY / PER_LINE
    assert saved_per_skip(False) < MEMORY / PER_LINE / 4


@pytest.mark.parametrize(
    ("share_of", "reached"), [("marked", 0.1), ("candidates", 0.1 * 2 / PER_LINE)]
)
def test_the_ratio_in_both_readings(share_of, reached):
    machine = simple(skip__ratio="10%", skip__share_of=share_of)
    result = simulate(scanning(5000, pause=60), machine)
    assert skipped(result).mean() == result.stats["skip.reached"] == pytest.approx(reached, 0.15)


def test_a_ratio_that_cannot_be_reached_is_noted():
    within, beyond = (simulate(scanning(999, pause=200), simple(skip__ratio=r)) for r in (0.1, 0.5))
    assert not within.notes and "too few candidates" in beyond.notes[0]


def test_a_policy_with_no_candidate_is_noted():
    machine = simple(skip__policy="l1-hit", skip__ratio=0.5, skip__share_of="candidates")
    result = simulate(from_arrays(64 * np.arange(50), Kind.SKIPPABLE_LOAD), machine)
    assert result.stats["skip.skipped"] == 0 and "no candidate" in result.notes[-1]


def test_the_scenarios_choose_what_they_say():
    def by_load(policy, seed=0):
        machine = simple(skip__policy=policy, skip__ratio=0.1)
        return skipped(simulate(scanning(3000, pause=200), machine, seed=seed))

    assert by_load("random").mean(axis=0) == pytest.approx([0.1] * 4, 0.2)
    assert not by_load("l1-hit")[:, 0].any() and by_load("l1-hit").mean() > 0.08
    assert not by_load("dasm")[:, 1:].any() and by_load("dasm").mean() > 0.08
    assert (by_load("dasm") != by_load("dasm", seed=1)).any()


def lines_skipped_on_mesh(policy, ratio=1.0, **changes):
    machine = Machine.load("mesh32").set({"skip.policy": policy, "skip.ratio": ratio, **changes})
    return skipped(simulate(scanning(4096, pause=2000), machine))[:, 0]


BANKS = np.arange(4096) % 32
HOPS_FROM_CORE_0 = BANKS // 8 + BANKS % 8


def test_far_banks_by_hand():
    chosen = lines_skipped_on_mesh({"name": "far-bank", "hops": 7})
    assert (chosen == (HOPS_FROM_CORE_0 >= 7)).all()


def test_far_controllers_by_hand():
    one_channel = {"dram.channels": 1}  # whose controller is at node 0
    chosen = lines_skipped_on_mesh({"name": "far-controller", "hops": 4}, **one_channel)
    assert (chosen == (HOPS_FROM_CORE_0 >= 4)).all()


def test_the_costliest_are_the_farthest_unless_the_bar_falls_fast():
    def mean_hops(slope):
        policy = {"name": "costliest", "slope": slope}
        chosen = lines_skipped_on_mesh(policy, 0.05, **{"dram.channels": 1})
        assert chosen.mean() == pytest.approx(0.2, 0.2)
        return HOPS_FROM_CORE_0[chosen].mean()

    assert mean_hops(1) > 7 > mean_hops(100)


def test_the_row_buffer_policy_skips_where_a_row_is_opened():
    machine = Machine.load("flat4").set({"skip.policy": "row-buffer", "skip.ratio": 1})
    result = simulate(scanning(2000, pause=300), machine)
    assert skipped(result)[:, 0].sum() == pytest.approx(result.stats["dram.activates"], 0.05)


@settings(max_examples=12, deadline=None)
@given(
    st.sampled_from(["dasm", "random", "l1-hit", "costliest", "row-buffer"]),
    st.sampled_from(["flat4", "mesh32"]),
    st.floats(0, 1),
    st.booleans(),
    st.integers(0, 9),
)
def test_a_replay_skips_as_the_live_run_did(tmp_path_factory, policy, preset, ratio, fetch, seed):
    changes = {"skip.policy": policy, "skip.ratio": ratio, "skip.fetch": fetch}
    machine, path = Machine.load(preset).set(changes), tmp_path_factory.mktemp("run") / "run.h5"
    live = Simulation(scanning(1500, threads=3, pause=9), machine, seed=seed)
    write_hdf5(RunRecording(live), path)
    skipped(live.result())
    assert simulate(open_trace(path), machine, seed=seed).stats == live.result().stats


class Broken(Skipping):
    def wants(self, load: MarkedLoad) -> bool:
        if load.address % 4096 == 1024:
            raise ValueError("no")
        return False


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"skip__policy": "far-bank"}, "no mesh"),
        ({"skip__policy": "row-buffer"}, "no dram"),
        ({"skip__policy": "costliest", "skip__share_of": "candidates"}, "share_of = marked"),
        ({"skip__ratio": 3}, "skip.ratio"),
        ({"skip__policy": Broken}, "skip.policy = Broken failed: .*no"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        simulate(scanning(100), simple(**changes))


def test_the_search_gives_the_notes_of_its_runs(archsim):
    common = ["scalparc", "--set", "workload.points=200", "--set", "workload.validation_share=0.1"]
    chosen = ["--set", "skip.policy=l1-hit", "--set", "skip.ratio=1"]
    notes = archsim("run", *common, *chosen, "--json").json()["notes"]
    search = ["skip", *common, "--policies", "l1-hit", "--ratios", "1", "--seeds", 1, "--jobs", 1]
    assert notes and set(notes) <= set(archsim(*search, "--json").json()["notes"])
    assert f"Note: {notes[0]}" in archsim(*search).out
