import gc
import weakref

import pytest

from simulator import Machine, Simulation
from traces import sample_trace
from workloads import Stream

WATCHED = {"warmup": 500, "interval": 700, "miss_causes": True, "top_pcs": 1}
GOVERNED = {"dvs.policy": "independent", "dvs.interval": "300 cycles"}


@pytest.fixture
def collector_off():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("collector_off")
@pytest.mark.parametrize("steps", [2000, 10**6], ids=["unfinished", "finished"])
@pytest.mark.parametrize(
    ("preset", "changes", "options"),
    [
        ("flat4", {"l2.replacement": "belady"}, {}),
        ("modern", {}, WATCHED | {"log_accesses": (0, 10)}),
        ("mesh32", {}, {}),
        ("mcd", GOVERNED | {"dvs.policy.core.decay": 0.5}, {}),  # it ends while it slews
    ],
)
def test_dropping_a_run_frees_its_chip_with_no_collection(preset, changes, options, steps):
    machine = Machine.load(preset).set(changes)
    for _ in range(2):  # compiling leaves cycles of its own
        simulation = Simulation(sample_trace(), machine, limit=5000, **options)
        simulation.run_for(steps)
        result = simulation.result()
        lines = weakref.ref(simulation.chip.cores[0].caches[-1].lines)
        del simulation
    assert lines() is None
    assert result.stats["instructions"] > 0


@pytest.mark.usefixtures("collector_off")
@pytest.mark.parametrize("steps", [2000, 10**7], ids=["unfinished", "finished"])
def test_dropping_a_live_run_frees_its_arrays_with_no_collection(steps):
    for _ in range(2):
        simulation = Simulation(Stream(elements=20_000))
        simulation.run_for(steps)
        array = weakref.ref(simulation.sources[0].execution.data[0])
        assert array().all()
        del simulation
    assert array() is None
