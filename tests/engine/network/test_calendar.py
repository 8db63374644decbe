import copy
import itertools

from hypothesis import given
from hypothesis import strategies as st

from simulator.engine.network.calendar import LONG_WAIT, SPAN, build_calendar, reserve


def naive_reserve(busy, cycle, length):
    start = next(c for c in itertools.count(cycle) if busy.isdisjoint(range(c, c + length)))
    busy.update(range(start, start + length))
    return start


def test_a_future_booking_does_not_block_an_earlier_one():
    calendar = build_calendar(2)
    assert reserve(calendar, 0, 5000, 5) == 5000
    assert reserve(calendar, 0, 10, 5) == 10
    assert reserve(calendar, 0, 4996, 5) == 5005
    assert reserve(calendar, 0, 4996, 4) == 4996
    assert reserve(calendar, 1, 5000, 5) == 5000


@given(
    st.sampled_from([0, SPAN - 100, 2**40]),
    st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 300), st.integers(1, 9) | st.integers(60, 140)),
        max_size=40,
    ),
)
def test_it_finds_the_first_gap_until_a_wait_is_long_and_never_books_twice(origin, requests):
    calendar, busy, exact = build_calendar(2), [set(), set()], True
    for resource, offset, length in requests:
        start = reserve(calendar, resource, origin + offset, length)
        expected = naive_reserve(busy[resource], origin + offset if exact else start, length)
        assert start == expected >= origin + offset
        exact &= start - origin - offset <= LONG_WAIT
    assert calendar.overruns == 0


@given(st.integers(1, 70), st.lists(st.integers(0, 3000), min_size=30, max_size=60))
def test_with_one_length_it_is_exact_however_long_the_wait(length, cycles):
    calendar, busy = build_calendar(1), set()
    for cycle in cycles + [cycles[0]] * 15 + cycles:
        assert reserve(calendar, 0, cycle, length) == naive_reserve(busy, cycle, length)


def test_a_gap_that_reaches_into_a_backlog_is_found():
    calendar = build_calendar(1)
    for n in range(LONG_WAIT // 10 + 2):
        reserve(calendar, 0, 70 + 10 * n, 10)
    assert reserve(calendar, 0, 64, 10) > 64 + LONG_WAIT
    assert reserve(calendar, 0, 58, 10) == 58


def test_a_queue_longer_than_the_ring_stays_in_order():
    calendar = build_calendar(1)
    lengths = [1, 5, 30] * (SPAN // 6)
    starts = [reserve(calendar, 0, cycle, length) for cycle, length in enumerate(lengths)]
    assert starts == [0, *itertools.accumulate(lengths[:-1])]
    assert starts[-1] > 5 * SPAN
    assert calendar.overruns == 0


def test_old_bookings_do_not_come_round_again():
    calendar = build_calendar(1)
    for lap in (0, 1, 2, 10**9):
        assert reserve(calendar, 0, lap * SPAN + 60, 10) == lap * SPAN + 60


def test_a_jump_far_ahead_leaves_the_present_alone():
    calendar = build_calendar(1)
    reserve(calendar, 0, 100, 5)
    assert reserve(calendar, 0, 100 * SPAN + 5000, 5) == 100 * SPAN + 5000
    assert reserve(calendar, 0, 100, 5) == 105
    assert calendar.overruns == 0


def test_a_request_a_whole_ring_late_is_served_and_counted():
    calendar = build_calendar(1)
    reserve(calendar, 0, SPAN + 7, 5)
    assert reserve(calendar, 0, 7, 5) == 7
    assert calendar.overruns == 1


def test_a_copy_is_independent():
    calendar = build_calendar(1)
    reserve(calendar, 0, 0, 4)
    fork = copy.deepcopy(calendar)
    assert [reserve(each, 0, 0, 4) for each in (fork, fork, calendar)] == [4, 8, 4]
