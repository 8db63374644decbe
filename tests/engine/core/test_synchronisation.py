"""Mutexes and marks. On flat4, a COMPUTE record takes a cycle for each of its instructions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Machine, Simulation, simulate
from simulator.plugins import MARK_SHIFT, Kind
from tests.engine.helpers import Records

X, Y = 0x100, 0x200


def holding(mutex, *records, shared=False):
    return [(Kind.ACQUIRE, mutex, shared), *records, (Kind.RELEASE, mutex)]


def mark(thread, steps):
    return thread << MARK_SHIFT | steps


def ends(*threads):
    return [core["cycles"] for core in simulate(Records(*threads)).per_core]


def test_a_mutex_goes_round_in_order_of_arrival():
    threads = [[("c", delay), *holding(X, ("c", 100))] for delay in (30, 10, 40, 20)]
    assert ends(*threads) == [310, 110, 410, 210]


def test_readers_share_and_an_owner_may_take_its_mutex_again():
    writer = holding(X, *holding(X, ("c", 50)), ("c", 50))
    readers = [[("c", delay), *holding(X, ("c", 100), shared=True)] for delay in (1, 2)]
    assert ends(writer, *readers, [("c", 3), *holding(X, ("c", 100))]) == [100, 200, 200, 300]


def test_a_release_frees_only_the_cores_own_mutex():
    stray = [("c", 10), (Kind.RELEASE, X), *holding(X, ("c", 1))]
    assert ends(holding(X, ("c", 100)), stray) == [100, 101]


def test_only_mutexes_that_are_held_count_towards_the_limit():
    assert ends([each for n in range(1, 9000) for each in holding(n, ("c", 1))]) == [8999]


def test_a_wait_ends_at_its_mark_or_the_next_of_that_thread():
    poster = [("c", 10), (Kind.POST, mark(0, 10)), ("c", 10), (Kind.POST, mark(0, 20)), ("c", 5)]
    waiters = [[(Kind.WAIT, mark(0, steps)), ("c", 1), (Kind.POST, mark(n, 1))]
               for n, steps in [(1, 10), (2, 15)]]  # fmt: skip
    assert ends(poster, *waiters, [("c", 50), (Kind.WAIT, mark(0, 10))]) == [25, 11, 21, 50]


def test_mutexes_taken_in_opposite_orders_do_not_deadlock():
    threads = [holding(a, ("c", 10), *holding(b, ("c", 5))) for a, b in [(X, Y), (Y, X)]]
    assert sorted(ends(*threads)) == [15, 20]


RECORDS = st.one_of(
    st.tuples(st.just("c"), st.integers(1, 30)),
    st.tuples(st.sampled_from("rw"), st.sampled_from([0x1000, 0x2000])),
    st.tuples(
        st.sampled_from([Kind.ACQUIRE, Kind.RELEASE]), st.sampled_from([X, Y]), st.booleans()
    ),
    st.tuples(
        st.sampled_from([Kind.POST, Kind.WAIT]),
        st.builds(mark, st.integers(0, 3), st.integers(0, 3)),
    ),
)


@pytest.mark.parametrize("model", ["in-order", "out-of-order"])
@settings(max_examples=settings().max_examples // 4)
@given(st.lists(st.lists(RECORDS, max_size=12), min_size=1, max_size=4))
def test_any_records_run_to_the_end_whatever_the_blocks_and_pauses(model, threads):
    machine = Machine.load("flat4").set({"core.model": model})
    whole = simulate(Records(*threads, dependences=True), machine).stats
    steps = [
        record[1] if record[0] == "c" else record[0] in ("r", "w")
        for each in threads
        for record in each
    ]
    assert whole["instructions"] == sum(steps)
    paused = Simulation(Records(*threads, block=1, dependences=True), machine)
    while paused.run_until(paused.after_cycles(37)):
        pass
    assert paused.result().stats == whole
