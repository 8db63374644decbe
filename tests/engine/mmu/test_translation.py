"""Walks and page mapping by hand. With no cache, every read takes memory's 100 cycles."""

import numpy as np
import pytest

from simulator import Machine, simulate
from simulator.plugins import Kind
from tests.engine.helpers import Records, cache, packed, reads

PAGE, READ, SECOND = 4096, 100, 8  # SECOND is a look in the second-level TLB
BARE = Machine(memory={"latency": READ}, tlb={"walk": "radix"})
FIRST_TOUCH = {"memory.page_mapping": "first-touch"}
MODES = ["in-order", "out-of-order", "functional"]


def run(addresses, mode, dependence=1, machine=BARE, **tlb):
    source = Records([("r", address, 1, dependence) for address in addresses], dependences=True)
    model = "in-order" if mode == "functional" else mode
    machine = machine.set({"core.model": model, "tlb": tlb})
    return simulate(source, machine, functional=mode == "functional").stats


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("pages", "tlb", "table_reads"),
    [
        ([0, 0, 0], {}, [4]),
        ([0, 1, 2**9, 2**18, 2**27], {}, [4, 1, 2, 3, 4]),
        ([0, 1], {"walk_caches": ()}, [4, 4]),
        ([0, 2**9, 1], {"walk_caches": (2,)}, [4, 4, 1]),
        ([0, 2**9, 1], {"walk_caches": (1,)}, [4, 4, 4]),
        ([0, 2**9, 1], {"walk_caches": (1, 1)}, [4, 2, 2]),
        ([0, 1, 2**9], {"page": "2MiB"}, [3, 1]),
        ([0, 1], {"walk": "per-page"}, [5, 2]),
    ],
)
def test_a_walk_reads_the_levels_that_its_caches_lack(mode, pages, tlb, table_reads):
    stats = run([PAGE * page for page in pages], mode, **tlb)
    assert stats["tlb.walks"] == stats["dtlb.misses"] == len(table_reads)
    assert stats["memory.reads"] == len(pages) + sum(table_reads)
    if mode != "functional":
        assert stats["cycles"] == READ * stats["memory.reads"] + SECOND * len(table_reads)


@pytest.mark.parametrize("mode", MODES)
def test_walks_go_through_the_caches(mode):
    """The entries of eight neighbouring pages share a line."""
    machine = BARE.set({"l1d": cache(64, 8)})
    stats = run([0, 7 * PAGE, 8 * PAGE], mode, machine=machine)
    assert stats["memory.reads"] == 3 + 4 + 0 + 1
    if mode != "functional":
        assert stats["cycles"] == 8 * (3 + READ) + 3 + 3 * SECOND


@pytest.mark.parametrize("mode", MODES[:2])
def test_only_a_pages_first_walk_faults(mode):
    tiny = {"l1_entries": 1, "l1_ways": 1, "l2_entries": 1, "l2_ways": 1}
    plain, faulting = (run([0, PAGE] * 2, mode, **tiny, fault_latency=n) for n in (0, 5000))
    assert faulting["tlb.walks"] == 4
    assert faulting["cycles"] - plain["cycles"] == 2 * 5000


@pytest.mark.parametrize(("walkers", "last_ends"), [(1, 4 * 400), (2, 1 + 2 * 400), (4, 3 + 400)])
def test_walkers_bound_the_walks_in_flight(walkers, last_ends):
    stats = run(range(0, 4 * PAGE, PAGE), "out-of-order", 0, walkers=walkers, walk_caches=())
    assert stats["cycles"] == last_ends + SECOND + READ


def test_loads_of_one_page_share_a_walk():
    stats = run(range(0, 256, 64), "out-of-order", 0)
    assert (stats["tlb.walks"], stats["cycles"]) == (1, 4 * READ + SECOND + READ)


def test_fixed_walks_overlap_on_an_out_of_order_core():
    pages, tlb = range(0, 4 * PAGE, PAGE), {"walk": "fixed", "walk_latency": 50, "l2_latency": 7}
    assert run(pages, "out-of-order", 0, **tlb)["cycles"] == 3 + 7 + 50 + READ
    assert run(pages, "out-of-order", 1, **tlb)["cycles"] == 4 * (7 + 50 + READ)


@pytest.mark.parametrize("mode", MODES)
def test_fetches_have_a_tlb_of_their_own_and_share_the_second(mode):
    machine = BARE.set({"core.model": "in-order" if mode == "functional" else mode})
    source = Records([("i", 0, 4), ("r", 8), ("i", PAGE, 4)])
    stats = simulate(source, machine, functional=mode == "functional").stats
    assert (stats["itlb.misses"], stats["dtlb.misses"], stats["tlb.walks"]) == (2, 1, 2)


def test_one_page_size_rules_both_tlb_and_mapping():
    twice = reads(*np.tile(64 * np.arange(4096), 2).tolist())
    machine = Machine(l1d=cache(4096, 1), tlb={"page": "2MiB"}).set(FIRST_TOUCH)
    assert simulate(twice, machine).stats["l1d.misses"] == 4096
    assert simulate(twice, machine.set({"tlb.page": "4KiB"})).stats["l1d.misses"] > 5000


def test_threads_share_their_frames_and_programs_do_not():
    machine = Machine(cores=2, l1d=cache(1, 1), l2=cache(1, 64, shared=True)).set(FIRST_TOUCH)
    thread = [("r", PAGE * page) for page in range(10)]
    assert simulate(Records(thread, thread[::-1]), machine).stats["memory.reads"] == 10
    assert simulate([Records(thread)] * 2, machine).stats["memory.reads"] == 20


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("registers", [False, True])
def test_predictors_see_virtual_pcs(mode, registers):
    """Two opposite branches share a counter only if their pages stay a multiple of 2**14 apart."""
    pair = [(Kind.BRANCH_TAKEN, 2**14, 2, 0, packed()), (Kind.BRANCH_NOT_TAKEN, 2**15, 2)]
    source = Records(pair * 50, fetches=True, branches=True, registers=registers, dependences=True)
    model = "in-order" if mode == "functional" else mode
    machine = Machine(core={"model": model, "branch_predictor": "bimodal"}).set(FIRST_TOUCH)
    for seed in range(4):
        stats = simulate(source, machine, functional=mode == "functional", seed=seed).stats
        assert stats["branch_mispredictions"] == 100 - registers  # the last has no target to follow
