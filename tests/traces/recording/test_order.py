"""Whatever threads do, their turns have all their steps, and post each mark before its waits."""

import collections

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from simulator.plugins import MARK_SHIFT, Kind, Turns
from traces.recording.order import BRIEF, Order
from traces.recording.threads import EVERYONE, Threads
from traces.recording.tool.protocol import ENTRY, Entry, Sync
from traces.recording.translations import Translations

EVENTS = st.tuples(
    st.integers(0, 3),
    st.sampled_from([0, 1, 5, BRIEF]),
    st.sampled_from(["sleep", "signal", "broadcast", "barrier", "resume", "store", "end"]),
    st.integers(0, 3),
)


def recorded(events):
    """Each event is a thread, how many instructions it runs first, what it does, and to what."""
    translations, nop = Translations(0), np.zeros(3, ENTRY)
    nop["kind"], nop["size"], nop["encoding"] = [Entry.BEGIN, Entry.FETCH, Entry.EXIT], 1, 0x90
    translations.add(nop)
    threads = Threads(code := translations.code)
    for key, steps, event, other in events:
        thread = threads.alive[key]
        threads.run(thread, code.parse(np.full(steps, len(Sync), np.uint64)))
        if event == "sleep":
            threads.sleep(thread, other % 2)
        elif event == "resume":
            threads.resume(thread)
        elif event == "store":
            threads.wait(threads.alive[other], [threads.post(thread)])
        elif event == "end":
            threads.end(key)
        else:
            threads.wake(
                thread, other % 2, 1 if event == "signal" else EVERYONE, event == "barrier"
            )
    threads.finish()
    return code, threads


@given(st.lists(EVENTS, min_size=10, max_size=60))
def test_marks_are_posted_before_they_are_waited_for(events):
    code, threads = recorded(events)
    marks, steps, turns = collections.defaultdict(list), collections.Counter(), []
    for part in threads.ready:
        if isinstance(part, Turns):
            turns += zip(part.thread.tolist(), part.steps.tolist(), strict=True)
            continue
        for block in code.expand(part.stretch):
            after = steps[part.thread] + np.cumsum(block.kind == Kind.FETCH)
            for row in np.flatnonzero(block.kind != Kind.FETCH):
                marks[part.thread].append((after[row], block.kind[row], int(block.address[row])))
            steps[part.thread] = after[-1]
    assert steps.total() == sum(event[1] for event in events)
    done, posted = collections.Counter(), collections.Counter()
    for thread, count in turns:
        done[thread] += count
        while marks[thread] and marks[thread][0][0] <= done[thread]:
            _, kind, mark = marks[thread].pop(0)
            if kind == Kind.POST:
                posted[thread] = mark
            assert posted[mark >> MARK_SHIFT] >= mark
    assert done == steps or threads.count <= 1


def test_a_turn_that_may_release_a_mutex_is_not_put_off():
    for holds_mutex, expected in (False, [1, 0]), (True, [0, 1]):
        order = Order()
        order.begin(0, holds_mutex)
        order.wait_for(1)
        order.begin(1, False)
        assert order.take(is_over=True).thread.tolist() == expected
