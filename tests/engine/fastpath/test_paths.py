"""Following a path through code, against the general path on the same records."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Machine, Simulation, profile
from simulator.engine.log import Event
from simulator.plugins import BRANCH_SHIFT, Block, BranchKind, Kind
from tests.engine.fastpath.test_fast_paths import Witness
from tests.engine.helpers import Reblocked, cache, seeds, timed_machines
from traces import open_trace, write_trace
from traces.code import Code, CodeSource, Part, Stretch

MODERN = Machine.load("modern")


class Random(CodeSource):
    """Translations of every length, with a code block for each way out, and a walk among them."""

    name = "random"

    def __init__(self, seed):
        self.seed = seed

    def path(self, start=0):
        assert start == 0
        rng, code = np.random.default_rng(self.seed), Code()

        def parts():
            for left in reversed(range(5)):  # the code grows between stretches
                for _ in range(4):
                    _add_translation(rng, code)
                numbers = rng.integers(len(code.blocks), size=30).repeat(3).astype(np.uint32)
                count = code.accesses(numbers)
                addresses = 0x9000 + 72 * rng.geometric(0.1, count) + rng.integers(8, size=count)
                addresses *= rng.random(count) > 0.01  # masked
                yield Part(0, Stretch(numbers, addresses.astype(np.uint64)), is_last=not left)

        return code, parts()


def _add_translation(rng, code):
    rows, exits, pc = [], [], 0x1000 + int(rng.integers(3000))
    for _ in range(rng.choice([1, 3, 8, 20, 50])):
        size, branch = int(rng.integers(1, 9)), int(rng.choice(7, p=[0.76, 0.14, *[0.02] * 5]))
        conditional = branch == BranchKind.CONDITIONAL
        kind = Kind.BRANCH_NOT_TAKEN if conditional else Kind.FETCH
        rows.append((kind, pc, size, 0, branch << BRANCH_SHIFT))
        exits += [(len(rows), 1)] * conditional
        for _ in range(0 if conditional else rng.choice([0, 0, 1, 2])):
            rows.append((rng.integers(2), 0, rng.choice([1, 8, 32]), 0, 0))
        pc += size + 200 * (branch > BranchKind.CONDITIONAL)
    types = np.uint8, np.uint64, np.uint16, np.uint64, np.uint8
    kind, address, size, registers, instruction = map(np.array, zip(*rows, strict=True), types)
    first = len(code.records)
    code.add_records(Block(kind, address, size, registers=registers, instruction=instruction))
    code.add_blocks(np.array([(first, *each) for each in [*exits, (len(rows), 0)]]))


def check(source, machine, **options):
    """Returns how many code blocks were followed by their plans."""
    options |= {"functional": True, "profile": True}
    fast, slow = Simulation(source, machine, **options), Simulation(source, machine, **options)
    slow.watch(lambda _: None, Event.HIT)  # so that every request goes by the whole model
    assert fast.run().stats == slow.run().stats
    assert fast.result().details["lines"] == slow.result().details["lines"]
    assert not slow.chip.cores[0].path.plans.column("runs").any()
    return fast.chip.cores[0].path.plans.column("runs").sum()


@settings(max_examples=60)
@given(timed_machines(1), seeds, st.sampled_from([0, 777]), st.sampled_from([None, 2000]))
def test_on_any_machine(machine, seed, warmup, limit):
    check(Random(seed), machine, warmup=warmup, limit=limit)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"tlb": None, "core.branch_predictor": "perfect"},
        {"tlb.page": 256, "tlb.l1_entries": 12, "tlb.l2_entries": 48},
        {"tlb.page": 512, "tlb.walk": "fixed", "l1i": None},
        {"l1i": cache(8, 4), "l1d": cache(4, 4, replacement=Witness), "l2.replacement": Witness},
        {"l1i": cache(1, 16, replacement="plru"), "tlb": None},
        {"l2.prefetcher": "ip-stride", "core.branch_predictor": "tage-sc-l"},
    ],
    ids=range(7),
)
@pytest.mark.parametrize("ignore_sizes", [False, True])
def test_plans_are_followed_and_change_nothing(changes, ignore_sizes):
    followed = [check(Random(n), MODERN.set(changes), ignore_sizes=ignore_sizes) for n in range(3)]
    assert sum(followed) > 100


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("paths") / "random.h5"
    write_trace(Random(1), path)
    return open_trace(path)


@pytest.mark.parametrize("fast_forward", [0, 1234])
def test_a_stored_path(stored, fast_forward):
    assert check(stored, MODERN, fast_forward=fast_forward) > 100


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from("rrcst"), st.integers(1, 400)), max_size=12))
def test_pauses_skips_and_switches(stored, actions):
    results = []
    for source in stored, Reblocked(stored, 1000):  # which has only records
        simulation = Simulation(source, MODERN, functional=True, profile=True)
        for action, count in actions:
            if action == "r":
                simulation.run_for(count)
            elif action == "c":
                simulation.run_until(simulation.after_cycles(count))
            elif action == "s":
                simulation.skip(count)
            else:
                simulation.functional = not simulation.functional
        result = simulation.run()
        results.append((result.stats, result.details["lines"]))
    assert results[0] == results[1]


def test_a_fork_and_its_parent_both_go_on(stored):
    whole = profile(stored, MODERN, functional=True, warmup=1500).result
    warmed = Simulation(stored, MODERN, functional=True, profile=True, warmup=1500)
    forked = warmed.fork()
    for result in warmed.run(), forked.run():
        assert (result.stats, result.details["lines"]) == (whole.stats, whole.details["lines"])
