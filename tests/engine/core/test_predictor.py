"""Targets, and each setting of branch prediction."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import InputError, Machine, predict_branches
from simulator.driver.branches import KINDS
from simulator.machine.branches import CHAMPSIM_PREDICTORS
from tests.engine.core import naive_branches as naive
from tests.engine.core.naive_branches import (
    CALL,
    CONDITIONAL,
    INDIRECT_JUMP,
    JUMP,
    PLAIN,
    RETURN,
    Steps,
    random_program,
)
from traces import open_trace

END = [(0x9000, PLAIN, False)]


def wrong(steps, **core):
    """The kinds that had mispredictions, and how many."""
    machine = Machine(core={"branch_predictor": "bimodal"} | core)
    stats = predict_branches(Steps(steps), machine).stats
    counts = {kind: stats[f"branch.{name}.mispredictions"] for name, kind in KINDS.items()}
    assert sum(counts.values()) == stats["branch_mispredictions"]
    return {key: n for key, n in (counts | {"redirects": stats["branch.redirects"]}).items() if n}


@given(
    seed=st.integers(0, 20),
    base=st.sampled_from([0x400000, 0x7F12_3456_0000]),
    sets=st.sampled_from([1, 3, 16]),
    core=st.fixed_dictionaries(
        {
            "btb_ways": st.sampled_from([1, 2, 8]),
            "btb_key": st.sampled_from(["address", "word"]),
            "return_stack": st.sampled_from([1, 3, 64]),
            "call_lengths": st.sampled_from(["known", "learned"]),
            "indirect_entries": st.sampled_from([1, 16, 4096]),
            "predicted_branches": st.sampled_from(["conditional", "all", "instructions"]),
        }
    ),
)
def test_targets_match_a_naive_model(seed, base, sets, core):
    steps, own = random_program(seed, 1500, base) + END, {"entries": 7, "history": 5}
    core = core | {"btb_entries": sets * core["btb_ways"], "indirect_history": "outcomes"}
    core["branch_predictor"] = {"name": "perceptron", **own}
    model = naive.Perceptron(**own, weight_bits=8)
    assert wrong(steps, **core) == +naive.mispredictions(steps, model, Machine(core=core).core)


def test_a_cold_direct_branch_is_mended_by_the_decoder():
    assert wrong([(0x100, JUMP, True), (0x200, JUMP, True)] * 9) == {JUMP: 2, "redirects": 2}
    loop = [(0x100, CONDITIONAL, True)] * 9
    assert wrong(loop) == {CONDITIONAL: 1}
    biased = {"name": "bimodal", "initial": 3}
    assert wrong(loop, branch_predictor=biased) == {CONDITIONAL: 1, "redirects": 1}


def test_branches_in_one_word_may_share_an_entry():
    steps = [(0x100, JUMP, True), (0x102, JUMP, True)] * 10 + END
    assert wrong(steps)[JUMP] == 2 + 1
    assert wrong(steps, btb_key="word")[JUMP] == 20


def test_aligned_branches_fill_the_whole_btb():
    steps = [(0x1000 + 4 * n, JUMP, True) for n in range(64)] * 5
    assert wrong(steps, btb_entries=64, btb_ways=1)[JUMP] == 64
    assert wrong(steps, btb_entries=32, btb_ways=2)[JUMP] == len(steps) - 1


def test_returns_beyond_the_stack_are_lost():
    calls = [(0x100 * n, CALL, True) for n in range(1, 7)]
    returns = [(0x100 * n + 5, RETURN, True) for n in range(7, 1, -1)]
    steps = [*calls, *returns, (0x105, JUMP, True)] * 10
    assert wrong(steps)[RETURN] == 6  # each is first missing from the BTB
    assert wrong(steps, return_stack=4)[RETURN] == 6 + 9 * 2


def test_a_learned_call_length_is_wrong_once():
    steps = []
    for site in range(0x100, 0x150, 0x10):
        steps += [(site, CALL, True), (0x800, RETURN, True), (site + 5, PLAIN, False)]
    assert wrong(steps * 3)[RETURN] == 1
    assert wrong(steps * 3, call_lengths="learned")[RETURN] == 5


def test_the_path_tells_an_interpreters_targets_apart():
    steps = []
    for handler in [0x210, 0x320, 0x210, 0x430, 0x540] * 100:
        steps += [(0x100, INDIRECT_JUMP, True), (handler, JUMP, True)]
    assert wrong(steps)[INDIRECT_JUMP] < 12
    assert wrong(steps, indirect_history="outcomes")[INDIRECT_JUMP] == 500
    assert wrong(steps, indirect_entries=1)[INDIRECT_JUMP] > 300


def test_targets_in_the_kernels_half_of_memory():
    high = 0xFFFF_FFFF_8100_0000
    steps = [(high, CALL, True), (high + 64, RETURN, True), (high + 5, JUMP, True)] * 9
    assert wrong(steps) == {CALL: 1, RETURN: 1, JUMP: 1, "redirects": 2}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"btb_entries": 64}, "no effect: the branch predictor is perfect"),
        ({"branch_predictor": "tage-sc-l", "predictor_entries": 9}, "is tage-sc-l"),
        ({"branch_predictor": "bimodal", "history_bits": 9}, "is not gshare"),
        ({"branch_predictor": "bimodal", "btb_entries": 9}, "multiple of btb_ways"),
        ({"branch_predictor": "tage"}, "tage-sc-l"),
    ],
)
def test_bad_settings_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Machine(core=changes)


@pytest.mark.parametrize("name", CHAMPSIM_PREDICTORS)
def test_champsims_settings_can_be_saved(name):
    machine = Machine().set(CHAMPSIM_PREDICTORS[name])
    assert Machine(**machine.to_dict()).core.prediction() == machine.core.prediction()


@pytest.mark.parametrize("program", ["sqlite", "python"])
@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("bimodal", "default"),
        ("gshare", "gshare"),
        ("perceptron", "dpc4_nopref"),
        ("hashed_perceptron", "hashed_perceptron"),
    ],
)
def test_mpki_is_champsims(shared, program, name, variant):
    folder = shared / "reference/champsim"
    answers = json.loads((folder / "answers.json").read_text())
    trace = open_trace(folder / f"{program}.champsimtrace.xz")
    machine = Machine().set(CHAMPSIM_PREDICTORS[name])
    stats = predict_branches(trace, machine, warmup="1M", limit="2M").stats
    expected = answers["variants"][variant]["traces"][program]["branch_mpki"]
    assert stats["branch_mpki"] == pytest.approx(expected, rel=0.002)
