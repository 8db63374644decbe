"""The built-in direction predictors, and a user's."""

import numpy as np
import pytest

from simulator import InputError, Machine, PolicyError, predict_branches
from simulator.plugins import BranchPredictor, counter, registered
from tests.engine.core import naive_branches as naive
from tests.engine.core.naive_branches import CONDITIONAL, PLAIN, Steps, random_program
from traces import open_trace

REAL = [name for name in registered("predictor") if name != "perfect"]


def run(steps, predictor, warmup=0, registers=False, **core):
    machine = Machine(core={"branch_predictor": predictor, **core})
    return predict_branches(Steps(steps, registers=registers), machine, warmup=warmup).stats


def wrong(*arguments, **keywords):
    return run(*arguments, **keywords)["branch_mispredictions"]


def at_one_pc(outcomes):
    return [(0x400, CONDITIONAL, bool(taken)) for taken in outcomes]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("entries", [16, 61])
def test_counters_match_a_naive_model(seed, entries):
    steps, own = random_program(seed), {"initial": 0, "taken_from": 1, "pc_slices": 3}
    for predictor, core, model in [
        ("bimodal", {}, naive.Gshare(entries, 0)),
        ("gshare", {"history_bits": 5}, naive.Gshare(entries, 5)),
        ({"name": "gshare", **own}, {"history_bits": 3}, naive.Gshare(entries, 3, **own)),
    ]:
        expected = naive.wrong_directions(steps, model)
        assert wrong(steps, predictor, predictor_entries=entries, **core) == expected


@pytest.mark.parametrize("own", [(163, 24, 8), (5, 62, 3)])
def test_the_perceptron_matches_a_naive_model(own):
    steps = random_program(1)
    settings = dict(zip(["entries", "history", "weight_bits"], own, strict=True))
    expected = naive.wrong_directions(steps, naive.Perceptron(*own))
    assert wrong(steps, {"name": "perceptron", **settings}) == expected


@pytest.mark.parametrize("bits", [3, 5, 12])
def test_the_hashed_perceptron_matches_a_naive_model(bits):
    steps = random_program(2, 15_000)
    own = {"tables": 5, "index_bits": bits, "shortest": 3, "longest": 81}
    expected = naive.wrong_directions(steps, naive.HashedPerceptron([0, 3, 9, 27, 81], bits))
    assert wrong(steps, {"name": "hashed-perceptron", **own}) == expected


@pytest.mark.parametrize("name", REAL)
def test_no_predictor_foresees_a_coin(name):
    assert 9500 < wrong(at_one_pc(np.random.default_rng(0).integers(2, size=20_000)), name) < 10_500


@pytest.mark.parametrize("name", REAL)
def test_plain_python_predicts_alike(name):
    steps = random_program(3, 3000)
    assert run(steps, name, 0, True, checking=True) == run(steps, name, 0, True)


def test_tage_learns_a_long_pattern():
    steps = at_one_pc(np.tile(np.random.default_rng(0).integers(2, size=2000), 30))
    assert wrong(steps, "tage-sc-l", 50_000) < 20
    assert wrong(steps, "perceptron", 50_000) > 3000


def test_the_loop_predictor_counts_beyond_the_history():
    steps = at_one_pc(([1] * 700 + [0]) * 60)
    assert wrong(steps, {"name": "tage-sc-l", "longest": 20}, 701 * 40) == 0


def test_the_corrector_follows_a_bias():
    outcomes = np.random.default_rng(0).random(60_000) < 0.8
    stats = run(at_one_pc(outcomes), "tage-sc-l", 20_000)
    assert stats["branch_mispredictions"] < 1.03 * np.count_nonzero(~outcomes[20_000:])
    assert stats["branch.predictor.corrections"] > 500


def test_tage_recovers_when_every_entry_has_been_useful():
    rng, small = np.random.default_rng(0), {"name": "tage-sc-l", "entries": 256}
    outcomes = np.concatenate([np.tile(rng.integers(2, size=60), 100) for _ in range(20)])
    assert wrong(at_one_pc(outcomes), small, len(outcomes) - 1200) < 30


@pytest.mark.parametrize(("program", "seznecs"), [("gzip", 12_597), ("sqlite", 2815)])
def test_tage_is_near_its_authors(shared, program, seznecs):
    """His counts are from cbp2016_tage_sc_l.h in the kit of CBP 2025, updated at once."""
    trace = open_trace(shared / f"reference/champsim/{program}.champsimtrace.xz")
    machine = Machine(core={"branch_predictor": "tage-sc-l"})
    stats = predict_branches(trace, machine, warmup="1M", limit="2M").stats
    assert stats["branch.conditional.mispredictions"] == pytest.approx(seznecs, rel=0.03)


def test_storage():
    bits = {name: run(at_one_pc([1]), name)["branch.predictor.storage_bits"] for name in REAL}
    assert (bits["bimodal"], bits["gshare"]) == (2 * 16384, 2 * 16384 + 14)
    assert bits["perceptron"] == 163 * 25 * 8 + 2 * 24
    assert 63 * 8192 < bits["tage-sc-l"] <= 64 * 8192


@pytest.mark.parametrize("name", ["hashed-perceptron", "tage-sc-l"])
def test_histories_must_grow(name):
    with pytest.raises(InputError, match="shortest must not exceed"):
        run(at_one_pc([1]), {"name": name, "shortest": 9, "longest": 8})


class Listener(BranchPredictor):
    asked = counter()
    jumps = counter()
    targets = counter()

    def predict(self, pc):
        self.asked += 1
        return True

    def on_outcome(self, branch):
        self.targets += branch.target

    def on_jump(self, branch):
        self.jumps += branch.kind


def test_what_a_predictor_is_told():
    steps = [(1, CONDITIONAL, False), (2, CONDITIONAL, True), (40, naive.CALL, True)]
    steps += [(500, PLAIN, False)]

    def heard(registers, **core):
        stats = run(steps, Listener, 0, registers, **core)
        return [stats[f"branch.predictor.{name}"] for name in ("asked", "jumps", "targets")]

    assert heard(True) == [2, naive.CALL, 40]
    assert heard(True, predicted_branches="all") == [3, 0, 540]
    assert heard(True, predicted_branches="instructions") == [4, 0, 540]
    assert heard(False, predicted_branches="instructions") == [2, 0, 0]


FILE = """
import numpy as np
from simulator.plugins import BranchPredictor, table

class Mine(BranchPredictor):
    seen = table(np.bool_, 4)

    def {}
"""


def from_file(tmp_path, method, **core):
    (tmp_path / "mine.py").write_text(FILE.format(method))
    return wrong(at_one_pc([1, 1, 0]), f"{tmp_path}/mine.py:Mine", **core)


def test_a_users_file_is_read_afresh(tmp_path):
    assert from_file(tmp_path, "predict(self, pc): return True") == 1
    assert from_file(tmp_path, "predict(self, pc): return self.seen[0]") == 2


@pytest.mark.parametrize(
    ("method", "core", "message"),
    [
        ("guess(self, pc): return True", {}, "Mine needs a method predict"),
        ("on_outcom(self, branch): pass", {}, "on_outcome"),
        ("predict(self, branch): return branch.taken", {}, "Mine does not compile"),
        ("predict(self, pc): return 0.5", {}, "Mine does not compile"),
        ("predict(self, pc): return self.seen[pc]", {}, "mine.py:Mine failed: IndexError"),
        (
            "predict(self, pc): return self.seen[pc]",
            {"checking": True},
            r"(?s)Mine failed: .*line 8",
        ),
    ],
)
def test_a_mistake_names_the_predictor(tmp_path, method, core, message):
    with pytest.raises(PolicyError, match=message):
        from_file(tmp_path, method, **core)
