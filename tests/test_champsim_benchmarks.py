from benchmarks.speed import champsim as speed
from benchmarks.speed import prefetchers
from benchmarks.speed.harness import Bench
from benchmarks.validation import dpc4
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


def test_prefetchers_gains_are_tallied_apart_for_held_out_traces(tmp_path):
    def case(variant, trace, ours, theirs):
        return dpc4.Case(variant, trace, Pair(ours, theirs), None, Pair(1, 1), Pair(1, 1))

    cases = [case("dpc4_spp", "bfs", 0.03, 0.01), case("dpc4_limit_baseline", "bfs", 0.2, 0.3)]
    table = dpc4.bounds([*cases, case("dpc4_spp", "xz", 0.4, 0.5)]).splitlines()[2:]
    assert [row.split(" | ", 1)[1] for row in table] == [
        "**1 of 2** | 1 of 1 |",
        "**0 of 1** | 1 of 1 |",
        "**0 of 1** | no cases |",
    ]
    assert [row.ours for row in prefetchers.rows(Bench([], tmp_path))] == [None] * 2
