"""Recording to HDF5 against valgrind's lackey, and fast-forwarding against cachegrind."""

import functools
import shutil
import subprocess
import time
from collections.abc import Iterator

from benchmarks.speed.harness import ARCHSIM, Bench, Row, run_once
from benchmarks.validation.programs import commands
from traces import open_trace, record, summarise

SCALE = 8
LACKEY_BYTES = 50_000_000  # it is too slow for a whole program
THREADED = "pigz on four threads"
ENDLESS = 10**15


def _lackey_rate(command: list[str]) -> float:
    """Its text is only counted, and not parsed or stored."""
    lackey = ["valgrind", "--tool=lackey", "--trace-mem=yes", *command]
    with subprocess.Popen(lackey, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        process.stderr.read(LACKEY_BYTES // 4)  # while it starts up
        started = time.perf_counter()
        text = process.stderr.read(LACKEY_BYTES)
        seconds = time.perf_counter() - started
        process.kill()
    return text.count(b"\nI") / seconds


def _steady_rate(bench: Bench, short: list[str], long: list[str], count: int, how: str) -> float:
    """Of the instructions that the longer command adds, so that starting up cancels."""
    quiet, out = subprocess.DEVNULL, bench.scratch / "skipped.h5"

    def run(command: list[str]) -> None:
        if how == "cachegrind":
            tool = ["--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]
            subprocess.run(["valgrind", *tool, *command], stdout=quiet, stderr=quiet, check=True)
        else:
            record(out, command, ENDLESS if how == "skip" else 0, stdout=quiet)

    brief, whole = bench.in_turn(*(functools.partial(run, each) for each in (short, long)))
    return count / (whole - brief)


def rows(bench: Bench) -> Iterator[Row]:
    if not shutil.which("valgrind"):
        yield Row("Recording", "instructions", None, "lackey", None, 25)
        return
    (small := bench.scratch / "small").mkdir(exist_ok=True)
    shorter, longer = commands(small), commands(bench.scratch, SCALE)
    for found in shorter, longer:
        found[THREADED] = ["pigz", "-p4", "-b32", *found["gzip"][1:]]
    out = bench.scratch / "recorded.h5"
    for name in ("gzip", "CPython", THREADED):
        if not shutil.which(longer[name][0]):
            yield Row(f"Recording {name}", "instructions", None, "lackey", None, 25)
            continue
        short, long, counts = shorter[name], longer[name], []
        for command in short, long:
            whole = run_once([ARCHSIM, "trace", "record", out, "--", *command], bench.scratch)
            counts.append(summarise(open_trace(out)).stats["instructions"])
        rate = functools.partial(_steady_rate, bench, short, long, int(counts[1] - counts[0]))
        work = f"Recording {name}, in {out.stat().st_size / counts[1]:.2f} bytes an instruction"
        lackey = _lackey_rate(long)
        yield Row(work, "instructions", rate("record"), "lackey", lackey, 25, 3, whole.peak_bytes)
        work = f"Fast-forwarding {name}"
        yield Row(work, "instructions", rate("skip"), "cachegrind", rate("cachegrind"), 2)
