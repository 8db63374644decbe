"""Misses and prefetches reach the memory system in order of time, and not of the program."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Machine, Simulation, simulate
from simulator.engine.log import Event
from simulator.plugins.replacement import READ, WRITE
from tests.engine.helpers import (
    DATAFLOWS,
    Records,
    cache,
    pipelines,
    random_threads,
    seeds,
    timed_machines,
)
from traces import from_arrays
from workloads import HashJoin, PointerChase

NO_DRAM = Machine(
    core={"model": "out-of-order", "frequency": "4GHz", "width": 4, "reorder_buffer": 352}
    | {"load_queue": 128, "store_buffer": 72},
    l1i={"size": "32KiB", "ways": 8, "latency": 4, "mshrs": 8},
    l1d={"size": "48KiB", "ways": 12, "latency": 5, "mshrs": 16},
    l2={"size": "512KiB", "ways": 8, "latency": 10, "mshrs": 32},
    l3={"size": "2MiB", "ways": 16, "latency": 20, "mshrs": 64},
)
DRAM = {"device": "ddr4-3200", "channels": 1, "ranks": 1, "bank_groups": 2, "banks_per_group": 4}
DRAM |= {"CL": 20, "tRCD": 20, "tRP": 20, "read_queue": 64, "write_buffer": 64}
DRAM |= {"address_map": "row:rank:column:bank:group:channel"}


def loads(addresses, dependence):
    return from_arrays(addresses, dependence=np.broadcast_to(dependence, len(addresses)))


def permutation(count, seed=0):
    return np.random.default_rng(seed).permutation(count)


def test_a_chase_leaves_the_mshrs_to_its_prefetches():
    chase = loads((permutation(10_000)[:, None] * 4096 + [0, 64]).ravel(), 1)
    stats = simulate(chase, NO_DRAM.set({"dram": DRAM, "l2.prefetcher": "next-line"})).stats
    assert (stats["l2.prefetches_issued"], stats["l2.prefetches_dropped"]) == (20_000, 0)


def test_chases_do_not_take_a_streams_mshrs():
    programs = [loads(64 * np.arange(20_000), 0)]
    programs += [loads(permutation(4000, seed) * 4160, 1) for seed in range(3)]
    few, ample = (
        simulate(programs, NO_DRAM.set({"cores": 4, "l3.mshrs": mshrs})).per_core[0]["cycles"]
        for mshrs in (64, 1024)
    )
    assert few == ample == pytest.approx(20_000 / 16 * (10 + 20 + 200), rel=0.001)


def test_a_load_does_not_wait_for_a_prefetch_that_has_not_been_sent():
    chain = 4096 * np.arange(20)
    source = loads([*chain, chain[-1] + 64], [1] * 20 + [0])
    machine = NO_DRAM.set({f"{name}.mshrs": 1024 for name in ("l1d", "l2", "l3")})
    machine = machine.set({"l2.prefetcher": "next-line"})
    accesses = simulate(source, machine, log_accesses=(0, 21)).details["accesses"]
    assert accesses["latency"] == [5 + 10 + 20 + 200] * 21


COLUMNS = ["kind", "core", "position", "address", "size", "cycle"]


def misses(sources, machine):
    """For each L1 miss of a load or store: its core, when it was sent, and when it could start."""
    simulation, sent, starts = Simulation(sources, machine, log_accesses=(0, 50_000)), [], {}
    line = machine.l1d.line

    def rows(events, kinds):
        columns = [events[name].tolist() for name in COLUMNS]
        for kind, core, position, address, size, cycle in zip(*columns, strict=True):
            lines = range(address // line, (address + size - 1) // line + 1)
            yield from (((core, position, each), cycle) for each in lines if kind in kinds)

    def note_starts(events):
        for access, start in rows(events, (READ, WRITE)):
            starts.setdefault(access, set()).add(start)

    simulation.watch(lambda events: sent.extend(rows(events, [READ])), Event.SENT, "l1d")
    simulation.watch(note_starts, Event.COMPLETED)
    simulation.run()
    # The log counts cycles begun. An instruction's accesses to one line cannot be told apart.
    return [(key[0], at - 1, *starts[key]) for key, at in sent if len(starts.get(key, ())) == 1]


def check_order(found, waits_for_mshrs):
    """Cores take turns by the ends of their cycles, so two cores' misses may be a cycle out."""
    cores, sent, starts = np.array(found).T
    assert (sent >= starts).all(), "a miss left before its address was ready"
    assert (np.maximum.accumulate(sent) - sent).max() <= 1
    assert all((np.diff(sent[cores == core]) >= 0).all() for core in set(cores))
    assert waits_for_mshrs or (sent == starts).all()


@settings(max_examples=80)
@given(
    timed_machines(cores=3),
    pipelines,
    seeds,
    st.booleans(),
    st.sampled_from(DATAFLOWS[1:]),
    st.sampled_from([1, 1024, 1024]),
)
def test_misses_leave_l1_in_order_of_time(machine, core, seed, fetches, dataflow, mshrs):
    machine = Machine(
        cores=3,
        lead=machine.lead,
        core=core | {"model": "out-of-order", "width": machine.core.width, "store_buffer": 3},
        l1d=cache(2, 2, 32, mshrs=mshrs),
        l2=cache(4, 2, 32, shared=True),
        dram=machine.dram and DRAM,
        tlb=machine.tlb,
    )
    threads, traits = random_threads(seed, 3, 150, fetches, dataflow)
    check_order(misses(Records(*threads, **traits), machine), mshrs == 1)


@pytest.mark.parametrize(
    "workload",
    [PointerChase(size="64KiB", hops=1000, threads=2), HashJoin(rows=500, probes=1000, threads=2)],
    ids=["chase", "join"],
)
def test_so_do_those_of_a_live_workload(workload):
    small = {"l1d.size": "3KiB", "l1d.mshrs": 1024, "l1d.prefetcher": "next-line"}
    found = misses(workload, NO_DRAM.set({"cores": 2, "dram": DRAM} | small))
    assert len(found) > 500
    check_order(found, waits_for_mshrs=False)
