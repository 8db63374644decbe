"""A result's statistics, intervals and stored form."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import Machine, Result, Simulation, simulate
from simulator.results.writing import json_pieces
from traces import from_arrays, sample_trace
from workloads.feature_search import sample

TINY = Machine(l1d={"size": 256, "ways": 4}, memory={"latency": 100})


def misses(count):
    """Instructions that each load a new line, in 3 + 100 cycles."""
    addresses = np.repeat(np.arange(count) * 64, 2)
    return from_arrays(addresses, np.tile([2, 0], count))


def test_cpi_is_of_the_timed_instructions():
    result = simulate(misses(10), TINY)
    assert result.stats["cpi"] == result.per_core[0]["cpi"] == 103
    assert "cpi" not in simulate(misses(10), TINY, functional=True).stats
    assert "cpi" not in simulate(from_arrays([0, 64]), TINY).stats  # it has no instructions
    simulation = Simulation(misses(10), TINY, functional=True)
    simulation.run_for(4)
    simulation.functional = False
    assert simulation.run().stats["cpi"] == 103


@pytest.mark.parametrize("machine", ["flat4", "modern", "mcd", "mesh32"])
def test_a_full_run_has_every_statistic_of_a_sampled_one(machine):
    sampled = {n for n in sample(sample_trace(), machine).stats if not n.startswith("sample.")}
    assert sampled == simulate(sample_trace(), machine).stats.keys()


def test_intervals_are_plain_columns_with_none_for_a_gap(tmp_path):
    simulation = Simulation(misses(10), TINY, functional=True, interval=4)
    simulation.run_for(5)
    simulation.functional = False
    early, result = simulation.result(), simulation.run()
    assert early.details["intervals"]["instructions"] == [4, 1]
    assert result.details["intervals"]["instructions"] == [4, 4, 2]
    assert result.details["intervals"]["cycles"] == [None, 3 * 103, 2 * 103]
    result.save(tmp_path / "result.json")
    assert Result.load(tmp_path / "result.json") == result == simulation.result()


PLAIN = st.none() | st.booleans() | st.integers() | st.floats(-1e99, 1e99) | st.text()
KEYS = st.text() | st.integers()


@given(st.recursive(PLAIN, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)))
def test_json_in_pieces_is_what_the_standard_library_writes(value):
    assert json.loads("".join(json_pieces(value))) == json.loads(json.dumps(value))
