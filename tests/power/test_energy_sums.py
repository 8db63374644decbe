"""Energy is conserved on random machines, with and without changes of level."""

from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from simulator import simulate
from tests.engine.helpers import Records, random_program, seeds, timed_machines
from tests.machine.helpers import Restless

GOVERNED = {"dvs.policy": Restless, "dvs.interval": "300 cycles", "dvs.slew_per_mhz": "10ps"}


def total(stats, prefix):
    parts = [value for name, value in stats.items() if name.startswith(prefix)]
    assert min(parts) >= 0
    return sum(parts)


def exactly(joules):
    return approx(joules, rel=1e-9, abs=0)


@settings(max_examples=60)
@given(timed_machines(cores=3), seeds, st.integers(1, 3), st.booleans(), st.sampled_from([0, 33]))
def test_energy_sums_by_part_and_by_cause(machine, seed, threads, governed, warmup):
    program = Records(*[random_program(seed + n, 200, fetches=True) for n in range(threads)])
    stats = simulate(program, machine.set(GOVERNED if governed else {}), warmup=warmup).stats
    assert stats["joules"] > 0
    assert total(stats, "joules.") == exactly(stats["joules"])
    without_a_cause = stats["joules.memory"] + stats.get("joules.transitions", 0)
    assert total(stats, "energy.") + without_a_cause == exactly(stats["joules"])
    assert stats["watts"] * stats["seconds"] == exactly(stats["joules"])
    if machine.dram:
        assert total(stats, "dram.joules.") == exactly(stats["joules.memory"])
