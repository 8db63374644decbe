"""Prefetches, bypasses, partitions and hashing together, among threads that share lines."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Event, Machine, Simulation, simulate
from simulator.plugins import BYPASS, WRITE, WRITEBACK, Prefetcher, Replacement
from tests.engine.coherence.test_coherence import OWNED, check_invariants, copies, held
from tests.engine.helpers import (
    Records,
    dataflows,
    in_order,
    random_accesses,
    random_threads,
    seeds,
    timed_machines,
)
from tests.policies.helpers import cache

CORES = 3


class Scatter(Prefetcher):
    def on_access(self, access):
        self.prefetch(access.line + self.random(7) - 3)


class Fickle(Replacement):
    def victim(self, access):
        return self.random(self.ways) if self.random(3) else BYPASS


@st.composite
def machines(draw):
    machine, changes = draw(timed_machines(cores=CORES)), {}
    for name, level in machine.caches.items():
        choices = {"replacement": ["lru", "lfu"] + [Fickle] * (level.inclusion != "inclusive")}
        choices["prefetcher"] = [None] + [Scatter] * (level.inclusion != "exclusive")
        if level.sets > 1:
            choices["index"] = ["modulo", "hashed"]
        if level.shared and level.ways >= CORES:
            choices["partition"] = [None, (1, level.ways - 2, 1)]
        changes |= {f"{name}.{key}": draw(st.sampled_from(each)) for key, each in choices.items()}
    return machine.set(changes)


@settings(max_examples=30)
@given(machines(), seeds, st.booleans(), dataflows)
def test_stays_coherent_and_pauses_change_nothing(machine, seed, fetches, dataflow):
    threads, traits = random_threads(seed, CORES, 100, fetches, dataflow)
    simulation = Simulation(Records(*threads, block=7, **traits), machine)
    while simulation.run_for(20):
        check_invariants(simulation)
    assert simulation.run().stats == simulate(Records(*threads, **traits), machine).stats
    assert simulation.chip.timeline.in_use == 0


@settings(max_examples=30)
@given(machines(), seeds)
def test_no_store_is_lost(machine, seed):
    machine = machine.set({"memory.page_mapping": "identity"})  # as lines are followed by address
    accesses = random_accesses(3 * seed, 45, "rw", 200, (1,))
    steps = [(n % CORES, *access) for n, access in enumerate(accesses)]
    simulation, unsaved = Simulation(in_order(steps), machine, functional=True), set()

    def save(sent):
        lines = sent["address"][np.isin(sent["kind"], [WRITE, WRITEBACK])] // 32
        unsaved.difference_update(lines.tolist())

    simulation.watch(save, Event.SENT, list(machine.caches)[-1])
    for core, kind, address, _ in steps:
        unsaved.update([address // 32] * (kind == "w"))
        simulation.run_until(simulation.after_instructions(1, core))
        check_invariants(simulation)
        if kind == "w":
            assert copies(simulation.chip).get(address // 32, {}).keys() <= {core}
        views = [view for each in simulation.chip.cores for view in each.caches]
        assert unsaved <= {n for view in views for n, state in held(view).items() if state >= OWNED}


class KeepsNothing(Replacement):
    def victim(self, access):
        return BYPASS


def test_a_dirty_line_that_bypasses_l2_on_its_way_to_l1_stays_in_the_directory():
    # Line 1 fills core 0's L2. Line 0 then goes to L3 dirty, and comes back before core 1 writes.
    steps = [(0, "r", 64), (0, "w", 0), (0, "r", 128), (0, "r", 0), (1, "w", 0)]
    l2, l3 = cache(1, 1, KeepsNothing), cache(1, 4, inclusion="exclusive")
    machine = Machine(cores=2, l1=cache(1, 1), l2=l2, l3=l3)
    assert simulate(in_order(steps), machine, functional=True).stats["l1.invalidations"] == 1
