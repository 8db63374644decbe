from benchmarks.speed import champsim as speed
from benchmarks.speed.harness import Bench
from benchmarks.validation.champsim import CACHES, Comparison, Pair, section, verdicts


def test_without_reference_data_nothing_is_measured(tmp_path):
    assert [(row.ours, row.peer) for row in speed.rows(Bench([], tmp_path))] == [(None, None)] * 2
    assert section(None).count("not measured") == 12


def test_each_bound_counts_only_its_own_cases():
    mpki = dict(
        zip(CACHES, [Pair(0.5, 0), Pair(10.4, 10), Pair(10.6, 10), Pair(2, 1)], strict=True)
    )
    gains = {
        "within 3 points": Pair(-0.005, 0.02),
        "within a quarter": Pair(-0.4, -0.5),
        "too small": Pair(0.3, 0.5),
        "wrong sign": Pair(-0.01, 0.05),
    }
    compared = Comparison("gzip", Pair(0.95, 1), None, {"branch": Pair(0, 0), **mpki}, gains)
    expected = ["**5.0%**", "5.0%", "1 of 1", "**1 of 2**", "**2 of 4**", "**2 of 3**"]
    assert verdicts([compared]) == expected
