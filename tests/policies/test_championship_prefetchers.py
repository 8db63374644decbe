"""Berti, Pythia, SPP and best-offset: by hand, and beside DPC-4's own counts."""

import json

import numpy as np
import pytest

from simulator import Event, Machine, Simulation, simulate
from simulator.plugins import PREFETCH, Kind
from tests.policies.helpers import LINE, cache, trace
from traces import from_arrays, open_trace


def paced(lines, gap):
    addresses = np.column_stack([np.asarray(lines) * LINE, np.full(len(lines), gap)]).ravel()
    return from_arrays(addresses, kind=[Kind.LOAD, Kind.COMPUTE] * len(lines), pc=4)


def run(source, prefetcher, **changes):
    """On a blocking core with 200 cycles to memory. Also gives the lines that it prefetched."""
    machine = Machine(
        core={"model": "in-order", "width": 1},
        l1=cache(64, 8, prefetcher=prefetcher),
        memory={"latency": 200},
    )
    simulation, lines = Simulation(source, machine.set(changes)), []
    simulation.watch(
        lambda rows: lines.extend(rows["address"][rows["kind"] == PREFETCH] // LINE), Event.SENT
    )
    return simulation, simulation.run().stats, lines


def test_berti_takes_the_first_delta_with_two_timely_votes():
    # Each load comes a whole miss after the one before, so lines 3 and 6 both vote for +3.
    assert run(paced([0, 3, 6, 9, 12], 50), "berti")[2] == [12, 15]


def test_berti_bursts_through_a_page_that_begins_as_the_last_one_did():
    """With no gaps, and no wait for a miss, no delta is timely. So it knows only which lines."""
    first, second = [64 + line for line in (5, 7, 9, 3, 20)], 6400 + 5
    evicts = [64 + 5 + 64 * 64 * way for way in range(1, 9)]  # closes the first page
    source = trace([*first, *evicts, second], pc=[4] * 5 + [8] * 8 + [4])
    _, _, lines = run(source, "berti", **{"core.model": "out-of-order"})
    assert lines == [6400 + 7, 6400 + 3, 6400 + 9]


def test_spp_runs_ahead_along_a_pattern_of_deltas():
    def stats(deltas):
        lines = (np.arange(60)[:, None] * 64 + np.cumsum([0, *deltas])).ravel()
        return run(paced(lines, 50), "spp")[1]

    steady, alternating = stats([3] * 21), stats([1, 4] * 12)
    assert steady["l1.prefetch_coverage"] > 0.8 and steady["l1.prefetch_accuracy"] > 0.9
    # ChampSim's second try at each delta fetches one line in vain for each that is wanted.
    assert alternating["l1.prefetch_coverage"] > 0.8 and alternating["l1.prefetch_accuracy"] < 0.6


def test_pythia_learns_the_one_offset_that_pays():
    lines = (np.arange(6000)[:, None] * 64 + [2, 25]).ravel()
    _, stats, fetched = run(paced(lines, 300), "pythia")
    assert np.mean(np.array(fetched[-1000:]) % 64 == 25) > 0.45  # the rest follow line 25
    assert stats["l1.prefetch_coverage"] > 0.25


def test_best_offset_finds_a_timely_multiple_of_the_stride_and_stops_for_chance():
    simulation, stats, _ = run(paced(np.arange(6000) * 3, 30), "best-offset")
    offset = simulation.tables("l1.prefetcher")["offset"]
    assert offset % 3 == 0 and offset > 0 and stats["l1.prefetch_coverage"] > 0.5
    chance = np.random.default_rng(0).integers(2**30, size=6000)
    simulation, stats, _ = run(paced(chance, 30), "best-offset")
    assert simulation.tables("l1.prefetcher")["offset"] == 0
    assert stats["l1.prefetches_issued"] <= 100 * 46  # one learning phase


def test_the_preset_is_dpc4s_baseline(shared):
    theirs = Machine.load(shared / "reference/champsim/configs/dpc4_baseline.json")
    assert Machine.load("dpc4").to_dict() == theirs.to_dict()


@pytest.mark.parametrize(
    ("variant", "caches"), [("dpc4_baseline", ["l1d", "l2"]), ("dpc4_spp", ["l2"])]
)
def test_they_ask_for_as_much_as_dpc4s_and_gain_as_much(shared, variant, caches):
    folder = shared / "reference/champsim"
    answers = json.loads((folder / "answers.json").read_text())
    theirs, plain = (answers["variants"][v]["traces"]["hashjoin"] for v in (variant, "dpc4_nopref"))
    source = open_trace(folder / "hashjoin.champsimtrace.xz")
    region = {"warmup": answers["warmup"], "limit": answers["length"]}
    ours, our_plain = (
        simulate(source, Machine.load(folder / f"configs/{v}.json"), **region).stats
        for v in (variant, "dpc4_nopref")
    )
    for name in caches:
        accepted = ours[f"{name}.prefetches_requested"] - ours[f"{name}.prefetches_dropped"]
        assert accepted == pytest.approx(theirs[name]["prefetches_issued"], rel=0.1)
    gain = theirs["ipc"] / plain["ipc"] - 1
    assert ours["ipc"] / our_plain["ipc"] - 1 == pytest.approx(gain, rel=0.25, abs=0.03)


def test_a_fork_keeps_what_the_prefetchers_have_learnt_and_await():
    machine = Machine.load("dpc4").set({"l1d.size": "3KiB"})
    straight = simulate(open_trace("awk-sample"), machine, warmup=20_000).stats
    warmed = Simulation(open_trace("awk-sample"), machine, warmup=20_000)
    warmed.warm()
    assert warmed.fork({}).run().stats == straight and straight["l1d.prefetches_issued"] > 0
    smaller = warmed.fork({"l1d.prefetch_queue": 1, "l1d.mshrs": 2}).run().stats
    assert smaller["l1d.prefetches_dropped"] > straight["l1d.prefetches_dropped"]
