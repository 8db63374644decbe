"""The one-pass pipeline against a plain cycle-by-cycle core, on random programs and machines."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import Machine, simulate
from simulator.plugins import Kind, Prefetcher
from tests.engine.core import naive
from tests.engine.helpers import Records, cache, packed, seeds

FORMS = ["registers", "address registers", "dependence", "dependence without fetches"]
REGISTERS = [1, 2, 3, 4, 5, 7, 8, 255]
CODE, CODE_LENGTH = 0x4000, 40


def random_instructions(rng, form, count, operations, lines):
    """Every fifth place in the code is a branch, with a target and a bias of its own."""
    targets, biases = rng.integers(CODE_LENGTH, size=CODE_LENGTH), rng.random(CODE_LENGTH) ** 3
    program, place, loads = [], 0, 0

    def some(most):
        return tuple(rng.choice(REGISTERS, rng.integers(most + 1), replace=False).tolist())

    def addresses(choices):
        return [32 * int(rng.integers(2 * lines)) for _ in range(rng.choice(choices))]

    for left in reversed(range(count)):
        each = naive.Instruction(CODE + 4 * place)
        if place % 5 == 4 and left and "without" not in form:
            each.taken = bool(rng.random() < abs(place % 2 - biases[place]))
        elif "registers" in form:
            each.operation, each.writes = int(rng.choice(operations)), some(2)
            needs = (lambda: some(1)) if "address" in form else (lambda: None)
            each.loads = tuple((address, needs()) for address in addresses([0, 0, 0, 1, 1, 2]))
            each.stores = tuple(addresses([0, 0, 0, 1]))
        elif rng.random() < 0.4:
            each.loads, each.writes = ((addresses([1])[0], None),), (loads,)
        else:
            each.stores = tuple(addresses([0, 0, 1]))
        if "registers" in form:
            each.reads = some(3)
        elif each.loads or each.stores or each.taken is not None:
            each.reads = (loads - int(rng.integers(1, 5)),) * int(rng.integers(2))
        program.append(each)
        loads += len(each.loads)
        place = int(targets[place]) if each.taken else (place + 1) % CODE_LENGTH
    return program


def as_source(program, form):
    """With the dependence column, the nth load writes a register named n."""
    records, loads, has_registers = [], 0, "registers" in form
    for each in program:
        distance = 0 if has_registers or not each.reads else loads - each.reads[0]
        kind = {None: "i", True: Kind.BRANCH_TAKEN, False: Kind.BRANCH_NOT_TAKEN}[each.taken]
        registers = packed(each.reads, each.writes) if has_registers else 0
        if "without" not in form:
            records.append((kind, each.pc, 4, distance, registers, each.operation))
        elif not (each.loads or each.stores):
            records.append(("c", 1))
        records += [("r", at, 8, distance, packed(needs or ())) for at, needs in each.loads]
        records += [("w", at, 8, distance) for at in each.stores]
        loads += len(each.loads)
    traits = {"registers": has_registers, "address_registers": "address" in form}
    fetches = "without" not in form
    return Records(records, dependences=True, fetches=fetches, branches=fetches, **traits)


def random_machine(rng, form, contended):
    def pick(*values):
        return values[rng.integers(len(values))]

    core = {
        "model": "out-of-order",
        "width": pick(1, 2, 4, 6),
        "reorder_buffer": pick(24, 40, 128),
        "load_queue": pick(2, 5, 48),
        "store_buffer": pick(1, 3, 32),
        "fetch_width": pick(None, 1, 3, 8),
        "fetch_queue": pick(1, 4, 32),
        "forward_latency": pick(None, 1, 7),
        "store_release": pick("written", "sent"),
    }
    core |= pick({}, {"branch_predictor": "bimodal", "misprediction_penalty": pick(0, 3, 12)})
    if "registers" in form:
        core |= {
            "reorder_buffer": pick(1, 4, 16, 40, 128),
            "retire_width": pick(None, 1, 2, 5),
            "scheduler": pick(None, 1, 4, 20),
            "physical_registers": pick(None, 8, 16, 40),
            "schedule_latency": pick(0, 0, 1, 4),
            "multiply_latency": pick(1, 3),
            "float_latency": pick(2, 5),
            "divide_latency": pick(6, 20),
        }
    if pick(False, True):  # or else one of the small queues would nearly always be what binds
        core |= {"width": 6, "reorder_buffer": 128, "load_queue": 48, "store_buffer": 32}
        core |= dict.fromkeys(["fetch_width", "retire_width", "scheduler", "physical_registers"])
    if "slots" in contended:
        core["load_ports"] = pick(1, 2)
        if "registers" in form:
            core |= {"issue_width": pick(1, 2, 4), "multipliers": 1, "float_units": pick(1, 2)}
    l1 = cache(*(pick((2, 2), (4, 2), (8, 1)) if "ways" in contended else (16, 4)))
    l2 = cache(*((4, 4) if "ways" in contended else (16, 4)), latency=pick(4, 11))
    l1 |= {"latency": pick(1, 3, 5), "mshrs": pick(1, 2, 4) if "mshrs" in contended else 128}
    l2 |= {"mshrs": pick(2, 8) if "mshrs" in contended else 128}
    latency = pick(9, 30, 70)
    return Machine(core=core, l1d=l1, l2=pick(None, l2), memory={"latency": latency}), latency


class Idle(Prefetcher):
    """It must see every access in time order, so no hit is made ahead of its time."""

    needs_hits_in_order = True

    def on_access(self, access):
        pass


def both(seed, form, contended=(), count=200):
    """The engine's statistics, and the plain core after its run."""
    rng = np.random.default_rng(seed)
    machine, latency = random_machine(rng, form, contended)
    operations = [0, 0, 0, 0, 1, 3] * 3 + [2, 4] * ("divider" in contended)
    program = random_instructions(rng, form, count, operations, rng.choice([3, 12, 40]))
    plain = naive.Core(machine, latency, program, "without" not in form).run()
    if "no early hits" in contended:
        machine = machine.set({"l1d.prefetcher": Idle})
    return simulate(as_source(program, form), machine).stats, plain


@settings(max_examples=120)
@given(seeds, st.sampled_from(FORMS))
def test_with_nothing_to_contend_for_every_cycle_agrees(seed, form):
    stats, plain = both(seed, form)
    assert stats["cycles"] == plain.cycle
    assert stats["forwarded_loads"] == plain.forwarded
    assert stats.get("branch_mispredictions", 0) == plain.mispredictions
    assert stats["l1d.misses"] == plain.l1.misses


# The bounds are the worst errors in cycles over 200 programs, 50 of each form. They are short and
# the caches are tiny, so that one miss more or less is several per cent.
@pytest.mark.parametrize(
    ("contended", "lowest", "highest", "mean"),
    [
        # Slots are booked as operands become known, which after a miss is not oldest first.
        (["slots"], -0.024, 0.024, 0.003),
        # Misses of one cycle go in the order of their places in the queues, and not of age.
        (["mshrs"], -0.051, 0.017, 0.003),
        # The divider is booked in that order too, and a younger divide cannot use a gap before one.
        (["divider"], -0.051, 0.234, 0.02),
        # A hit is made once its start is known, though an earlier miss may yet evict its line.
        (["ways"], -0.296, 0.076, 0.03),
        # Without that, what is left is the order within a cycle, which LRU remembers.
        (["ways", "no early hits"], -0.093, 0.066, 0.006),
    ],
    ids=["slots", "mshrs", "divider", "evictions", "evictions in time order"],
)
def test_contention_keeps_within_its_measured_error(contended, lowest, highest, mean):
    runs = [both(seed, form, contended) for seed in range(10) for form in FORMS]
    errors = np.array([stats["cycles"] / plain.cycle - 1 for stats, plain in runs])
    assert lowest <= errors.min() <= errors.max() <= highest
    assert np.abs(errors).mean() <= mean
