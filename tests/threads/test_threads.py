"""Threads, barriers and locks on the machine; recording; and what can go wrong."""

from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import InputError, Machine, Simulation, simulate
from simulator.plugins import Kind
from simulator.threads import RunRecording, Workload, compute
from tests.threads.helpers import L1, MEMORY, around, records, simple
from traces import open_trace, write_hdf5
from workloads import FalseSharing


def phases(thread, work, log):
    """Uneven work, then a critical section that logs its turn, then a barrier."""
    for phase in range(work.shape[1]):
        for _ in range(work[thread.number, phase]):
            compute(thread, integer=7)
        thread.lock(phase % 2)
        log[0] += 1
        log[log[0]] = phase
        thread.unlock(phase % 2)
        thread.barrier()


def phased(work):
    return around(phases, len(work), work=np.array(work), log=np.zeros(1 + np.size(work), np.int64))


UNEVEN = [[3000, 5, 5, 40], [10, 2500, 5, 5], [20, 5, 5, 900]]


def replay_of(simulation, path):
    write_hdf5(RunRecording(simulation), path)
    return open_trace(path)


@settings(max_examples=15, deadline=None)
@given(
    st.lists(st.lists(st.integers(0, 3000), min_size=3, max_size=3), min_size=1, max_size=4),
    st.sampled_from(["flat4", "mesh32"]),
    st.sampled_from([{}, {"functional": True}, {"warmup": 900}, {"warmup": 300, "limit": 5000}]),
)
def test_a_replay_gives_the_statistics_of_the_live_run(tmp_path_factory, work, machine, options):
    live = Simulation(phased(work), machine, **options)
    replay = replay_of(live, tmp_path_factory.mktemp("run") / "run.h5")
    again, result = simulate(replay, machine, **options), live.result()
    assert (again.stats, again.per_core, again.workload) == (result.stats, result.per_core, {})
    if "limit" not in options:
        assert result.workload["log"] == [3 * len(work), *np.repeat(range(3), len(work))]


def test_the_same_code_runs_natively_and_gives_blocks_without_a_machine():
    assert phased(UNEVEN).run_natively()["log"] == [12, *np.repeat(range(4), 3)]
    blocks = [records(phased(UNEVEN), thread) for thread in range(3)]
    turns = np.concatenate([b.size[(b.kind == Kind.LOCK) & (b.address == 0)] for b in blocks])
    assert sorted(turns) == list(range(6))


def test_the_most_threads_all_meet_at_a_barrier():
    result = simulate(phased([[1]] * 256), simple(256))
    assert result.workload["log"][0] == 256


def wait_for_first(thread, _):
    compute(thread, integer=10_000 if thread.number == 0 else 1000)
    thread.barrier()


def test_a_barrier_holds_a_thread_until_the_last_arrives():
    result = simulate(around(wait_for_first, 2, a=np.zeros(1)), simple(2))
    first, second = (core["cycles.sync"] for core in result.per_core)
    assert first == 0 and second == pytest.approx(9000, abs=2 * MEMORY)


def queue_up(thread, order):
    compute(thread, integer=1000 * (thread.count - thread.number))
    thread.lock(5)
    compute(thread, integer=10_000)
    order[0] = 10 * order[0] + thread.number + 1
    thread.unlock(5)


def test_a_lock_is_granted_in_order_of_arrival_and_a_replay_keeps_it(tmp_path):
    live = Simulation(around(queue_up, 3, order=np.zeros(1, np.int64)), simple(3))
    replay = replay_of(live, tmp_path / "run.h5")
    assert live.result().workload == {"order": [321]}
    assert live.result().stats["cycles"] > 31_000
    assert [records(replay, t).size[1] for t in range(3)] == [2, 1, 0]
    ends = [core["cycles"] for core in simulate(replay, "mesh32").per_core]
    assert ends == sorted(ends, reverse=True)


def chase(thread, links):
    node = 0
    for _ in range(20):
        node = links[node]


def stream(thread, links):
    for node in range(0, 160, 8):
        links[node]


def test_dependent_loads_do_not_overlap():
    machine, links = simple(core__model="out-of-order"), np.arange(8, 168)
    cycles = [simulate(around(k, links=links), machine).stats["cycles"] for k in (chase, stream)]
    assert cycles == [20 * (L1 + MEMORY), 19 + L1 + MEMORY]


def test_false_sharing_is_traced_to_its_array_and_line():
    shared, padded = (simulate(FalseSharing(increments=500, padded=p)) for p in (False, True))
    assert shared.workload == padded.workload == {"total": 2000}
    lost = shared.stats["l1d.invalidations"]
    assert lost > 1000 and padded.stats["l1d.invalidations"] == 0
    assert shared.details["arrays"]["l1d.misses"] == [shared.stats["l1d.misses"]]
    assert "contended line in" in str(shared)
    assert shared.details["contended_lines"] == {
        "array": ["counters"], "offset": [0], "invalidations": [lost], "cores": [4]
    }  # fmt: skip


def test_arrays_are_found_wherever_their_pages_are():
    machine = Machine.load("flat4").set({"memory.page_mapping": "first-touch"})
    lines = simulate(FalseSharing(increments=50), machine).details["contended_lines"]
    assert (lines["array"], lines["offset"]) == (["counters"], [0])


def test_the_figures_by_array_leave_out_the_warm_up():
    result = simulate(phased(UNEVEN), warmup=100)
    for name in ("l1d.misses", "l2.misses", "l1d.invalidations"):
        assert sum(result.details["arrays"][name]) == result.stats[name] > 0


def test_pausing_changes_nothing_and_programs_run_side_by_side():
    programs = [phased(UNEVEN), FalseSharing(increments=300, threads=2)]
    machine = Machine.load("flat4").set({"cores": 5})
    stepped = Simulation(programs, machine)
    while stepped.run_until(stepped.after_cycles(700)):
        pass
    whole = simulate(programs, machine)
    assert stepped.result().stats == whole.stats
    assert whole.workload["0"]["log"][0] == 12 and whole.workload["1"] == {"total": 600}


def test_one_thread_can_pass_over_steps_and_several_cannot():
    one = FalseSharing(increments=50_000, threads=1)
    result = simulate(one, fast_forward=200_000)
    assert (result.stats["loads"], result.workload) == (10_000, {"total": 50_000})
    stepped = Simulation(one)
    stepped.run_for(5000)
    stepped.skip(195_000)
    assert stepped.run().stats["loads"] == 11_000
    with pytest.raises(InputError, match="cannot pass over steps"):
        simulate(FalseSharing(), fast_forward=10)


def test_a_recording_can_be_fast_forwarded_past_barriers_and_forked(tmp_path):
    live = Simulation(phased(UNEVEN))
    replay = replay_of(live, tmp_path / "run.h5")
    rest = live.result().stats["instructions"] - 3 * 1000
    assert simulate(replay, fast_forward=1000).stats["instructions"] == rest
    forked = Simulation(replay, warmup=1000).fork({"l2.latency": 30})
    unbroken = simulate(replay, warmup=1000)
    assert forked.run().stats["instructions"] == unbroken.stats["instructions"]


def faulty(thread, fault):
    if fault[0] == 0 and thread.number:
        thread.barrier()
    elif fault[0] == 1:
        thread.lock(thread.number)
        thread.barrier()
        thread.lock(1 - thread.number)
    elif fault[0] == 2:
        thread.unlock(3)
    elif fault[0] == 3:
        thread.barrier()
        if thread.number:
            raise ValueError("gave up")
        thread.barrier()


@pytest.mark.parametrize("run", [simulate, lambda workload: workload.run_natively()])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (0, "deadlocked. Waiting at barrier 0: thread 1"),
        (1, "deadlocked.*for lock 1: thread 0"),
        (2, "released a lock that it does not hold"),
        (3, "thread 1 failed: ValueError: gave up"),
    ],
)
def test_faults_are_clear_errors(run, fault, message):
    with pytest.raises(InputError, match=message):
        run(around(faulty, 2, fault=np.array([fault])))


class Untraced(Workload):
    outcome: Any

    def prepare(self, program):
        return np.zeros(4)

    def run(self, thread, data):
        data[0] += 1

    def report(self, data):
        return {"count": data[0], "outcome": self.outcome}


def test_outcomes_become_json_and_an_empty_run_is_noted():
    result = simulate(Untraced(outcome=np.arange(2)), simple(skip__ratio=0.1))
    assert result.as_stored().workload == {"count": 1, "outcome": [0, 1]}
    assert [note[:19] for note in result.notes] == ["The source marks no", "The workload made n"]
    with pytest.raises(InputError, match="JSON values"):
        simulate(Untraced(outcome=np.nan))


def test_threads_need_cores():
    with pytest.raises(InputError, match="each needs a core"):
        simulate(FalseSharing(threads=5), "flat4")
