import pytest

from simulator import Machine, simulate
from simulator.plugins import look_up
from tests.workloads.feature_search.test_select import PLANTED, table
from workloads.feature_search import (
    FeatureSearch,
    Fitness,
    Genetic,
    genetic_search,
    slice_source,
    synthetic_table,
)

SMALL = {"elite": 16, "children": 8, "generations": 6}
KERNELS = ["fft", "basic-math", "dijkstra", "quicksort"]


@pytest.mark.parametrize("threads", [1, 4])
def test_a_simulated_search_finds_what_a_native_one_does(threads):
    native = genetic_search(Fitness(synthetic_table(8, 20, 12)), Genetic(**SMALL), seed=3)
    result = simulate(FeatureSearch(**SMALL, rows=20, columns=12, threads=threads), seed=3)
    assert result.workload["quality"] == native.elite_quality[0]
    assert native.stats.items() <= result.workload.items()
    assert len(result.per_core) == threads
    assert all(core["loads"] > 10_000 for core in result.per_core)


def test_the_software_cache_lies_in_simulated_memory():
    def run(entries):
        search = FeatureSearch(simulate_fitness=False, cache={"entries": entries})
        return simulate(search, Machine(l1d={"size": "64KiB", "ways": 8}), functional=True).stats

    small, large = run("1k"), run("1M")
    assert small["instructions"] < 10**7  # the fitness of 1,024 subsets would take far more
    # About a line for each of 1,024 chromosomes, against the small cache's 128 lines in all.
    assert large["l1d.misses"] > small["l1d.misses"] + 800


def test_it_searches_a_user_s_table(archsim, tmp_path):
    table().to_csv(tmp_path / "table.csv", index=False)
    changes = [f"table={tmp_path / 'table.csv'}", "subset=3", "simulate_fitness=false"]
    options = [word for change in changes for word in ("--set", f"workload.{change}")]
    result = archsim("run", "feature-search", *options, "--json").json()
    assert result["workload"]["features"] == PLANTED


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_s_result_is_checked(name):
    kernel = look_up("workload", name)
    result = simulate(kernel(), functional=True, seed=1)
    assert result.workload["correct"] is True
    assert 2 * 10**6 < result.stats["instructions"] < 10**7

    class Idle(kernel):
        def run(self, thread, data):
            pass

    assert simulate(Idle()).workload["correct"] is False


def test_the_large_input_is_long_enough_to_sample():
    assert slice_source(look_up("workload", "fft")(size="large"), 10**7).steps.sum() > 10**8
