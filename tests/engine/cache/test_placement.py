"""Way partitioning and the hashed index."""

import numpy as np
import pytest

from simulator import InputError, Machine, simulate
from tests.policies import naive
from tests.policies.helpers import cache, misses, trace


@pytest.mark.parametrize("policy", ["lru", "lfu", "srrip"])
@pytest.mark.parametrize("shares", [(1, 7), (5, 3), (30, 10)])
def test_each_core_has_in_effect_a_cache_of_its_own_ways(policy, shares):
    streams = np.random.default_rng(0).integers(3 * sum(shares), size=(2, 1500))
    machine = Machine(cores=2, l3=cache(2, sum(shares), policy, partition=shares))
    result = simulate([trace(lines) for lines in streams], machine)
    for core, lines, ways in zip(result.per_core, streams.tolist(), shares, strict=True):
        assert core["l3.misses"] == naive.misses(lines, 2, ways, getattr(naive, policy))


def test_a_core_hits_in_anothers_ways_and_keeps_the_line_there_alive():
    # Core 0 fills 0 and 1. Core 1 hits 0, so core 0's next fill replaces 1.
    source = trace([0, 1, 0, 2, 0, 1], thread=[0, 0, 1, 0, 0, 0])
    machine = Machine(cores=2, l3=cache(1, 3, partition="2:1"))
    result = simulate(source, machine, functional=True)
    assert [core["l3.misses"] for core in result.per_core] == [4, 0]


def test_an_emptied_way_goes_back_to_its_owner():
    machine = Machine(
        cores=2, l1=cache(1, 1), l3=cache(1, 3, partition="1:2", inclusion="exclusive")
    )
    result = simulate([trace([0, 1, 2] * 10)] * 2, machine, functional=True)
    assert [core["l3.misses"] for core in result.per_core] == [30, 3]


def test_a_partition_survives_a_machine_file(tmp_path):
    machine = Machine(cores=2, l3=cache(2, 4)).set({"l3.partition": "3, 1"})
    (tmp_path / "m.toml").write_text(machine.to_toml())
    assert Machine.load(tmp_path / "m.toml").l3.partition == (3, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"l3.partition": "2:1"}, "add up to 4 ways"),
        ({"l3.partition": "4:0"}, "greater than 0"),
        ({"l3.partition": "2:1:1"}, "each of 2 cores"),
        ({"l1.partition": "1:1"}, "only a shared cache"),
        ({"l1.index": "hashed"}, "no effect"),
    ],
)
def test_refused(changes, message):
    with pytest.raises(InputError, match=message):
        simulate(trace([0]), Machine(cores=2, l1=cache(1, 2), l3=cache(2, 4)).set(changes))


@pytest.mark.parametrize("stride", [64, 4096, 2**40])
def test_a_hashed_index_spreads_a_stride_that_would_keep_to_one_set(stride):
    lines = np.tile(stride * np.arange(64), 10)
    assert misses(lines, 64, 4) == 640
    assert misses(lines, 64, 4, index="hashed") < 128


@pytest.mark.parametrize("sets", [64, 12])
def test_a_hashed_index_still_holds_a_region_of_its_own_size(sets):
    lines = np.tile(5 * sets + np.arange(4 * sets), 3)
    assert misses(lines, sets, 4, index="hashed") == 4 * sets


def test_a_hashed_index_keeps_a_line_in_its_bank():
    lines = np.tile(4 * np.arange(32), 10)  # twice what one of four banks holds
    assert misses(lines, 16, 4, index="hashed", shared=True, banks=4) == 320


def test_the_filter_changes_nothing_under_a_hashed_index():
    lines = np.random.default_rng(0).integers(40, size=2000).repeat(2)
    assert misses(lines, 8, 2, index="hashed") == misses(lines, 8, 2, index="hashed", checking=True)
