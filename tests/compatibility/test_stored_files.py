"""Files that earlier releases wrote stay readable. Add one for a new version; never rewrite one.

The result, sweep and slices are of a loop over eight lines, on a four-line cache of 3 cycles over
memory of 100. The rules are for mcd. tests/traces/formats/test_hdf5.py reads the trace.
"""

import tomllib
from pathlib import Path

import numpy as np

from policies import dvs
from simulator import Machine, Result, Runs, simulate
from traces import from_arrays, open_trace, sample_trace
from workloads.feature_search import sample

STORED = Path(__file__).with_name("stored")
TINY = Machine(l1d={"size": 256, "ways": 4}, memory={"latency": 100})


def test_a_version_1_result_and_the_machine_in_it():
    result = Result.load(STORED / "result-1.json")
    assert (result.stats["l1d.misses"], result.stats["cycles"]) == (40, 40 * 103)
    loop = from_arrays(np.tile(np.arange(8), 5) * 64)
    assert simulate(loop, Machine(**result.machine)).stats["cycles"] == 40 * 103


def test_a_saved_machine_with_idle_keys_loads_with_a_warning(caplog):
    path = STORED / "machine-1.toml"
    for machine in Machine.load(path), Machine(**tomllib.loads(path.read_text())):
        assert (machine.l3.inclusion, machine.coherence.directory_latency) == ("exclusive", 5)
        assert machine.set({"cores": 2}).dram.turnaround == 2
    warned = [message.split()[0] for message in caplog.messages]
    assert warned == ["l1i.write_allocate", "l3.write_allocate", "dram.tRTRS"] * 2


def test_a_version_1_sweep():
    runs = Runs.load(STORED / "sweep-1.h5")
    assert runs.table()[["l1d.size", "l1d.misses"]].to_numpy().tolist() == [[256, 40], [512, 8]]
    assert runs.outcomes[1].result.stats["cycles"] == 8 * 103 + 32 * 3


def test_version_1_results_make_a_report(archsim, tmp_path):
    page = tmp_path / "report.html"
    finished = archsim("report", STORED / "sweep-1.h5", STORED / "result-1.json", "--out", page)
    assert finished.status == 0, finished.err
    assert "l1d.size" in page.read_text()


def test_version_1_slices_stand_for_their_whole_run():
    stats = sample(open_trace(STORED / "slices-1.h5"), TINY).stats
    assert stats["sample.slices"] == 8
    assert (stats["l1d.misses"], stats["cycles"]) == (40_000, 40_000 * 103)


def test_version_1_rules_govern_a_run():
    rules = STORED / "rules-1.json"
    assert str(dvs.Model.load(rules)).splitlines()[-1] == "OTHERWISE l2 = 500 MHz"
    machine = Machine.load("mcd").set({"dvs.policy": "learned", "dvs.rules": str(rules)})
    stats = simulate(sample_trace(), machine, limit="100k").stats
    assert stats["dvs.transitions"] >= 2  # the L2's two steps down from 1 GHz
