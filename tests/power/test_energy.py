import pytest
from pytest import approx

from simulator import InputError, Machine, Simulation, simulate
from simulator.power.meter import STATISTICS
from tests.engine.helpers import A, B, Records, cache
from tests.power.helpers import Script, arithmetic, bare
from traces import sample_trace


def exactly(value):
    return approx(value, rel=1e-9, abs=0)


def two_levels(half, changes=()):
    """`half` instructions at 2 GHz and 1 V, and as many at 1 GHz and 0.8 V."""
    settings = {
        "energy.cycle_pj": 1000,
        "dvs.core": "1GHz@0.8V 2GHz@1V",
        "dvs.policy": Script(choices=[{"core": "1GHz"}]),
        "dvs.interval": f"{half} instructions",
        "dvs.slew_per_mhz": "0ns",
        "dvs.transition_nj": 0,
    }
    return simulate(arithmetic(2 * half), bare(settings | dict(changes))).stats


@pytest.mark.parametrize("scale", [1, 2])
def test_cycles_seconds_and_watts_across_a_change_of_level(scale):
    stats = two_levels(1000 * scale)
    assert stats["cycles"] == 2000 * scale
    assert stats["seconds"] == exactly(1.5e-6 * scale)
    assert stats["joules"] == exactly(1.64e-6 * scale)
    assert stats["watts"] == approx(1.0933, abs=5e-5)
    assert stats["edp"] == exactly(1.5e-6 * 1.64e-6 * scale**2)


def test_a_slew_down_runs_slowly_at_the_old_voltage():
    stats = two_levels(1000, {"dvs.slew_per_mhz": "100ps", "dvs.transition_nj": 50})
    assert stats["seconds"] == exactly(1.5e-6)
    assert stats["joules.core"] == exactly(1100e-9 + 900 * 0.64e-9)
    assert stats["joules.transitions"] == exactly(50e-9 * (1 - 0.64))
    assert stats["dvs.transitions"] == 1


def test_a_slew_up_passes_through_each_level_while_execution_goes_on():
    stats = two_levels(
        1000,
        {
            "core.frequency": "500MHz",
            "dvs.core": "500MHz@0.5V 1GHz@0.8V 2GHz@1V",
            "dvs.policy": Script(choices=[{"core": "2GHz"}]),
            "dvs.slew_per_mhz": "200ps",
        },
    )
    # 100 ns at 500 MHz and 0.8 V, then 200 ns at 1 GHz and 1 V, then the other 750 cycles.
    assert stats["seconds"] == exactly((2000 + 100 + 200 + 375) * 1e-9)
    assert stats["joules"] == exactly((1000 * 0.25 + 50 * 0.64 + 200 + 750) * 1e-9)
    assert stats["dvs.transitions"] == 2


def test_each_cause_by_hand_across_a_change_of_level():
    stats = two_levels(1000, {"energy.instruction_pj": 10, "energy.core_leakage_mw": 100})
    assert stats["energy.dynamic_joules"] == exactly(10e-12 * (1000 + 640))
    assert stats["energy.clock_joules"] == exactly(1.64e-6)
    assert stats["energy.leakage_joules"] == exactly(0.1 * (0.5e-6 + 0.8 * 1e-6))


def test_idle_cores_only_leak_and_voltage_scales_both():
    changes = {"cores": 4, "energy.cycle_pj": 1000, "energy.core_leakage_mw": 100}
    changes |= {"energy.voltage": 0.5, "energy.leakage_scale": 3}
    stats = simulate(arithmetic(1000), bare(changes)).stats
    assert stats["energy.clock_joules"] == exactly(0.25e-6)
    assert stats["energy.leakage_joules"] == exactly(4 * 0.3 * 0.5 * 0.5e-6)


def test_a_cache_and_plain_memory_by_hand():
    changes = {"l1d": cache(1, 1), "energy.l1d": {"access_pj": 7, "leakage_mw": 2}}
    changes |= {"energy.idle_share": 0.5, "energy.memory": True, "energy.memory_read_nj": 3}
    changes |= {"energy.memory_write_nj": 5, "energy.memory_standby_mw": 11}
    stats = simulate(Records([("w", A), ("r", A), ("r", A), ("r", B)]), bare(changes)).stats
    accesses = 4 + 2 + 1  # look-ups, fills, and the dirty victim
    on_chip = 7e-12 * (accesses + stats["cycles"] / 2) + 2e-3 * stats["seconds"]
    assert stats["joules.l1d"] == exactly(on_chip)
    assert stats["joules.memory"] == exactly(2 * 3e-9 + 5e-9 + 11e-3 * stats["seconds"])


def test_routers_by_hand():
    changes = {"mesh": {"rows": 2, "columns": 3}, "energy.flit_pj": 9, "energy.idle_share": 0}
    stats = simulate(Records([("r", A)]), bare(changes | {"energy.router_leakage_mw": 4})).stats
    assert stats["mesh.router_flits"] > 0
    expected = 9e-12 * stats["mesh.router_flits"] + 6 * 4e-3 * stats["seconds"]
    assert stats["joules.mesh"] == exactly(expected)


@pytest.mark.parametrize(
    ("devices", "volts", "name", "kib", "picojoules", "milliwatts"),
    [
        ("fast", 1.0, "l1d", 32, 19, 42),
        ("low-power", 0.7, "l1d", 64, 16, 4.6),
        ("low-power", 0.7, "l2", 512, 129, 34),
        ("fast", 1.0, "l2", 384, (140 + 222) / 2, (298 + 562) / 2),
        ("fast", 1.0, "l2", 4096, 2 * 336, 4 * 1107),
    ],
)
def test_defaults_follow_cacti_by_size(devices, volts, name, kib, picojoules, milliwatts):
    changes = {name: cache(2 * kib, 8), "energy.devices": devices, "energy.voltage": volts}
    stats = simulate(Records([("r", A)]), bare(changes)).stats
    assert stats["energy.dynamic_joules"] == exactly(2 * picojoules * 1e-12)
    assert stats["energy.leakage_joules"] == exactly(milliwatts * 1e-3 * stats["seconds"])


@pytest.mark.parametrize("machine", ["flat4", "mesh32", "mcd", "modern"])
def test_both_breakdowns_sum_to_the_total(machine):
    stats = simulate(sample_trace(), machine, warmup=20_000, limit=20_000).stats
    parts = [value for name, value in stats.items() if name.startswith("joules.")]
    causes = [value for name, value in stats.items() if name.startswith("energy.")]
    assert sum(parts) == exactly(stats["joules"])
    assert sum(causes) + stats.get("dram.joules", 0) == exactly(stats["joules"])
    caches = {f"joules.{name}": "joules.C" for name in Machine.load(machine).caches}
    ours = {caches.get(n, n) for n in stats if n.startswith(("joules", "energy.", "dvs."))}
    assert ours <= {statistic.name for statistic in STATISTICS}


def test_a_functional_run_has_no_energy():
    stats = simulate(sample_trace(), "mcd", functional=True, limit=1000).stats
    assert not [name for name in stats if "joules" in name or name in ("edp", "watts")]


def test_only_the_timed_parts_count():
    changes = {"energy.instruction_pj": 1000, "energy.cycle_pj": 1000}
    changes |= {"dvs.core": "1GHz@0.8V 2GHz@1V", "dvs.slew_per_mhz": "0ns", "dvs.transition_nj": 0}
    changes |= {"dvs.policy": Script(choices=[{"core": "1GHz"}]), "dvs.interval": "1k instructions"}
    simulation = Simulation(arithmetic(2000), bare(changes), functional=True)
    simulation.run_for(500)
    simulation.functional = False
    stats = simulation.run().stats
    assert stats["seconds"] == exactly(0.25e-6 + 1e-6)
    assert stats["joules"] == exactly(2e-9 * (500 + 640))


def test_dram_is_not_charged_for_untimed_parts():
    def memory_joules(untimed):
        machine = bare({"dram.device": "ddr3-1600", "energy.memory": True})
        simulation = Simulation(Records([("c", untimed + 10**6)]), machine, functional=True)
        simulation.run_for(untimed)
        simulation.functional = False
        return simulation.run().stats["joules.memory"]

    assert memory_joules(10**7) == approx(memory_joules(1), rel=0.01)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"energy.l3.access_pj": 1}, "no l3"),
        ({"energy.flit_pj": 1}, "no mesh"),
        ({"energy.memory_read_nj": 1}, "energy.memory is false"),
        ({"energy.voltage": 0.5}, "from a table in dvs"),
        ({"dvs.mesh": "auto"}, "no mesh"),
        ({"l2": "none", "dvs.last_level": "auto"}, "no cache below"),
        ({"dvs.rules": "rules.json"}, "fixed reads none"),
        ({"dvs.interval": "1M cycles"}, "never changes level"),
        ({"dvs.policy": "independent", "dvs.interval": "1M"}, "500k cycles"),
        ({"dvs.policy": "independent", "dvs.interval": "0 cycles"}, "outside"),
        ({"core.frequency": "2GHz"}, "core.frequency = 2GHz is not one of its DVS levels"),
        ({"dvs.core": "1GHz"}, "not a level"),
        ({"dvs.core": "1GHz@1V 1000MHz@1.1V"}, "same frequency"),
        ({"dvs.core": "500MHz@1.1V 1GHz@1V"}, "lower voltage"),
        ({"dvs.core": "1GHz@0V"}, "outside"),
        ({"dvs.core": ""}, "from 1 to 64 levels"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        Machine.load("mcd").set(changes)


@pytest.mark.parametrize("table", ["1 GHz @ 1.0 V, 500 mhz @ .8v", ["0.5GHz@0.8", "1GHz@1V"]])
def test_a_table_as_people_type_it(table):
    machine = Machine.load("mcd").set({"dvs.core": table})
    assert machine.dvs.core == "500MHz@0.8V 1GHz@1V"
    assert Machine(**machine.to_dict()).to_dict() == machine.to_dict()
