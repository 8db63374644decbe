"""Profiling a running program, against callgrind with its caches and branch predictor."""

import shutil
import subprocess
from collections.abc import Iterator

from benchmarks.speed.harness import ARCHSIM, Bench, Row, run_once
from benchmarks.validation.programs import commands
from simulator import profile
from traces import Command

SCALE = 4
CALLGRIND = ["valgrind", "--tool=callgrind", "--cache-sim=yes", "--branch-sim=yes"]
GOALS = {"functional": 1, "timed": 0.15}


def _program_rows(bench: Bench, name: str, short: list[str], long: list[str]) -> Iterator[Row]:
    """Rates are of the instructions that the longer command adds, so that starting up cancels."""
    quiet, counts = subprocess.DEVNULL, {}

    def run(how: str, command: list[str]) -> None:
        if how == "callgrind":
            words = [*CALLGRIND, f"--callgrind-out-file={bench.scratch / 'callgrind'}", *command]
            subprocess.run(words, stdout=quiet, stderr=quiet, check=True)
        else:
            found = profile(Command(command, stdout=quiet), "modern", functional=how != "timed")
            counts[command is long] = found.result.stats["instructions"]

    def seconds(how: str) -> float:
        brief, whole = bench.in_turn(lambda: run(how, short), lambda: run(how, long))
        return whole - brief

    peer = seconds("callgrind")
    for how, goal in GOALS.items():
        ours, added = seconds(how), counts[True] - counts[False]
        options = ["--machine=modern", *["--functional"] * (how != "timed")]
        peak = run_once([ARCHSIM, "profile", *options, "--", *short], bench.scratch).peak_bytes
        work = f"Profiling {name}, {how}, modern"
        yield Row(work, "instructions", added / ours, "callgrind", added / peer, goal, 3, peak)


def rows(bench: Bench) -> Iterator[Row]:
    if not shutil.which("valgrind"):
        yield Row("Profiling", "instructions", None, "callgrind", None, 1)
        return
    (small := bench.scratch / "small").mkdir(exist_ok=True)
    shorter, longer = commands(small), commands(bench.scratch, SCALE)
    for name in ("gzip", "CPython"):
        yield from _program_rows(bench, name, shorter[name], longer[name])
