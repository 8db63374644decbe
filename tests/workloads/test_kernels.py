import numpy as np
import pytest
from pytest import approx

from policies import dvs
from simulator import Machine, simulate
from workloads.kernels.hash_join import HashJoin
from workloads.kernels.matrix_multiply import MatrixMultiply
from workloads.kernels.pointer_chase import PointerChase
from workloads.kernels.stream import Stream

MCD = Machine.load("mcd")
ANY_CORES = pytest.mark.parametrize("machine", ["mcd", "flat4"])


@ANY_CORES
def test_stream(machine):
    result = simulate(Stream(elements=1001, passes=3), machine)
    assert result.workload["means"] == approx([1, 2**0.5 - 1, 2**0.5])
    assert (result.stats["loads"], result.stats["stores"]) == (3 * 6 * 1001, 3 * 4 * 1001)


@ANY_CORES
@pytest.mark.parametrize("tile", [None, 4])
def test_matrix_multiply(machine, tile):
    a, b = np.random.default_rng(5).random((2, 10, 10))
    result = simulate(MatrixMultiply(dimension=10, tile=tile), machine, seed=5)
    assert result.workload["sum"] == approx((a @ b).sum())
    assert result.stats["stores"] == 100 * (3 if tile else 1)


@ANY_CORES
def test_hash_join(machine):
    random = np.random.default_rng(0)
    values = random.choice(2**31, 600, replace=False)
    expected = np.isin(random.choice(values, 1000), values[:300]).sum()
    assert simulate(HashJoin(rows=300, probes=1000), machine).workload["matches"] == expected


def test_a_chase_visits_every_node_and_waits_for_each():
    chase = PointerChase(size="64KiB", rings=2, hops=512, passes=2, work=5)
    result = simulate(chase, MCD)
    assert result.stats["instructions"] == 2 * 2 * 512 * 8
    assert result.stats["memory.reads"] == 1024 + 256
    assert result.stats["seconds"] > (1024 + 256) * 80e-9
    assert result.workload == chase.set({"hops": 1024}).run_natively()  # both are back at the start


@pytest.mark.parametrize("seed", [0, 1])
def test_a_live_workloads_samples_are_those_of_its_own_runs(seed):
    join = HashJoin(rows=3000, probes=3000)
    stats = simulate(join, MCD, seed=seed).stats
    samples = dvs.take_samples(join, MCD, 10_000, seed=seed)
    assert samples.total(15) == approx((stats["joules"], stats["seconds"]), rel=1e-12)
    best = simulate(join, MCD.set({"dvs.policy": "best-static"}), seed=seed).stats
    assert best["edp"] == approx(min(np.prod(samples.total(n)) for n in range(16)), rel=1e-12)
