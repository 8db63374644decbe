"""DRAM alone beside DRAMsim3, both reading the same text trace."""

import functools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.speed.harness import ARCHSIM, Bench, Row, run_once
from simulator.machine.datasheet import Device
from simulator.machine.dram import DramSettings
from simulator.machine.machine import Machine
from simulator.standalone.dram import simulate_dram
from traces import open_trace

DEVICE = "ddr4-3200"
REQUESTS = 200_000
LOADS = (0.1, 0.5, 0.9)
PATTERNS = ("stream", "random", "mix")  # a mix is random, and a third of it writes
LEAST_RATIO = 4
MEAN_RATIO = 10


def write_trace(path: Path, pattern: str, per_cycle: float | None, requests: int) -> Path:
    """Requests with geometric gaps, or all at once."""
    random = np.random.default_rng(1)
    lines = np.arange(requests) if pattern == "stream" else random.integers(2**27, size=requests)
    writes = random.random(requests) < (1 / 3 if pattern == "mix" else 0)
    gaps = random.geometric(per_cycle, requests) if per_cycle else np.zeros(requests, int)
    rows = zip((64 * lines).tolist(), writes.tolist(), gaps.cumsum().tolist(), strict=True)
    path.write_text("".join(f"0x{a:X} {'WRITE' if w else 'READ'} {t}\n" for a, w, t in rows))
    return path


def peer_settings(device: Device) -> str:
    """The device and our default controller, as DRAMsim3's configuration file."""
    sections: dict[str, dict[str, object]] = {
        "dram_structure": {
            "protocol": "DDR4",
            "bankgroups": device.bank_groups,
            "banks_per_group": device.banks_per_group,
            "rows": device.rows,
            "columns": device.row_size * 8 // device.bus_bits,
            "device_width": device.bus_bits // device.chips,
            "BL": device.BL,
        },
        "timing": {name: value for name, value in device._asdict().items() if name[0] in "tC"}
        | {"tCK": device.tCK / 1e6, "AL": 0},
        "system": {
            "channel_size": device.banks * device.rows * device.row_size >> 20,
            "channels": 1,
            "bus_width": device.bus_bits,
            "address_mapping": "rochrababgco",
            "cmd_queue_size": 8,
            "trans_queue_size": 32,
        },
        "other": {"epoch_period": 10**9, "output_level": 1},
    }
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in values.items())
        for name, values in sections.items()
    )


def _simulate(path: Path) -> dict[str, float]:
    return dict(simulate_dram(open_trace(path), Machine().set({"dram.device": DEVICE})).stats)


def _row(bench: Bench, work: str, trace: Path) -> Row:
    stats = _simulate(trace)
    ours = REQUESTS / bench.seconds(functools.partial(_simulate, trace))
    command = [ARCHSIM, "dram", trace, f"--set=dram.device={DEVICE}", "--json"]
    peak = run_once(command, bench.scratch)
    assert json.loads(peak.output)["stats"] == stats
    row = Row(work, "requests", ours, "DRAMsim3", None, LEAST_RATIO, peak_bytes=peak.peak_bytes)
    if not (peer := shutil.which("dramsim3main")):
        return row
    settings, report = bench.scratch / "dramsim3.ini", bench.scratch / "dramsim3.json"
    settings.write_text(peer_settings(DramSettings(device=DEVICE).part))
    report.unlink(missing_ok=True)
    run = bench.process([peer, settings, "-t", trace, "-c", int(stats["cycles"])])
    theirs = json.loads(report.read_text())["0"]
    pairs = {"dram.reads": "num_reads_done", "dram.activates": "num_act_cmds"}
    agrees = all(abs(stats[name] / theirs[key] - 1) < 0.03 for name, key in pairs.items())
    return row._replace(peer=REQUESTS / run.seconds, agrees=agrees)


def rows(bench: Bench) -> Iterator[Row]:
    measured = []
    trace = bench.scratch / "requests.dramsim3"
    for pattern in PATTERNS:
        flood = REQUESTS / _simulate(write_trace(trace, pattern, None, REQUESTS))["cycles"]
        for load in LOADS:
            write_trace(trace, pattern, load * flood, REQUESTS)
            measured.append(_row(bench, f"DRAM alone, {pattern}, {load:.0%} load", trace))
            yield measured[-1]
    peers = [row.peer for row in measured if row.peer]
    yield Row(
        "DRAM alone, geometric mean",
        "requests",
        float(np.exp(np.log([row.ours for row in measured if row.ours]).mean())),
        "DRAMsim3",
        float(np.exp(np.log(peers).mean())) if peers else None,
        MEAN_RATIO,
    )
