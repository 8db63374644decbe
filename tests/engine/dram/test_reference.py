"""Agreement with DRAMsim3's recorded answers."""

import itertools
import json
import lzma

import pytest

from benchmarks.validation.dram import DEVICES, errors, section
from simulator.machine.dram import DramSettings
from tests.engine.dram.checker import violations
from tests.engine.dram.driver import READ, Memory

PATTERNS = ["stream", "random", "conflict", "mix"]
LATENCY_ERROR = {"load10": 0.02, "load50": 0.02, "load90": 0.05, "flood": None}


@pytest.mark.parametrize(
    ("device", "pattern", "load"), list(itertools.product(DEVICES, PATTERNS, LATENCY_ERROR))
)
def test_every_case(shared, device, pattern, load):
    found = errors(shared / f"reference/dram/{device}_{pattern}_{load}.json")
    if load != "flood":
        assert abs(found["read latency"]) <= LATENCY_ERROR[load]
    assert max(abs(found[name]) for name in ("bandwidth", "activates", "energy")) <= 0.03


@pytest.mark.parametrize("device", DEVICES)
def test_the_datasheet_and_isolated_reads_are_exact(shared, device):
    reference = json.loads((shared / f"reference/dram/{device}_mix_flood.json").read_text())
    theirs, ours = reference["device"], DramSettings(device=DEVICES[device]).part._asdict()
    assert (theirs["timing_cycles"] | theirs["current_mA_per_chip"]).items() <= ours.items()
    row = 1 << theirs["address_bits_lowest_and_width"]["row"][0]
    memory = Memory([(0, READ, 0), (500, READ, 64), (1000, READ, row)], device=DEVICES[device])
    found = zip(("bank_closed", "row_hit", "row_conflict"), memory.run().latencies, strict=True)
    assert dict(found) == theirs["isolated_read_latency_cycles"]


@pytest.mark.parametrize(
    ("device", "case"), list(itertools.product(DEVICES, ["mix_flood", "stream_load90"]))
)
def test_reference_traffic_breaks_no_timing(shared, device, case):
    with lzma.open(shared / f"reference/dram/{device}_{case}.trace.xz", "rt") as lines:
        requests = [(int(t), op == "WRITE", int(a, 16)) for a, op, t in map(str.split, lines)]
    memory = Memory(requests, device=DEVICES[device]).finish()
    assert violations(memory.commands(), memory.settings.part) == set()


def test_the_validation_page_has_a_row_for_each_case(shared):
    assert section(shared).count("\n| ddr") == len(list(shared.glob("reference/dram/*.json")))
