import subprocess
import sys

import pandas as pd
import pytest

from simulator import InputError, Result
from simulator.cli.experiment import Experiment
from tests.sweeps import helpers
from tests.sweeps.helpers import TINY, write_din, write_policy
from traces import sample_trace
from workloads.feature_search.sampling import sweeping

LOOP = f"{helpers.__file__}:Loop"
QUICK = ["--jobs", 1, "--json"]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_din(tmp_path / "a.din", "ABACA")
    write_din(tmp_path / "g++.din", "AB")
    (tmp_path / "tiny.toml").write_text(TINY.to_toml())


def column(printed, name):
    return [row.get(name) for row in printed.json()["runs"]]


def test_a_sweep_writes_its_table_and_report_and_resumes(archsim, tmp_path):
    line = "sweep a.din g++.din+a.din --machine tiny.toml --vary l1d.replacement=lru,fifo --out o"
    first = archsim(*line.split(), "--jobs", 1)
    assert first.status == 0
    assert first.out.split()[:2] == ["source", "l1d.replacement"]
    assert "4 run, 0 reused, 0 failed" in first.out
    table = pd.read_csv("o/results.csv")
    assert table["source"].tolist() == ["a.din"] * 2 + ["g++.din+a.din"] * 2
    assert table["l1d.misses"].tolist() == [3, 4, 5, 6]
    assert (tmp_path / "o/report.html").exists()
    assert "is an input" in archsim("report", "o", "--out", "o/results.csv").err
    again = archsim(*line.split(), "--no-report", "--json").json()
    assert (again["done"], again["reused"], len(again["files"])) == (0, 4, 2)
    assert not (tmp_path / "o/report.html").exists()


@pytest.mark.parametrize(
    ("flags", "name", "expected"),
    [
        ("--machine flat4,mcd --machine tiny.toml", "machine", ["flat4", "mcd", "tiny"]),
        ("--vary l1d.ways=1,2 --vary l1d.ways=full", "l1d.ways", [1, 2, "full"]),
        ("--set l1d.size=64 --set l1d.ways=1", "l1d.misses", [5]),
        ("--vary L1D.Ways=1,2 --set L1D.Size=128", "l1d.ways", [1, 2]),
        ("--seeds 2", "seed", [0, 1]),
        ("--seed 7", "seed", [7]),
        ("--functional", "cycles", [None]),
        ("--fast-forward 2", "l1d.misses", [2]),
        ("--warmup 2", "l1d.misses", [1]),
        ("--limit 0", "loads", [0]),
        ("--weighted-speedup", "weighted_speedup", [1]),
    ],
)
def test_each_option_takes_effect(archsim, flags, name, expected):
    assert column(archsim("sweep", "a.din", *flags.split(), *QUICK), name) == expected


def test_options_that_show_only_in_the_stored_runs(archsim, tmp_path):
    archsim(
        "sweep", "a.din", "--interval", "2", "--ignore-sizes", "--out", "o", "--no-report", *QUICK
    )
    (stored,) = (path.read_text() for path in tmp_path.glob("o/runs/*.json"))
    assert '"ignore_sizes": true' in stored
    assert '"intervals"' in stored


def test_a_workloads_parameters(archsim):
    printed = archsim("sweep", LOOP, "--vary", "workload.lines=2,5", *QUICK)
    assert column(printed, "loads") == [6, 15]


def test_a_sampled_sweep_chooses_slices_once_and_agrees_with_sample(archsim, monkeypatch):
    def counted(*arguments):
        choices.append(arguments)
        return choose(*arguments)

    choices, choose = [], sweeping.choose_slices
    monkeypatch.setattr(sweeping, "choose_slices", counted)
    common = [*sample_trace().files(), "--limit", "200k", "--set", "sample.method=random"]
    vary = ["--vary", "l1d.size=8k,32k", "--vary", "sample.share=0.1,0.2"]
    printed = archsim("sweep", *common, "--sample", *vary, *QUICK)
    assert len(choices) == 2
    assert column(printed, "sample.timed_share") == pytest.approx([0.1, 0.2] * 2, abs=0.005)
    alone = archsim("sample", *common, "--set", "sample.share=0.2", "--json").json()["stats"]
    assert alone.items() <= printed.json()["runs"][-1].items()
    single = archsim("sweep", *common, "--sample", "--set", "sample.share=0.2", *QUICK)
    assert column(single, "cycles") == [alone["cycles"]]


def test_a_failed_run_sets_the_exit_status(archsim, tmp_path):
    policies = f"l1d.replacement={write_policy(tmp_path, 9)},lru"
    printed = archsim(
        "sweep", "a.din", "--machine", "tiny.toml", "--jobs", "1", "--out", "o", "--vary", policies
    )
    assert printed.status == 1
    assert "1 run, 0 reused, 1 failed" in printed.out
    assert pd.read_csv("o/results.csv")["error"].notna().tolist() == [True, False]
    assert "1 of 2 runs failed" in (tmp_path / "o/report.html").read_text()


def test_typed_options_override_a_file_even_with_their_defaults(archsim, tmp_path):
    (tmp_path / "e.toml").write_text('sources = "a.din"\nseed = 5\nwarmup = 2')
    for flags, rows in [
        ([], [(5, 3)]),
        (["--seed", 0, "--warmup", 0], [(0, 5)]),
        (["--seeds", 2], [(0, 3), (1, 3)]),
    ]:
        printed = archsim("sweep", "e.toml", *flags, *QUICK)
        assert [(row["seed"], row["loads"]) for row in printed.json()["runs"]] == rows


def test_empty_runs_and_idle_keys_are_pointed_out(archsim, caplog):
    vary = ["--vary", "warmup=0,9", "--vary", "l2.latency=10,20"]
    printed = archsim("sweep", "a.din", "--functional", *vary, "--jobs", 1)
    assert "Note: A thread of a.din ended before the measured region began" in printed.out
    empty, idle = (r.message for r in caplog.records if r.name == "archsim.sweeps")
    assert empty.startswith("2 of the runs measured nothing")
    assert idle == "varying l2.latency changed no figure"


def test_a_policy_that_never_acts_is_pointed_out(archsim, caplog):
    archsim("sweep", "a.din", "--machine", "mcd", "--vary", "l2.replacement=lru,srrip")
    assert "varying l2.replacement changed no figure" in caplog.text  # it is direct-mapped


def test_an_experiment_file_can_name_the_sample(archsim, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/e.toml").write_text('sources = "gzip-sample"\nlimit = 9')
    assert column(archsim("sweep", "folder/e.toml", *QUICK), "instructions") == [9]


def test_a_misspelt_statistic_costs_no_result(archsim, caplog, tmp_path):
    printed = archsim("sweep", "a.din", "--seeds", 2, "--statistic", "l2.mises", "--out", "o")
    assert (printed.status, (tmp_path / "o/report.html").exists()) == (0, True)
    assert "unknown statistic 'l2.mises'; did you mean 'l2.misses'?" in caplog.text


def test_a_dry_run_only_lists(archsim, tmp_path):
    printed = archsim("sweep", "a.din", "--vary", "cores=1,2", "--dry-run", "--out", "o", "--json")
    assert (column(printed, "cores"), column(printed, "loads")) == ([1, 2], [None, None])
    assert not (tmp_path / "o").exists()


def test_progress_shows_the_time_left_on_a_terminal(archsim, monkeypatch):
    assert archsim("sweep", "a.din", "--seeds", 2, *QUICK).err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = archsim("sweep", "a.din", "--seeds", 2, *QUICK).err
    assert "1 of 2 runs, 0:" in shown
    assert " left" in shown


def test_an_experiment_file_finds_its_files_beside_it(archsim, tmp_path, monkeypatch):
    write_policy(tmp_path, 0)
    text = """
        sources = ["*.din", "a.din + a.din"]
        machines = "tiny.toml"
        seeds = [4]
        limit = "4"
        out = "results"
        baseline.l1d.replacement = "lru"
        set.l1d.latency = 5
        [vary]
        l1d.replacement = ["fixed.py:Fixed", "lru"]
        [vary.design]
        wide = { l1d.size = 256, l1d.ways = 4 }
        plain = {}
    """
    (tmp_path / "study.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    printed = archsim("sweep", "../study.toml", "--limit", 5, "--no-report", *QUICK)
    assert column(printed, "source")[::4] == ["a.din", "g++.din", "a.din+a.din"]
    assert column(printed, "l1d.misses")[:4] == [3, 4, 3, 3]
    assert set(column(printed, "seed")) == {4}
    assert (tmp_path / "results/results.csv").exists()
    grid = Experiment.load("../study.toml").sweep()
    assert (grid.runs[0].machine.l1d.latency, grid.runs[0].options["limit"]) == (5, 4)
    assert grid.comparison.baseline == {"l1d.replacement": "lru"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sweep a.din --vary l2.size", "expected KEY=VALUE"),
        ("sweep a.din --vary l2.size=1M,,2M", "empty value"),
        ("sweep a.din --vary l2.size=1M,1000", "l2.size=1000"),
        ("sweep a.din+", "neither a file nor a mix"),
        ("sweep a.din+b.din", "b.din: No such file"),
        ("sweep a.din --format nothing", "unknown format"),
        ("sweep a.din tiny.toml", "follows --machine"),
        ("sweep tiny.toml", "tiny.toml: unknown setting"),
        ("sweep absent.toml", "absent.toml: No such file"),
        ("sweep a.din --weighted-speedup --functional", "timed"),
        ("sweep a.din --vary cores=1,2 --baseline cores=3", "for the baseline"),
        ("sweep a.din --scheduler nonsense://127.0.0.1", "cannot reach the scheduler"),
        ("sweep a.din --vary cores=1,2 --baseline cores=2", "only --out writes a report"),
        ("sweep a.din --vary L2.ways=2 --set l2.Ways=4", "l2.ways cannot be varied"),
        ("sweep a.din --vary L2.ways=2 --vary l2.ways=4", "l2.ways is varied twice"),
        ("sweep a.din --sample --warmup 5", "warmup"),
        ("sweep a.din --sample --vary sample.share=0.1,2", "sample.share=2"),
        ("sweep a.din+a.din --sample", "mix cannot be sampled"),
        ("sweep a.din --set sample.share=0.1", "unknown setting"),
        ("sweep a.din --out a.din", "is a file"),
        ("report a.din", "a.din"),
        ("report a.din --out a.din", "is an input"),
    ],
)
def test_bad_input(archsim, line, message):
    printed = archsim(*line.split())
    assert (printed.status, printed.out) == (2, "")
    assert message in printed.err


def test_saved_runs_are_compared_and_shown(archsim, tmp_path):
    for policy in ("lru", "fifo"):
        change = f"l1d.replacement={policy}"
        archsim(
            "run", "a.din", "--machine", "tiny.toml", "--set", change, "--out", f"{policy}.json"
        )
    line = "report lru.json fifo.json --statistic l1d.misses --baseline machine=fifo --json"
    assert archsim(*line.split()).json() == {"out": "report.html"}
    html = (tmp_path / "report.html").read_text()
    assert "0.750&times;" in html
    assert html.count("<h2>CPI stack") == 2
    assert "no effect" in archsim("report", "lru.json", "--statistic", "ipc").err


def test_importing_the_simulator_loads_nothing_heavy():
    heavy = {"pandas", "matplotlib", "h5py", "joblib", "jinja2", "distributed"}
    script = "import sys, simulator; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert heavy & set(loaded.split()) == set()
    assert "simulator" in loaded


def test_a_file_that_is_not_toml_is_told_what_an_experiment_is(archsim, tmp_path):
    (tmp_path / "study.toml").write_text('{"sources": ["a.din"]}')
    refused = archsim("sweep", "study.toml")
    assert refused.status == 2 and refused.err.count("study.toml") == 1
    assert "looks like JSON. An experiment file is TOML" in refused.err


def test_every_note_and_failure_is_printed(archsim, monkeypatch):
    def run(source, machine, seed, **options):
        if seed % 2:
            raise InputError("on purpose")
        return Result(machine, {"seconds": 1.0}, notes=[f"of seed {seed}"])

    monkeypatch.setattr(Experiment, "_function", lambda self: run)
    printed = archsim("sweep", "a.din", "--seeds", 140, "--jobs", 1).out
    assert (printed.count("Note: of seed"), printed.count("failed: ")) == (70, 70)
