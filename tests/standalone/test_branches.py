"""The run that only predicts, and the same statistics from a full run."""

import pytest

from simulator import Machine, Result, Simulation, predict_branches, simulate
from tests.engine.core.naive_branches import Steps, random_program
from traces import open_trace, write_trace

TAGE = Machine.load("flat4").set({"core.branch_predictor": "tage-sc-l"})
REGION = {"fast_forward": 100, "warmup": 1000, "limit": 3000}


@pytest.mark.parametrize("functional", [False, True])
def test_a_full_run_has_the_same_statistics(functional):
    source = Steps(random_program(0), random_program(1), registers=False)
    quick = predict_branches(source, TAGE, seed=3, **REGION).stats
    full = simulate(source, TAGE, functional=functional, seed=3, **REGION).stats
    assert quick == {k: n for k, n in full.items() if k.startswith(("branch", "instructions"))}
    assert quick["branch_mpki"] == quick["branch_mispredictions"] / 6


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("changes", [{}, {"core.model": "in-order"}], ids=str)
def test_a_full_run_with_registers_has_the_same_statistics(functional, changes):
    source, machine = open_trace("awk-sample"), Machine.load("modern").set(changes)
    region = {"fast_forward": 100, "warmup": 20_000, "limit": 100_000}
    quick = predict_branches(source, machine, **region).stats
    full = simulate(source, machine, functional=functional, **region).stats
    assert quick == {k: n for k, n in full.items() if k.startswith(("branch", "instructions"))}
    assert quick["branch_mispredictions"] > quick["branch.conditional.mispredictions"] > 0


def test_a_fork_keeps_a_warm_predictor_and_starts_another_cold():
    source = Steps(random_program(0), registers=False)
    warmed = Simulation(source, TAGE, warmup=3000).warm()
    for changes, region in [({}, "warmup"), ({"core.branch_predictor": "gshare"}, "fast_forward")]:
        quick = predict_branches(source, TAGE.set(changes), **{region: 3000}).stats
        assert quick.items() <= warmed.fork(changes).run().stats.items()


def test_block_size_changes_nothing():
    sources = [Steps(random_program(0), block=block) for block in (1, 7, 1000, 10**6)]
    first, *others = (predict_branches(source, TAGE, **REGION).stats for source in sources)
    assert all(stats == first for stats in others)


def test_regions_add_up():
    source = Steps(random_program(0))
    for cut in range(2000, 2008):  # some fall between a branch and its target
        parts = [{"limit": cut}, {"warmup": cut}, {}]
        head, tail, whole = (predict_branches(source, TAGE, **part).stats for part in parts)
        for key in ("instructions", "branches", "branch_mispredictions"):
            assert head[key] + tail[key] == whole[key]


def test_a_short_source_gets_a_note():
    source = Steps(random_program(0))
    assert "before the limit" in predict_branches(source, limit="1M").notes[0]
    late = predict_branches(source, warmup="1M")
    assert "before the measured region" in late.notes[0]
    assert "branch_mpki" not in late.stats


@pytest.fixture
def trace(tmp_path):
    write_trace(Steps(random_program(0), registers=False), tmp_path / "steps.h5")
    return tmp_path / "steps.h5"


def test_the_command(archsim, trace, tmp_path):
    words = ["branches", trace, "--set", "core.branch_predictor=tage-sc-l", "--warmup", "1k"]
    stats = archsim(*words, "--json", "--out", tmp_path / "out.json").json()["stats"]
    source = Steps(random_program(0), registers=False)
    assert stats == predict_branches(source, TAGE, warmup=1000).stats
    assert Result.load(tmp_path / "out.json").stats == stats
    assert "branch_mpki" in archsim(*words).out


def test_the_command_refuses_what_it_cannot_predict(archsim, trace):
    for words, message in [
        (["gzip-sample"], "does not mark branches"),
        (["fft"], "live workload"),
        ([trace, "--machine", "flat4"], "perfect"),
    ]:
        finished = archsim("branches", *words)
        assert finished.status == 2
        assert message in finished.err
