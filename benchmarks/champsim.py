"""Running ChampSim, release 2022-01, and reading its report."""

import re
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.harness import run_once

CACHES = {"l1i": "cpu0_L1I", "l1d": "cpu0_L1D", "l2": "cpu0_L2C", "l3": "LLC"}
READ_AHEAD = 2000  # it reads this far beyond the last instruction, and would wrap around


class Report(NamedTuple):
    instructions: int
    ipc: float
    misses: dict[str, int]  # of loads, stores and fetches: not of page walks or write-backs
    seconds: float


def run_champsim(program: str, trace: Path, warmup: int, limit: int, scratch: Path) -> Report:
    counts = ["--warmup_instructions", warmup, "--simulation_instructions", limit]
    done = run_once([program, *counts, trace], scratch)
    report = done.output.partition("Region of Interest Statistics")[2]
    if not (totals := re.search(r"cumulative IPC: (\S+) instructions: (\d+)", report)):
        raise RuntimeError(f"{program} gave no report:\n{done.output[-1000:]}")
    misses = {
        ours: sum(map(int, re.findall(rf"{theirs} (?:LOAD|RFO) .*MISS: +(\d+)", report)))
        for ours, theirs in CACHES.items()
    }
    return Report(int(totals[2]), float(totals[1]), misses, done.seconds)
