import json

import numpy as np
import pytest

from simulator import InputError
from simulator.machine.machine import Machine
from simulator.plugins import Block, Kind, Source, Traits
from simulator.standalone.dram import simulate_dram
from tests.engine.dram.driver import Memory, busy_traffic
from traces import open_trace, sample_trace

DDR3 = ["--set", "dram.device=ddr3-1600"]


class Requests(Source):
    name = "requests"

    def __init__(self, requests, block=10**6, ticks_per_second=0):
        self.traits = Traits(times=True, filtered=True, ticks_per_second=ticks_per_second)
        kinds = [kind for _, write, _ in requests for kind in (Kind.TIME, int(write))]
        values = [value for time, _, address in requests for value in (time, address)]
        sizes = np.ones(len(kinds), np.uint16)
        self.records = Block(np.array(kinds, np.uint8), np.array(values, np.uint64), sizes)
        self.block = block

    def blocks(self, thread=0, start=0):
        return (self.records[i : i + self.block] for i in range(0, len(self.records), self.block))


def ddr3(**changes):
    return Machine(dram={"device": "ddr3-1600", **changes})


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "requests.txt"
    path.write_text("0x0 READ 0\n0x40 READ 100\n0x20000 READ 200\n0x80 WRITE 210\n")
    return path


def test_the_command_matches_hand_arithmetic_and_python(archsim, trace, tmp_path):
    out = tmp_path / "result.json"
    stats = archsim("dram", trace, *DDR3, "--json", "--out", out).json()["stats"]
    assert stats["dram.read_latency_cycles"] == (27 + 16 + 38) / 3
    # The second row opens in cycle 212. The write waits for tRAS, tRP, tRCD, CWL and its burst.
    end = 212 + 28 + 11 + 11 + 8 + 4
    assert (stats["cycles"], stats["dram.reads"], stats["dram.writes"]) == (end, 3, 1)
    assert stats["dram.bytes_per_second"] == pytest.approx(4 * 64 / (end * 1.25e-9))
    assert stats == simulate_dram(open_trace(trace), ddr3()).stats
    assert stats == json.loads(out.read_text())["stats"]
    assert "read_latency" in archsim("dram", trace).out


@pytest.mark.parametrize(
    ("region", "reads", "latency", "cycles"),
    [
        (["--warmup", 50], 2, (16 + 38) / 2, 274 - 50),
        (["--fast-forward", 50], 2, (27 + 38) / 2, 274 - 50),
        (["--warmup", 50, "--limit", 100], 1, 16, 100),
        (["--limit", "1k"], 3, 27, 274),
    ],
)
def test_regions_are_in_dram_cycles(archsim, trace, region, reads, latency, cycles):
    stats = archsim("dram", trace, *DDR3, *region, "--json").json()["stats"]
    found = stats["dram.reads"], stats["dram.read_latency_cycles"], stats["cycles"]
    assert found == (reads, latency, cycles)


def test_a_datasheet_value_can_be_set(archsim, trace):
    stats = archsim("dram", trace, *DDR3, "--set", "dram.CL=13", "--json").json()["stats"]
    assert stats["dram.read_latency_cycles"] == 29


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--set", "dram.device=ddr5"], "unknown device"),
        (["--set", "dram.controller_latency=5ns"], "no effect"),
        (["--set", "dram.scheduler=FCFS", "--set", "dram.row_hit_cap=2"], "no effect"),
        (["--set", "dram.refresh=false", "--set", "dram.tRFC=20"], "no effect"),
        (["--set", "cores=2"], "no effect"),
        (["--warmup", "1M"], "ends before"),
    ],
)
def test_bad_arguments_are_explained(archsim, trace, arguments, cause):
    finished = archsim("dram", trace, *arguments)
    assert finished.status == 2 and cause in finished.err


def test_the_input_is_never_replaced(archsim, trace):
    assert archsim("dram", trace, "--out", trace).status == 2
    assert trace.read_text().startswith("0x0 READ")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (sample_trace(), "archsim run"),
        (Requests([(2**62, False, 0)]), "9,000 seconds"),
        (Requests([(2**63, False, 0)]), "9,000 seconds"),
        ("requests.txt", "open_trace"),
    ],
)
def test_unsuitable_sources_are_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        simulate_dram(source, ddr3())


def test_an_empty_trace_has_no_means():
    stats = simulate_dram(Requests([]), ddr3()).stats
    assert stats["dram.reads"] == stats["dram.joules"] == 0
    assert not {"dram.read_latency_cycles", "dram.bytes_per_second"} & stats.keys()


def test_times_in_other_units_become_cycles():
    picoseconds = Requests([(125_000, False, 0)], ticks_per_second=10**12)
    assert simulate_dram(picoseconds, ddr3()).stats["cycles"] == 100 + 27


@pytest.mark.parametrize("channels", [1, 3])
def test_streaming_equals_submitting_everything_at_once(channels):
    requests, machine = busy_traffic(600), ddr3(channels=channels)
    latencies = Memory(requests, device="ddr3-1600", channels=channels).run().latencies
    stats = simulate_dram(Requests(requests), machine).stats
    assert stats["dram.read_latency_cycles"] == sum(latencies) / len(latencies)
    assert simulate_dram(Requests(requests, block=7), machine).stats == stats
    first = simulate_dram(Requests(requests), machine, limit=900).stats
    rest = simulate_dram(Requests(requests), machine, warmup=900).stats
    for name in ("cycles", "dram.reads", "dram.writes", "dram.activates", "dram.joules"):
        assert first[name] + rest[name] == pytest.approx(stats[name])
