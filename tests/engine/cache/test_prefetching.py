"""The prefetcher's contract and its queue, against times worked out by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Event, InputError, Machine, PolicyError, Simulation, simulate
from simulator.plugins import PREFETCH, READ, BranchKind, Kind, Prefetcher, counter
from tests.policies.helpers import LINE, cache, trace
from traces import from_arrays, open_trace

PAGE = 64  # lines
BLOCKING = Machine(
    core={"model": "in-order", "width": 1}, l1=cache(16, 4, latency=3), memory={"latency": 200}
)
heard, script = [], {}


class Probe(Prefetcher):
    """Runs as plain Python. It notes each event, and does what the test's script says for it."""

    def on_access(self, access):
        self.note("access", access)

    def on_fill(self, fill):
        self.note("fill", fill)

    def on_evict(self, eviction):
        self.note("evict", eviction)

    def on_branch(self, branch):
        self.note("branch", branch)

    def note(self, hook, event):
        state = {
            "cycle": self.current_cycle(),
            "mshrs": (self.mshr_occupancy(), self.mshr_capacity()),
            "queue": (self.queue_occupancy(), self.queue_capacity()),
            "dram": self.dram_utilisation(),
        }
        wanted = script.get((hook, getattr(event, "line", None)), ())
        state["accepted"] = [self.prefetch(*np.atleast_1d(each).tolist()) for each in wanted]
        heard.append({"hook": hook, **event.__getstate__(), **state})


def probe(source, machine, wanted=None, levels=("l1",), **options):
    """The statistics, and a list of each watched event's line, cycle, latency and kind."""
    heard.clear()
    script.clear()
    script.update(wanted or {})
    for level in levels:
        machine = machine.set({f"{level}.prefetcher": Probe, f"{level}.checking": True})
    machine = machine.set(options.pop("changes", {}))
    simulation, log = Simulation(source, machine, **options), {event: [] for event in Event}

    def keep(rows):
        columns = rows["address"] // LINE, rows["cycle"], rows["latency"], rows["kind"]
        for event, *row in zip(rows["event"].tolist(), *(c.tolist() for c in columns), strict=True):
            log[event].append(tuple(row))

    events = Event.FILLED | Event.EVICTED | Event.LATE | Event.DROPPED | Event.SENT
    simulation.watch(keep, events, levels[0])
    return simulation.run().stats, log


def told(hook, *fields):
    return [tuple(each[field] for field in fields) for each in heard if each["hook"] == hook]


def spaced(lines, gap):
    """Loads with so many instructions after each."""
    addresses = np.column_stack([np.array(lines) * LINE, np.full(len(lines), gap)]).ravel()
    return from_arrays(addresses, kind=[Kind.LOAD, Kind.COMPUTE] * len(lines))


def test_fills_come_at_their_arrival_with_their_latency_and_word():
    _, log = probe(spaced([0, 1, 1], 100), BLOCKING, {("access", 0): [(1, 0, 77)]})
    assert [(each["hook"], each["line"], each["cycle"]) for each in heard] == [
        ("access", 0, 3),
        ("fill", 0, 203),
        ("fill", 1, 206),  # it left at cycle 3, and had a look-up of its own
        ("access", 1, 306),
        ("access", 1, 409),
    ]
    assert told("fill", "latency", "prefetched", "word", "kind") == [
        (200, False, 0, READ),
        (200, True, 77, PREFETCH),
    ]
    assert told("access", "hit", "prefetched", "word") == [(0, 0, 0), (1, 1, 77), (1, 0, 0)]
    assert log[Event.FILLED] == [(0, 3, 200, READ), (1, 6, 200, PREFETCH)]


def test_evictions_say_whether_the_line_was_used():
    wanted = {("access", 0): [(1, 0, 11), (2, 0, 22)]}
    machine = BLOCKING.set({"l1": cache(1, 3)})
    stats, log = probe(trace([0, 2, 3, 4, 5]), machine, wanted, functional=True)
    assert told("evict", "line", "used", "word") == [(0, True, 0), (1, False, 11), (2, True, 22)]
    assert [(line, kind) for line, _, _, kind in log[Event.EVICTED]] == [
        (0, READ),
        (1, PREFETCH),
        (2, READ),
    ]
    assert len(told("fill")) == 6 and stats["l1.prefetches_useless"] == 1


def test_a_full_queue_refuses_and_the_rest_leave_as_mshrs_come_free():
    wanted, changes = {("access", 0): [1, 2, 3, 4]}, {"l1.prefetch_queue": 3, "l1.mshrs": 2}
    stats, log = probe(spaced([0, 0, 0], 150), BLOCKING, wanted, changes=changes)
    assert told("access", "accepted")[0] == ([True, True, True, False],)
    assert log[Event.DROPPED][0][0] == 4
    # The demand's MSHR is free at 203, and the first prefetch's at 206.
    arrivals = [(line, cycle + latency) for line, cycle, latency, _ in log[Event.FILLED]]
    assert arrivals[:4] == [(0, 203), (1, 206), (2, 406), (3, 409)]
    assert told("access", "mshrs", "queue")[:2] == [((0, 2), (0, 3)), ((2, 2), (0, 3))]
    assert stats["l1.prefetches_requested"] == 12


@pytest.mark.parametrize("dependences", [{}, {"dependence": 0}], ids=["window", "pipeline"])
@pytest.mark.parametrize("memory", [{}, {"dram.device": "ddr4-3200"}], ids=["fixed", "dram"])
def test_prefetches_wait_behind_later_demands(dependences, memory):
    machine = Machine(core={"model": "out-of-order"}, l1=cache(16, 4, mshrs=1)).set(memory)
    source = trace([0, 10, 20, 30], **dependences)
    _, log = probe(source, machine, {("access", 0): [1, 2]})
    assert [row[0] for row in log[Event.SENT]] == [0, 10, 20, 30, 1, 2]


def test_a_prefetch_from_a_fill_leaves_when_the_line_arrives():
    wanted = {("fill", line): [line + 1] for line in range(1000)}
    stats, log = probe(spaced([0, 0], 500), BLOCKING, wanted)
    arrivals = [cycle + latency for _, cycle, latency, _ in log[Event.FILLED]]
    assert arrivals[:4] == [203, 406, 609, 812]
    assert stats["l1.prefetches_issued"] < 10  # the chain ends with the program


def test_a_prefetch_may_fill_a_lower_level():
    machine = BLOCKING.set({"l2": cache(16, 8, latency=10)})
    wanted = {("access", 0): [(1, 1, 5), (2, 9, 6), (2, 1)]}
    stats, _ = probe(spaced([0, 1], 100), machine, wanted)
    assert (stats["l1.misses"], stats["l2.misses"], stats["memory.reads"]) == (2, 1, 3)
    assert (stats["l1.prefetches_issued"], stats["l1.prefetches_useful"]) == (2, 1)
    assert (stats["l2.prefetch_lookups"], stats["l2.prefetch_misses"]) == (3, 2)
    assert (stats["l1.prefetch_coverage"], stats["l2.prefetch_coverage"]) == (0, 0.5)
    with pytest.raises(PolicyError, match="level above"):
        probe(trace([0]), machine, {("access", 0): [(1, -1)]})


def test_a_word_goes_down_with_its_prefetch():
    machine = BLOCKING.set({"l2": cache(16, 8)})
    probe(trace([0]), machine, {("access", 0): [(1, 0, 5)]}, ("l1", "l2"))
    assert (1, PREFETCH, 5) in told("access", "line", "kind", "word")


def test_the_statistics_of_a_late_a_timely_and_a_wasted_prefetch():
    # Lines 1 to 3 leave as line 0 arrives. Line 1 is wanted 100 cycles later, and then line 2.
    source = spaced([0, 1, 2, 9], 100)
    stats, log = probe(source, BLOCKING, {("fill", 0): [1, 2, 3]})
    assert [row[0] for row in log[Event.LATE]] == [1]
    assert told("access", "in_flight") == [(False,), (True,), (False,), (False,)]
    assert (stats["l1.misses"], stats["l1.prefetched_hits"], stats["l1.late_hits"]) == (2, 2, 1)
    ratios = ["accuracy", "coverage", "timeliness", "added_traffic"]
    assert [stats[f"l1.prefetch_{name}"] for name in ratios] == [2 / 3, 2 / 4, 1 / 2, 1 / 4]


TRANSLATING = BLOCKING.set({"tlb": {}, "memory.page_mapping": "first-touch"})


def test_physical_prefetches_stop_at_a_pages_end_only_on_a_machine_that_translates():
    def accepted(machine, **changes):
        last = PAGE - 1
        probe(trace([last]), machine)
        (line,) = told("access", "line")[0]
        assert told("access", "virtual", "physical") == [(last * LINE, line * LINE)]
        probe(trace([last]), machine, {("access", line): [line - 1, line + 1]}, changes=changes)
        return told("access", "accepted")[0][0]

    assert accepted(BLOCKING) == [True, True]
    assert accepted(TRANSLATING) == accepted(BLOCKING.set({"tlb": {}})) == [True, False]
    assert accepted(TRANSLATING, **{"l1.prefetch_across_pages": "physical"}) == [True, True]
    with pytest.raises(InputError, match="does not translate"):
        accepted(BLOCKING, **{"l1.prefetch_across_pages": "translate"})


@pytest.mark.parametrize(
    ("model", "walk", "useful"),
    [("in-order", "fixed", 1), ("out-of-order", "radix", 1), ("in-order", "radix", 0)],
)
def test_a_translated_prefetch_finds_the_next_pages_frame(model, walk, useful):
    machine = TRANSLATING.set({"core.model": model, "tlb.walk": walk})
    changes, wanted = {"l1.prefetch_across_pages": "translate"}, {("access", PAGE - 1): [PAGE]}
    stats, _ = probe(spaced([PAGE - 1, PAGE], 5000), machine, wanted, changes=changes)
    assert told("access", "line") == [(PAGE - 1,), (PAGE,)] and (PAGE - 1,) in told("fill", "line")
    assert (stats["l1.prefetches_useful"], stats["l1.prefetches_dropped"]) == (useful, 1 - useful)
    assert stats["tlb.walks"] == 2


def test_drams_utilisation_follows_its_traffic():
    machine = Machine(core={"model": "out-of-order"}, l1=cache(16, 4), dram={"device": "ddr3-1600"})
    for source in (trace(range(3000)), spaced(range(1000), 1000)):
        stats, _ = probe(source, machine)
        share = stats["dram.bytes_per_second"] / 12.8e9
        assert told("access", "dram")[-1][0] == pytest.approx(share, rel=0.15)
    assert share < 0.2


@pytest.mark.parametrize("preset", ["flat4", "modern"])
def test_a_prefetcher_in_l1i_hears_every_branch_and_its_target(preset):
    block = next(iter(open_trace("awk-sample").blocks()))
    is_fetch = np.isin(block.kind, [Kind.FETCH, Kind.BRANCH_TAKEN, Kind.BRANCH_NOT_TAKEN])
    kinds, pcs = block.kind[is_fetch][:500].tolist(), block.address[is_fetch][:500].tolist()
    expected = [
        (pc, kind == Kind.BRANCH_TAKEN, following * (kind == Kind.BRANCH_TAKEN))
        for kind, pc, following in zip(kinds, pcs, pcs[1:], strict=False)
        if kind != Kind.FETCH
    ]
    probe(open_trace("awk-sample"), Machine.load(preset), levels=["l1i"], limit=500)
    branches = told("branch", "kind", "pc", "taken", "target")
    assert [each[1:] for each in branches if each[0] == BranchKind.CONDITIONAL] == expected
    assert len(branches) > len(expected) > 20


def test_a_prefetcher_that_does_nothing_changes_no_time():
    machine, source = Machine.load("modern"), open_trace("awk-sample")
    plain = simulate(source, machine, limit=5000).stats
    stats, _ = probe(source, machine, levels=["l1d"], limit=5000)
    assert stats["cycles"] == pytest.approx(plain["cycles"], rel=0.002)
    assert len(told("access")) == stats["l1d.reads"] + stats["l1d.writes"]


class Restless(Prefetcher):
    """Asks from every hook, for any level, and by all that it can read."""

    def on_access(self, access):
        self.wander(access.line + access.in_flight + access.word)

    def on_fill(self, fill):
        self.wander(fill.line + fill.latency % 3)

    def on_evict(self, eviction):
        self.wander(eviction.line + eviction.used)

    def wander(self, line):
        state = self.current_cycle() + self.mshr_occupancy() + int(64 * self.dram_utilisation())
        if self.random(3) == 0:
            self.prefetch(line + self.hash(state, 80) - 8, self.random(3), self.random(4))


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_pausing_and_watching_change_nothing_and_every_request_is_accounted_for(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    machine = Machine(
        cores=2,
        core={"model": pick("in-order", "out-of-order")},
        tlb=pick(None, {"walk": "radix", "l1_entries": 4, "l2_entries": 12}),
        l1=cache(4, 2, mshrs=pick(1, 4)),
        l2=cache(8, 2, mshrs=pick(2, 8)),
        l3=cache(16, 4, mshrs=4, inclusion=pick("inclusive", "non-inclusive")),
        dram=pick(None, {"device": "ddr3-1600"}),
    )
    levels = pick(["l1"], ["l2"], ["l3"], ["l1", "l2", "l3"])
    for level in levels:
        machine = machine.set({f"{level}.prefetcher": Restless, f"{level}.prefetch_queue": 4})
        if machine.tlb:
            machine = machine.set({f"{level}.prefetch_across_pages": pick("stop", "translate")})
    lines = (random.integers(2000, size=(100, 1)) + np.array([0, 0, 1, 0, 2, 2])).ravel()
    source = trace(lines, kind=random.random(600) < 0.3, thread=random.integers(2, size=600))
    stats = simulate(source, machine, seed=seed).stats

    paused = Simulation(source, machine, seed=seed)
    paused.watch(lambda _: None, Event.HIT | Event.FILLED | Event.EVICTED | Event.DROPPED)
    for _ in range(30):
        paused.run_until(paused.after_cycles(137))
    assert paused.run().stats == stats
    for level in levels:
        requested, dropped, issued, useful, useless = (
            stats[f"{level}.prefetches_{name}"]
            for name in ("requested", "dropped", "issued", "useful", "useless")
        )
        assert useful + useless <= issued <= requested - dropped and requested > 0


class Numbering(Prefetcher):
    """It has no hook for fills, and still gets its words back."""

    returned = counter()

    def on_access(self, access):
        self.returned += access.word
        self.prefetch(access.line + 1, word=access.line + 1)


def test_a_compiled_prefetcher_gets_its_words_back():
    stats = simulate(trace([0, 1, 2, 3, 3]), BLOCKING.set({"l1.prefetcher": Numbering})).stats
    assert stats["l1.prefetcher.returned"] == 1 + 2 + 3
