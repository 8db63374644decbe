import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import InputError, Machine, simulate
from simulator.curves import miss_curve
from tests.conftest import ROOT
from tests.policies import naive
from tests.policies.helpers import LINE, cache, counts, trace
from traces import open_trace

SAMPLE = ROOT / "traces/samples/gzip.lackey.xz"
CAUSES = ["compulsory", "capacity", "conflict", "coherence"]


def causes(stats, name="l1"):
    return [stats[f"{name}.{cause}_misses"] for cause in CAUSES]


@settings(max_examples=30)
@given(st.lists(st.integers(0, 12) | st.integers(2**58 - 3, 2**58 - 1), min_size=1, max_size=80))
def test_the_curve_is_lru_at_every_size(lines):
    curve = miss_curve(trace(lines))
    for size in range(1, 18):
        assert curve.misses(size * LINE) == naive.lru(lines, size)


def test_the_curve_equals_separate_runs_on_a_long_trace_with_warm_up():
    lines = (np.random.default_rng(0).random(1_500_000) ** 3 * 50_000).astype(int)
    curve = miss_curve(trace(lines), warmup=100_000)
    assert curve.accesses == 1_400_000
    for size in (1, 63, 64, 1000, 49_000, 60_000):
        assert curve.misses(size * LINE) == counts(lines, 1, size, warmup=100_000)["misses"]


def test_the_curve_equals_libcachesim(shared):
    reference = json.loads((shared / "reference/caches/sqlite.json").read_text())
    source = open_trace(shared / "reference/caches" / reference["trace"]["lackey_file"])
    curves = {stream: miss_curve(source, stream=stream) for stream in ("all", "data")}
    cases = [case for case in reference["libcachesim_cases"] if case["config"]["sets"] == 1]
    assert cases
    for case in cases:
        curve, lines = curves[case["config"]["stream"]], case["config"]["capacity_lines"]
        assert curve.misses(lines * LINE) == case["misses"]["lru"]
        assert (curve.accesses, curve.misses("1GiB")) == (case["requests"], case["distinct_lines"])


def test_threads_share_the_curves_cache_in_their_recorded_order():
    curve = miss_curve(trace([0, 1, 0, 2, 1, 1], thread=[0, 1, 1, 0, 0, 1]))
    assert curve.misses_by_lines.tolist() == [6, 5, 4, 3]


def test_the_curve_of_nothing():
    assert miss_curve(trace([])).table() == [{"bytes": 64, "misses": 0}]


def test_dineros_published_split(shared):
    index = json.loads((shared / "public/index.json").read_text())
    (entry,) = [each for each in index["traces"] if "mm32" in each["file"]]
    (row,) = [row for row in entry["published"]["rows"] if "conflict" in row]
    machine = Machine(
        l1={"size": row["size_bytes"], "ways": row["ways"], "line": row["line_bytes"]}
    )
    source = open_trace(shared / "public" / entry["file"])
    stats = simulate(source, machine, functional=True, miss_causes=True).stats
    assert causes(stats) == [row["compulsory"], row["capacity"], row["conflict"], 0]


def test_causes_by_hand():
    # In two sets of one way, 0 and 2 conflict; and 1 is three lines back when it returns.
    machine = Machine(cores=2, l1=cache(2, 1))
    source = trace([1, 3, 0, 2, 0, 1])
    assert causes(simulate(source, machine, miss_causes=True).stats) == [4, 1, 1, 0]
    assert causes(simulate(source, machine, miss_causes=True, warmup=3).stats) == [1, 1, 1, 0]
    sharing = trace([0, 0, 0], kind=[0, 1, 0], thread=[0, 1, 0])
    assert causes(simulate(sharing, machine, miss_causes=True, functional=True).stats) == [
        2,
        0,
        0,
        1,
    ]


@pytest.mark.parametrize(
    "changes", [{}, {"l1.write_allocate": False}, {"l3.inclusion": "exclusive"}]
)
def test_fully_associative_lru_has_no_conflicts_and_the_causes_add_up(changes):
    random = np.random.default_rng(0)
    programs = [trace(random.integers(30, size=900), kind=random.random(900) < 0.3)] * 2
    machine = Machine(cores=2, l1=cache(1, 4), l3=cache(1, 24)).set(changes)
    stats = simulate(programs, machine, miss_causes=True, warmup=10).stats
    for name in ("l1", "l3"):
        assert sum(causes(stats, name)) == stats[f"{name}.misses"]
        assert stats[f"{name}.conflict_misses"] == 0 < stats[f"{name}.capacity_misses"]


def test_the_pcs_that_miss_most():
    source = trace([0, 1, 2, 3, 3, 3, 3, 4, 5], pc=[9, *[2**64 - 1] * 3, 7, 7, 7, 8, 8])
    machine = Machine(l1=cache(1, 2))
    rows = simulate(source, machine, top_pcs=2, warmup=1).details["top_pcs"]
    assert [(row["pc"], row["misses"], row["share"]) for row in rows] == [
        ("0xffffffffffffffff", 3, 0.6),
        ("0x8", 2, 0.4),
    ]
    with pytest.raises(InputError, match="has no PCs"):
        simulate(trace([0]), machine, top_pcs=2)


def test_the_command_agrees_with_a_run(archsim, tmp_path):
    table, plot = tmp_path / "curve.csv", tmp_path / "curve.png"
    common = [SAMPLE, "--limit", "20k", "--miss-causes", "--top-pcs", 3, "--json"]
    report = archsim(
        *("trace", "curve", *common, "--stream", "instructions", "--line", 32),
        *("--sizes", "256,1KiB", "--cache", "256:full", "--out", table, "--plot", plot),
    ).json()
    changes = ["--set=l1i.size=256", "--set=l1i.ways=full", "--set=l1i.line=32"]
    run = archsim("run", *common, "--functional", *changes).json()
    assert report["curve"][0]["misses"] == report["cache"]["misses"] == run["stats"]["l1i.misses"]
    assert report["cache"]["capacity_misses"] == run["stats"]["l1i.capacity_misses"] > 0
    assert report["top_pcs"] == run["details"]["top_pcs"][:3]
    with table.open() as file:
        assert [row["bytes"] for row in csv.DictReader(file)] == ["256", "1024"]
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert "conflict_misses" in archsim("trace", "curve", *common[:-1]).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sizes", "100"], "whole number of 64-byte lines"),
        (["--sizes", "big"], "not a size"),
        (["--line", "48"], "power of two"),
        (["--plot", "curve.bmp"], "must end in"),
        (["--out", "curve.png"], "goes to --plot"),
        (["--cache", "32KiB"], "SIZE:WAYS"),
        (["--plot", SAMPLE], "is an input"),
    ],
)
def test_the_command_refuses(archsim, arguments, message):
    finished = archsim("trace", "curve", SAMPLE, *arguments)
    assert finished.status == 2 and message in finished.err


def test_checking_another_kind_of_policy_names_it(archsim):
    finished = archsim("check", "simulator.plugins:Governor")
    assert finished.status == 2 and "archsim: simulator.plugins:Governor is neither" in finished.err
