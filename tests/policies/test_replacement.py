import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import InputError, Machine, simulate
from simulator.plugins import Kind, registered
from tests.engine.helpers import Records
from tests.policies import naive
from tests.policies.helpers import cache, counts, misses, trace
from traces import open_trace

A, B, C, D, E = range(5)
POLICIES = list(registered("replacement"))


@pytest.mark.parametrize("program", ["gzip", "sqlite"])
def test_every_libcachesim_count(shared, program):
    folder = shared / "reference/caches"
    reference = json.loads((folder / f"{program}.json").read_text())
    source = open_trace(folder / reference["trace"]["lackey_file"])
    assert reference["libcachesim_cases"]
    for case in reference["libcachesim_cases"]:
        config = case["config"]
        name = {"all": "l1", "data": "l1d"}[config["stream"]]
        for policy, expected in case["misses"].items():
            sets = config["sets"]
            machine = Machine(**{name: cache(sets, config["capacity_lines"] // sets, policy)})
            stats = simulate(source, machine, functional=True).stats
            assert stats[f"{name}.misses"] == expected, (case["name"], policy)
            assert stats[f"{name}.hits"] == case["requests"] - expected


@st.composite
def workloads(draw):
    """Ways on both sides of each change of representation, and a footprint that overflows them."""
    sets, ways = (
        draw(st.sampled_from([1, 3])),
        draw(st.sampled_from([1, 2, 5, 8, 9, 16, 17, 33, 70])),
    )
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    lines = (random.random(8 * sets * ways + 20) ** 2 * (2 * sets * ways + 1)).astype(int)
    return lines.repeat(random.integers(1, 3, len(lines))).tolist(), sets, ways


@pytest.mark.parametrize("policy", ["lru", "fifo", "lfu", "srrip", "belady"])
@settings(max_examples=25)
@given(workloads())
def test_agrees_with_its_definition(policy, workload):
    assert misses(*workload, policy) == naive.misses(*workload, getattr(naive, policy))


@settings(max_examples=15)
@given(workloads())
def test_no_policy_beats_belady(workload):
    lines, sets, ways = workload
    source = trace(lines, pc=np.array(lines) % 3)
    by_policy = {policy: misses(source, sets, ways, policy) for policy in POLICIES}
    assert by_policy.pop("mockingjay") >= misses(
        source, sets, ways, {"name": "belady", "bypass": True}
    )
    assert by_policy["belady"] == min(by_policy.values())


def test_a_fill_is_not_also_a_hit():
    stats = counts([A, A, B, C, A], 1, 2, "srrip")
    assert (stats["hits"], stats["misses"]) == (2, 3)


def test_plru_by_hand():
    # After A B C D A the tree points at C, where LRU would take B.
    assert misses([A, B, C, D, A, E, B], 1, 4, "plru") == 5
    assert misses([A, B, C, D, A, E, C], 1, 4, "plru") == 6
    assert misses([*range(12)] * 2, 1, 12, "plru") == 12
    assert misses([A, B, A], 1, 1, "plru") == 3


def test_random_is_even_and_follows_the_seed():
    # A loop of three lines in two ways: half of the misses evict the line needed next, and the
    # other half are followed by one hit, so two accesses in three miss.
    by_seed = [misses([A, B, C] * 10_000, 1, 2, "random", seed=seed) for seed in (1, 1, 2)]
    assert by_seed[0] == by_seed[1] != by_seed[2]
    assert by_seed[0] == pytest.approx(20_000, rel=0.02)


def scans(length):
    """Two hot lines, used twice over, between scans."""
    return [line for n in range(1, 101) for line in [A, B, A, B, *range(100 * n, 100 * n + length)]]


def test_srrip_resists_longer_scans_with_more_bits():
    # Every two scanned lines age the set once, and a hot line survives 2^bits - 2 ageings.
    assert counts(scans(4), 1, 4, "lru")["hits"] == 200
    assert counts(scans(4), 1, 4, "srrip")["hits"] == 398
    assert counts(scans(12), 1, 4, "srrip")["hits"] == 200
    assert counts(scans(12), 1, 4, {"name": "srrip", "bits": 3})["hits"] == 398
    assert counts(scans(12), 1, 4, "lfu")["hits"] == 398


THRASH = [*range(512)] * 100


def test_champsims_srrip_replaces_its_latest_fill_until_that_is_reused():
    """Of five lines in four ways, three stay and two take turns in the first way."""
    assert counts([64 * line for line in range(5)] * 10, 1, 4, "champsim-srrip")["hits"] == 3 * 9


def test_thrashing_defeats_lru_and_srrip_but_not_the_bimodal_policies():
    def hit_rate(policy):
        return 1 - counts(THRASH, 64, 4, policy)["miss_rate"]

    assert hit_rate("lru") == hit_rate("srrip") == hit_rate({"name": "brrip", "throttle": 1}) == 0
    assert hit_rate("brrip") == pytest.approx(3 / 8, abs=0.03)  # three ways keep their lines
    assert hit_rate("drrip") == hit_rate({"name": "drrip", "leaders": 4}) > 0.3
    assert hit_rate({"name": "drrip", "leaders": 32}) == pytest.approx(3 / 16, abs=0.02)


def test_drrip_changes_sides_with_the_workload():
    moving = [1000 + 192 * n + line for n in range(100) for _ in range(2) for line in range(192)]
    srrip, brrip, drrip = (misses(moving, 64, 4, p) for p in ("srrip", "brrip", "drrip"))
    assert srrip <= drrip < srrip + (brrip - srrip) / 4

    def after_thrashing(bits):
        policy = {"name": "drrip", "selector_bits": bits}
        return counts(THRASH + moving, 64, 4, policy, warmup=len(THRASH))["policy.bimodal_fills"]

    assert after_thrashing(4) < after_thrashing(16) / 2  # a wide selector has a long memory
    with pytest.raises(InputError, match="33 leaders a side do not fit 64 sets"):
        misses([A], 64, 4, {"name": "drrip", "leaders": 33})


def reuse_by_pc(loops, stride=1):
    """One PC loops over half of a 16 x 4 cache; in between, another scans three times the cache."""
    hot = np.tile(np.arange(32), (100, loops))
    lines = np.hstack([hot, 1024 + np.arange(100 * 192).reshape(100, 192)]).ravel()
    return trace(1 + stride * lines, pc=np.where(lines < 32, 0x400, 0x500))


# SHiP learns only from hits that it gets, and Hawkeye also from those that it could have had.
@pytest.mark.parametrize(
    ("policy", "loops"), [("ship", 2), ("hawkeye", 2), ("hawkeye", 1), ("mockingjay", 1)]
)
def test_reuse_that_goes_with_a_pc_is_learned(policy, loops):
    def hits_across_scans(policy):
        return counts(reuse_by_pc(loops), 16, 4, policy)["hits"] - 3200 * (loops - 1)

    assert hits_across_scans("lru") == hits_across_scans("srrip") == 0
    assert hits_across_scans("belady") == 32 * 99
    assert hits_across_scans(policy) > 32 * 90


def test_hawkeye_learns_only_from_its_history_and_its_sampled_sets():
    forgetful = {"name": "hawkeye", "history": 3}  # 12 look-ups, and the reuse is 14 apart
    assert counts(reuse_by_pc(1), 16, 4, forgetful)["hits"] < 32 * 90
    odd_sets = reuse_by_pc(1, stride=2)
    assert counts(odd_sets, 16, 4, "hawkeye")["policy.averse_fills"] > 0
    only_set_0 = {"name": "hawkeye", "sampled_sets": 1}
    assert counts(odd_sets, 16, 4, only_set_0)["policy.averse_fills"] == 0


@pytest.mark.parametrize("policy", ["hawkeye", "mockingjay"])
def test_a_hot_set_survives_beside_a_prefetched_stream(policy):
    """Each line of the stream is prefetched and used once, which is no reason to keep it."""
    hot = np.tile(np.arange(0, 256, 2), (200, 1))
    lines = np.hstack([hot, 1024 + np.arange(200 * 1024).reshape(200, 1024)]).ravel()
    source = trace(lines, pc=np.where(lines < 256, 0x400, 0x500))

    def demand_misses(name):
        machine = Machine(l1=cache(32, 16, name, prefetcher="next-line"))
        return simulate(source, machine, functional=True, warmup=len(lines) // 2).stats["l1.misses"]

    assert demand_misses("lru") >= 128 * 100
    assert demand_misses(policy) < 128 * 5


@settings(max_examples=15)
@given(workloads())
def test_mockingjay_agrees_with_a_plain_model(workload):
    lines, _, ways = workload
    lines = lines * 4
    source = trace(lines, pc=np.array(lines) % 3)
    policy = {"name": "mockingjay", "signature_bits": 16}
    assert misses(source, 1, ways, policy) == naive.mockingjay(lines, lambda n: n % 3, ways)


def test_drrip_takes_a_write_back_for_no_reuse():
    def keeps_a(*kinds):
        records = [(A, Kind.LOAD), (A, Kind.LOAD), (B, Kind.LOAD), *((A, kind) for kind in kinds)]
        records += [(C, Kind.LOAD), (A, Kind.LOAD)]
        return misses(Records([(kind, 64 * line) for line, kind in records]), 1, 2, "drrip") == 3

    assert keeps_a() and keeps_a(Kind.WRITEBACK, Kind.LOAD)
    assert not keeps_a(Kind.WRITEBACK)


@pytest.mark.parametrize(
    ("policy", "bits"),
    [
        ("lru", 1024 * 16 * 4),
        ("fifo", 1024 * 4),
        ("plru", 1024 * 15),
        ("random", 0),
        ("srrip", 1024 * 16 * 2),
        ("drrip", 1024 * 16 * 2 + 10),
        ("ship", 1024 * 16 * (2 + 14 + 2) + 3 * 2**14),
        ({"name": "ship", "signature_bits": 8}, 1024 * 16 * (2 + 8 + 2) + 3 * 2**8),
        (
            {"name": "hawkeye", "signature_bits": 8},
            1024 * 16 * 3
            + 2 * 5 * 2**8
            + 64 * (16 * 9 + 128 * 4 + 10)
            + 2800 * (1 + 8 + 3 + 10 + 9),
        ),
        ("mockingjay", 1024 * (16 * 5 + 3) + 7 * 2**11 + 32 * (8 + 80 * (1 + 10 + 3 + 8 + 11))),
    ],
)
def test_storage(policy, bits):
    assert counts([A], 1024, 16, policy)["policy.storage_bits"] == bits


@pytest.mark.parametrize("policy", POLICIES)
def test_starts_on_tiny_caches_at_every_level(policy):
    machine = Machine(l1d=cache(1, 1, policy), l2=cache(1, 1, policy), l3=cache(3, 1, policy))
    stats = simulate(trace([A, B, C] * 2), machine).stats
    assert [stats[f"{level}.misses"] for level in ("l1d", "l2", "l3")] == [6, 6, 3]


def test_a_result_says_when_a_policy_had_no_pcs():
    machine = Machine(l1=cache(1, 2, "ship"))
    assert any("no PCs" in note for note in simulate(trace([A]), machine).notes)
    assert not any("no PCs" in note for note in simulate(trace([A], pc=4), machine).notes)
