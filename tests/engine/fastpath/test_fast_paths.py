"""The fast paths against the general one."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from simulator import Machine, Simulation, simulate
from simulator.engine.cache.hits import stays_in_l1
from simulator.engine.log import Event
from simulator.plugins import BYPASS, Replacement, counter, register
from tests.engine.helpers import A, Records, cache, random_programs, timed_machines
from traces import from_arrays, open_trace


def without_fast_paths(sources, machine, **options):
    """A cache whose hits are watched serves every request by the whole model."""
    simulation = Simulation(sources, machine, **options)
    simulation.watch(lambda _: None, Event.HIT)
    return simulation.run().stats


@settings(max_examples=250)
@given(timed_machines(cores=3), random_programs, st.booleans(), st.booleans(), st.data())
def test_the_fast_paths_change_nothing(machine, sources, functional, alone, data):
    if name := data.draw(st.sampled_from([None, None, *list(machine.caches)[:2]])):
        assume(machine.caches[name].inclusion != "exclusive")
        machine = machine.set({f"{name}.prefetcher": "next-line"})
    sources = sources[:1] if alone else sources
    fast = simulate(sources, machine, functional=functional).stats
    assert fast == without_fast_paths(sources, machine, functional=functional)


@settings(max_examples=150)
@given(timed_machines(cores=2), st.integers(0, 99), st.booleans(), st.data())
def test_a_streak_through_the_tlbs_changes_nothing(machine, seed, fetches, data):
    small = st.sampled_from([2, 3, 8, 40])
    core = {key: data.draw(small) for key in ("reorder_buffer", "load_queue", "store_buffer")}
    core |= {"model": "out-of-order", "width": data.draw(st.sampled_from([1, 2]))}
    tlb = {"page": 64, "l1_entries": 4, "walk": data.draw(st.sampled_from(["fixed", "radix"]))}
    machine = machine.set({"core": core, "tlb": tlb})
    sources = [program_with_pcs(seed + n, fetches, False) for n in range(1 + seed % 2)]
    assert simulate(sources, machine).stats == without_fast_paths(sources, machine)


@pytest.mark.parametrize(
    "changes", [{}, {"l1d.size": "3KiB", "core.store_buffer": 4}, {"tlb.page": 512}], ids=str
)
def test_a_real_trace_without_dependences_is_timed_alike_in_streaks(changes):
    source, machine = open_trace("gzip-sample"), Machine.load("modern").set(changes)
    simulation = Simulation(source, machine)
    assert simulation.run().stats == without_fast_paths(source, machine)
    assert simulation.chip.cores[0].pipeline.streaks


@pytest.mark.parametrize("machine", ["modern", "modern-v1"])
def test_the_fast_paths_change_nothing_where_chains_of_loads_wait_for_dram(machine):
    rng = np.random.default_rng(0)
    lines = np.arange(40_000) // 40 * 977 + rng.integers(4, size=40_000)
    kinds = rng.choice([0, 0, 1, 2], len(lines))
    addresses = np.where(kinds == 2, 0, 64 * lines)
    source = from_arrays(addresses, kinds, dependence=rng.integers(4, size=len(lines)))
    assert simulate(source, machine).stats == without_fast_paths(source, machine)


@pytest.mark.parametrize("trace", ["gzip-sample", "awk-sample"])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"tlb.page": 256, "tlb.l1_entries": 12, "tlb.l2_entries": 48},  # three sets
        {"tlb.page": 512, "tlb.l1_entries": 8, "tlb.walk": "fixed", "l1i": None},
        {"memory.page_mapping": "first-touch", "l1d.replacement": "ship", "l1d.size": "3KiB"},
        {"l2.prefetcher": "ip-stride", "core.predicted_branches": "instructions"},
        {"tlb": None, "core.branch_predictor": "tage-sc-l"},
    ],
    ids=str,
)
def test_a_counting_streak_tells_the_tlbs_and_the_predictor_all(trace, changes):
    source, machine = open_trace(trace), Machine.load("modern").set(changes)
    simulation = Simulation(source, machine, functional=True)
    assert simulation.run().stats == without_fast_paths(source, machine, functional=True)
    assert simulation.chip.cores[0].filter.counts == bool(machine.tlb or source.traits.branches)


class Witness(Replacement):
    """Its decisions and its counter depend on all that it has been told, and on the order."""

    digest = register()
    told = counter()

    def note(self, access, hook):
        place = access.set, access.way, access.line, access.address
        for value in (hook, *place, access.kind, access.pc, access.core):
            self.digest = self.hash(31 * self.digest + value, 2**30)
        self.told += self.digest

    def on_hit(self, access):
        self.note(access, 0)

    def on_fill(self, access):
        self.note(access, 1)

    def victim(self, access):
        self.note(access, 2)
        return BYPASS if self.digest % 5 == 0 else self.digest % self.ways


def program_with_pcs(seed, fetches, dependences):
    rng, count = np.random.default_rng(seed), 1000
    kinds = rng.choice([0, 0, 1, 2] if fetches else [0, 0, 1], count)
    addresses = 40 * rng.integers(12, size=count // 4).repeat(4) + rng.integers(24, size=count)
    columns = {} if fetches else {"pc": rng.integers(99, size=count)}
    columns |= {"dependence": rng.integers(3, size=count)} if dependences else {}
    return from_arrays(addresses, kinds, rng.choice([1, 4, 8], count), **columns)


@pytest.mark.parametrize("cores", [1, 3])
@pytest.mark.parametrize("fetches", [False, True])
@pytest.mark.parametrize("l1", ["lru", Witness])
@pytest.mark.parametrize("mode", ["functional", "in-order", "out-of-order"])
@pytest.mark.parametrize("tlb", [None, {"page": 64, "l1_entries": 4, "walk": "radix"}], ids=str)
def test_policies_are_told_the_same_on_every_path(cores, fetches, l1, mode, tlb):
    """L3 is also told the PC of a program that is waiting, when another evicts its line."""
    machine = Machine(
        cores=cores,
        core={"model": "in-order" if mode == "functional" else mode},
        tlb=tlb,
        l1=cache(2, 2, replacement=l1),
        l2=cache(2, 2, shared=True),
        l3=cache(1, 17, replacement=Witness),
    )
    sources = [program_with_pcs(seed, fetches, mode == "out-of-order") for seed in range(cores)]
    fast = simulate(sources, machine, functional=mode == "functional").stats
    assert fast["l3.policy.told"] > 0
    assert fast == without_fast_paths(sources, machine, functional=mode == "functional")


class KeepsItsFirst(Replacement):
    def victim(self, access):
        return BYPASS


def test_a_bypassed_store_of_size_zero_writes_one_byte():
    machine = Machine(l1d=cache(1, 1, replacement=KeepsItsFirst))
    stats = simulate(Records([("r", 0), ("w", A + 1, 0)]), machine, functional=True).stats
    assert (stats["l1d.bypasses"], stats["l1d.bytes_out"]) == (1, 1)


def test_a_core_may_run_ahead_on_as_many_lines_as_the_filter_passes():
    simulation = Simulation(Records([("r", 0, 192)]), Machine(l1d=cache(4, 1)))
    simulation.run()
    chip, l1 = simulation.chip, simulation.chip.cores[0].data
    stays = [stays_in_l1(chip, l1, 0, size, False, False) for size in (64, 128, 129)]
    assert stays == [True, True, False]
