import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import InputError
from simulator.results import compare

LRU = {"policy": "lru"}
TABLE = pd.DataFrame(
    [
        ("a", "lru", 0, 8.0, 10),
        ("a", "lru", 1, 16.0, 10),
        ("a", "new", 0, 4.0, 5),
        ("a", "new", 1, 8.0, 5),
        ("b", "new", 1, 1.0, 0),  # in another order
        ("b", "new", 0, 1.0, 0),
        ("b", "lru", 0, 8.0, 0),
        ("b", "lru", 1, 8.0, 0),
    ],
    columns=["source", "policy", "seed", "seconds", "misses"],
)


def test_each_row_meets_the_baseline_of_its_own_source_and_seed():
    assert compare.speedup(TABLE, LRU).tolist() == [1, 1, 2, 2, 8, 8, 1, 1]
    ratios = compare.relative(TABLE, "misses", LRU)
    np.testing.assert_array_equal(ratios, [1, 1, 0.5, 0.5, *[np.nan] * 4])


def test_a_table_without_seeds_has_its_words_as_keys():
    table = TABLE[TABLE["seed"] == 0].drop(columns="seed")
    assert compare.speedup(table, LRU).tolist() == [1, 2, 8, 1]


def test_means_are_over_sources_and_seeds():
    table = TABLE.assign(speedup=compare.speedup(TABLE, LRU))
    assert compare.geomean(table, "speedup").to_dict() == pytest.approx({"lru": 1, "new": 4})
    assert compare.mean(table, "speedup").to_dict() == {"lru": 1, "new": 5}
    assert compare.geomean(table, "misses", "source").tolist() == pytest.approx([50**0.5, 0])


def test_a_mean_does_not_pass_over_a_failed_run():
    table = TABLE.assign(seconds=TABLE["seconds"].where(TABLE.index != 2))
    assert compare.geomean(table, "seconds").isna().to_dict() == {"lru": False, "new": True}


def test_the_interval_is_students():
    table = pd.DataFrame({"source": list("aaaaab"), "seed": range(6), "x": [1, 2, 3, 4, 5, 7]})
    error = math.sqrt(2.5 / 5)
    for level, t in [(0.95, 2.776), (0.99, 4.604)]:  # from a table, for 4 degrees of freedom
        found = compare.confidence(table, "x", level=level)
        assert found.loc["a"].tolist() == pytest.approx([3, 3 - t * error, 3 + t * error, 5], 0.01)
        np.testing.assert_array_equal(found.loc["b"], [7, np.nan, np.nan, 1])


def test_winners_and_ties():
    fastest = compare.winners(TABLE, "seconds", "policy")
    assert fastest.to_numpy().tolist() == [["a", ["new"], 6, 1], ["b", ["new"], 1, 7]]
    most = compare.winners(TABLE, "misses", "policy", maximise=True)
    assert [sorted(best) for best in most["best"]] == [["lru"], ["lru", "new"]]
    assert most["margin"][0] == 0.5


@given(st.lists(st.tuples(st.sampled_from("ab"), *[st.integers(0, 3)] * 3), min_size=1))
def test_the_pareto_front_is_what_nothing_beats(rows):
    def beats(one, other):
        gains = [other[1] - one[1], other[2] - one[2], one[3] - other[3]]
        return one[0] == other[0] and min(gains) >= 0 and max(gains) > 0

    front = compare.pareto(pd.DataFrame(rows, columns=["source", *"xyz"]), ["x", "y"], "z")
    unbeaten = [n for n, row in enumerate(rows) if not any(beats(each, row) for each in rows)]
    assert front.index.tolist() == unbeaten


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare.relative(TABLE, "secs", LRU), "did you mean 'seconds'"),
        (lambda: compare.relative(TABLE, "seconds", {"policy": "lur"}), "did you mean 'lru'"),
        (lambda: compare.relative(pd.concat([TABLE] * 2), "seconds", LRU), "several rows"),
        (lambda: compare.geomean(TABLE.assign(x=-1), "x"), "negative"),
        (lambda: compare.mean(TABLE, "policy"), "does not hold numbers"),
        (lambda: compare.confidence(TABLE, "seconds", level=95), "such as 0.95"),
        (lambda: compare.pareto(TABLE), "needs figures"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
