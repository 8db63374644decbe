"""Which instruction each count goes to, by hand. L1 takes 3 cycles, and memory 100 more."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Machine, Simulation, profile, simulate
from simulator.plugins import Kind, Operation
from simulator.records import is_fetch
from simulator.results.profile import NOT_STARTED
from tests.engine.helpers import (
    Records,
    cache,
    dataflows,
    packed,
    random_threads,
    seeds,
    timed_machines,
)
from traces import from_arrays
from workloads.kernels.false_sharing import FalseSharing

IN_ORDER = Machine(l1d=cache(64, 8), memory={"latency": 100})
WIDE = IN_ORDER.set({"core": {"model": "out-of-order", "width": 4, "reorder_buffer": 32}})
REGISTERS = {"dependences": True, "registers": True, "branches": True}
MISS = 103


def op(pc, reads=(), writes=(), operation=0, kind="i"):
    return (kind, pc, 4, 0, packed(reads, writes), operation)


def columns(result):
    """Each one's values other than 0, by PC."""
    table = result.details["functions"]
    pcs = [0 if name == NOT_STARTED else int(name, 16) for name in table["function"]]
    return {
        name: {pc: n for pc, n in zip(pcs, values, strict=True) if n}
        for name, values in table.items()
        if name not in ("function", "object")
    }


def run(records, machine, **traits):
    return columns(profile(Records(records, fetches=True, pcs=True, **traits), machine).result)


def check_sums(result):
    for table in result.details["functions"], result.details["lines"]:
        for name in table.keys() - {"function", "object", "file", "line", "accesses"}:
            assert sum(table[name]) == result.stats["core_cycles" if name == "cycles" else name]


def test_an_in_order_core_waits_at_each_load():
    found = run([op(0x10), ("r", 0), op(0x14), op(0x18), ("r", 8)] * 10, IN_ORDER)
    assert found["instructions"] == found["cycles.base"] == {0x10: 10, 0x14: 10, 0x18: 10}
    assert found["cycles"] == {0x10: MISS + 9 * 3, 0x14: 10, 0x18: 10 * 3}
    assert found["cycles.memory"] == {0x10: MISS - 1}
    assert found["l1d.misses"] == {0x10: 1}


def test_a_full_window_is_the_fault_of_its_oldest_load():
    filler = [op(0x14 + 4 * n) for n in range(63)]
    found = run([op(0x10), ("r", 0), *filler], WIDE)
    assert found["cycles.memory"] == {0x10: MISS - 32 // 4}


@pytest.mark.parametrize(
    "core", [{}, {"scheduler": 8}, {"load_queue": 2}, {"physical_registers": 12}]
)
def test_a_chase_is_the_fault_of_its_load_whatever_fills_up(core):
    records = []
    for line in range(100):
        records += [op(0x10, [1], [1]), ("r", 64 * line), op(0x14, [1, 2], [2]), op(0x18, [3], [3])]
    found = run(records, WIDE.set({"core": core}), **REGISTERS)
    assert found["cycles"][0x10] > 0.97 * 100 * MISS
    assert found["l1d.misses"] == {0x10: 100}


def test_a_chase_with_no_fetches():
    pcs, dependence = [0x10, 0x20] * 100, [2, 0] * 100
    addresses = [address for line in range(100) for address in (64 * line + 64, 0)]
    found = columns(profile(from_arrays(addresses, pc=pcs, dependence=dependence), WIDE).result)
    assert found["accesses"] == {0x10: 100, 0x20: 100}
    assert found["cycles"][0x10] > 0.98 * 100 * MISS


def test_a_chain_of_divides():
    machine = WIDE.set({"core.divide_latency": 20})
    found = run([op(0x10, [1], [1], Operation.DIVIDE), op(0x14)] * 100, machine, **REGISTERS)
    assert found["cycles"][0x10] > 0.95 * 100 * 20


@pytest.mark.parametrize("machine, traits", [(IN_ORDER, {}), (WIDE, {}), (WIDE, REGISTERS)])
def test_a_full_store_buffer_is_the_fault_of_the_store_that_missed(machine, traits):
    records = []
    for line in range(50):
        records += [op(0x10), ("w", 64 * line), op(0x14), op(0x18), ("w", 0)]
    found = run(records, machine.set({"core.store_buffer": 1}), **traits)
    assert found["cycles.store"][0x10] > 0.95 * 50 * MISS
    assert found["l1d.misses"] == {0x10: 50}


@pytest.mark.parametrize("machine, traits", [(IN_ORDER, {}), (WIDE, {}), (WIDE, REGISTERS)])
def test_a_fetch_that_misses(machine, traits):
    found = run([op(4 * n + 64) for n in range(48)], machine.set({"l1i": cache(4, 2)}), **traits)
    assert found["l1i.misses"] == {64: 1, 128: 1, 192: 1}
    assert found["cycles.fetch"].keys() == {64, 128, 192}


@pytest.mark.parametrize("machine", [IN_ORDER, WIDE])
@pytest.mark.parametrize("traits", [{"branches": True}, {"branches": True, "dependences": True}])
def test_a_loop_exit_is_mispredicted(machine, traits):
    loop = [op(0x10), op(0x14, kind=Kind.BRANCH_TAKEN)] * 9
    loop += [op(0x10), op(0x14, kind=Kind.BRANCH_NOT_TAKEN), op(0x18)]
    core = {"branch_predictor": "bimodal", "misprediction_penalty": 10}
    source = Records(loop * 21, pcs=True, **traits)
    found = columns(profile(source, machine.set({"core": core}), warmup=len(loop)).result)
    assert found["branch_mispredictions"] == {0x14: 20}
    assert found["cycles.branch"].keys() == {0x14} and found["cycles.branch"][0x14] >= 20 * 10


@settings(max_examples=20)
@given(seeds, dataflows)
def test_time_moves_no_misprediction(seed, dataflow):
    threads, traits = random_threads(seed, 1, 400, True, dataflow)
    source, machine = (
        Records(*threads, pcs=True, **traits),
        WIDE.set({"core.branch_predictor": "gshare"}),
    )
    timed, counted = (columns(profile(source, machine, functional=f).result) for f in (False, True))
    assert timed["branch_mispredictions"] == counted["branch_mispredictions"] != {}


@pytest.mark.parametrize("machine", [IN_ORDER, WIDE])
@pytest.mark.parametrize("block", [1, 100])
@pytest.mark.parametrize("resumed, blamed", [(0x14, 0x10), (0x908, 0x904)])
def test_a_wait_is_the_fault_of_the_call_that_it_returns_from(machine, block, resumed, blamed):
    holder = [op(0x500), (Kind.ACQUIRE, 1, 0), *[op(0x504)] * 400, (Kind.RELEASE, 1, 0), op(0x508)]
    waiter = [*[op(0xC)] * 20, op(0x10), op(0x900), op(0x904), (Kind.ACQUIRE, 1, 0), op(resumed)]
    source = Records(holder, waiter, block=block, pcs=True, **REGISTERS)
    result = profile(source, machine.set({"cores": 2})).result
    assert columns(result)["cycles.sync"] == {blamed: result.stats["cycles.sync"]}
    assert result.stats["cycles.sync"] > 0.9 * 400 / machine.core.width


@pytest.mark.parametrize("count", [1, 2**18 - 1, 2**18 + 5])
def test_untimed_steps_that_share_a_counter_or_overflow_it(count):
    pcs = np.array([0x40, 0x40 + 2**18, *[0x40] * count, 2**64 - 1, 0x40 + 2**18], np.uint64)
    source = from_arrays(pcs, np.full(len(pcs), Kind.FETCH))
    found = columns(profile(source, IN_ORDER, functional=True).result)
    assert found["instructions"] == {0x40: count + 1, 0x40 + 2**18: 2, 2**64 - 1: 1}


def test_an_in_order_walk_is_the_fault_of_the_page_that_it_is_for():
    machine = IN_ORDER.set({"tlb": {"walk": "radix"}})
    found = run([op(0x10), op(0x14), op(0x5000), op(0x5004), ("r", 0x9000), op(0x5008)], machine)
    assert found["cycles.tlb"].keys() == {0x10, 0x5000, 0x5004}


@pytest.mark.parametrize("traits", [{}, REGISTERS])
@pytest.mark.parametrize("functional", [False, True])
def test_the_table_grows(traits, functional):
    pcs = range(4, 4 * 20_000, 4)
    source = Records([op(pc) for pc in pcs], pcs=True, **traits)
    found = columns(profile(source, WIDE, functional=functional).result)
    assert found["instructions"] == dict.fromkeys(pcs, 1)


def test_the_table_grows_between_runs_of_arithmetic():
    kinds, addresses = [Kind.LOAD, Kind.COMPUTE] * 20_000, [0, 2] * 20_000
    source = from_arrays(addresses, kinds, [1, 0] * 20_000, pc=np.arange(40_000) + 1)
    found = columns(profile(source, IN_ORDER).result)
    assert found["instructions"] == dict.fromkeys(range(1, 40_000, 2), 3)


@settings(max_examples=80)
@given(timed_machines(2), seeds, dataflows, st.booleans(), st.sampled_from([0, 20]), st.data())
def test_columns_add_up_whatever_the_blocks_and_pauses(
    machine, seed, dataflow, functional, warmup, data
):
    threads, traits = random_threads(seed, 2, 200, True, dataflow)
    whole, cut = (Records(*threads, block=n, pcs=True, **traits) for n in (10**6, 1 + seed % 7))
    options = {"functional": functional, "warmup": warmup, "fast_forward": 3}
    result = profile(whole, machine, **options).result
    check_sums(result)
    assert result.stats == simulate(whole, machine, **options).stats
    executed = [[row[1] for row in rows if is_fetch(row[0])][3 + warmup :] for rows in whole.rows]
    assert columns(result)["instructions"] == Counter(executed[0] + executed[1])

    paused, steps = Simulation(cut, machine, profile=True, **options), data.draw(st.integers(5, 40))
    while paused.run_for(steps) and paused.run_until(paused.after_cycles(3 * steps)):
        paused.result()
    assert paused.run().details["functions"] == result.details["functions"]


@settings(max_examples=40)
@given(timed_machines(1), seeds, dataflows)
def test_columns_add_up_after_switches_skips_and_a_fork(machine, seed, dataflow):
    threads, traits = random_threads(seed, 1, 400, True, dataflow)
    source = Records(*threads, pcs=True, **traits)
    simulation = Simulation(source, machine, profile=True, warmup=20)
    assert columns(simulation.fork().run()) == columns(profile(source, machine, warmup=20).result)
    for functional in (True, False, True, False):
        simulation.run_for(10)
        simulation.functional = functional
        simulation.skip(3)
    check_sums(simulation.run())


def test_each_thread_of_a_recorded_order_has_its_own_warm_up():
    source = from_arrays(64 * np.arange(8), pc=np.arange(8) + 1, thread=[0] * 4 + [1] * 4)
    found = profile(source, IN_ORDER.set({"cores": 2}), functional=True, warmup=2)
    assert columns(found.result)["l1d.misses"] == {3: 1, 4: 1, 7: 1, 8: 1}


@pytest.mark.parametrize("model", ["in-order", "out-of-order"])
def test_a_live_workload(model):
    result = profile(FalseSharing(), Machine.load("flat4").set({"core.model": model})).result
    check_sums(result)
    assert columns(result)["cycles"]
