"""Replacement policies beside libCacheSim, and compile times."""

import functools
import importlib.util
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.harness import Bench, Row, run_once
from benchmarks.speed.user_files import MOST_REQUESTS, USERS_FILE, data_lines
from simulator import Machine, Result, Simulation, simulate
from simulator.compiler import Vector
from simulator.plugins import Source
from traces import from_arrays

LINE, CAPACITY = 64, 512
# Prints how long the first run with each policy takes, given a compile cache.
TIME_COMPILING = """
import os, sys, time
os.environ["ARCHSIM_CACHE_DIR"] = sys.argv[1]
from benchmarks.speed.user_files import MOST_REQUESTS, USERS_FILE, data_lines
from simulator import Machine, simulate
from traces import from_arrays
for policy in sys.argv[2:]:
    started = time.perf_counter()
    simulate(from_arrays([0]), Machine(l1={"size": 512, "ways": 8, "replacement": policy}))
    print(time.perf_counter() - started)
"""


def _one_cache(lines: int, policy: str, ways: int | str = "full") -> Machine:
    cache: Any = {"size": lines * LINE, "ways": ways, "replacement": policy}
    return Machine(l1=cache)


def _run(source: Source, machine: Machine) -> Result:
    return simulate(source, machine, functional=True)


def _oracle_trace(lines: Vector[np.uint64], path: Path) -> Path:
    """libCacheSim's quickest input, which also holds each request's next use."""
    fields = [("time", "<u4"), ("key", "<u8"), ("size", "<u4"), ("next", "<i8")]
    records = np.zeros(len(lines), fields)
    records["key"], records["size"], records["next"] = lines, 1, -1
    order = np.argsort(lines, kind="stable")
    again = lines[order[1:]] == lines[order[:-1]]
    records["next"][order[:-1][again]] = order[1:][again] + 1
    records.tofile(path)
    return path


def _libcachesim(bench: Bench, path: Path, name: str) -> tuple[float, float]:
    """Its time and miss ratio."""
    import libcachesim

    ratios = []

    def run() -> None:
        reader = libcachesim.TraceReader(str(path), libcachesim.TraceType.ORACLE_GENERAL_TRACE)
        cache = getattr(libcachesim, name)(CAPACITY, hashpower=16)
        ratios.append(cache.process_trace(reader)[0])

    return bench.seconds(run), ratios[-1]


def _beside_libcachesim(bench: Bench, trace: Path) -> Iterator[Row]:
    lines = data_lines(trace)
    source, count = from_arrays(lines * np.uint64(LINE)), len(lines)
    path = _oracle_trace(lines, bench.scratch / "requests.oracleGeneral")
    for name in ("LRU", "LFU", "Belady"):
        machine = _one_cache(CAPACITY, name)
        peer = agrees = None
        if importlib.util.find_spec("libcachesim"):
            seconds, ratio = _libcachesim(bench, path, name)
            peer = count / seconds
            agrees = round(ratio * count) == _run(source, machine).stats["l1.misses"]
        work = f"Fully associative {name}, {CAPACITY} lines, {trace.stem}'s data"
        row = functools.partial(
            Row, unit="requests", peer_name="libCacheSim", peer=peer, agrees=agrees
        )
        whole = bench.seconds(functools.partial(_run, source, machine))
        if name != "Belady":
            yield row(work=work, ours=count / whole, goal=2)
            continue
        # The peer reads each next use from its trace; we have to rehearse the run to find them.
        ready = [Simulation(source, machine, functional=True) for _ in range(bench.repeats + 1)]
        given = bench.seconds(lambda ready=ready: ready.pop().run())  # type: ignore[misc]
        yield row(work=f"{work}, both given the future", ours=count / given, goal=2)
        yield row(work=f"{work}, ours finding it too", ours=count / whole, goal=None)


def _against_associativity(bench: Bench, policy: str) -> Row:
    """Uniform requests over twice the capacity, so that half of them miss at either size."""

    def rate(capacity: int) -> float:
        lines = np.random.default_rng(0).integers(2 * capacity, size=MOST_REQUESTS // 2)
        source, machine = from_arrays(lines * LINE), _one_cache(capacity, policy)
        return len(lines) / bench.seconds(lambda: _run(source, machine))

    work = f"Fully associative {policy.upper()}, 128k lines"
    return Row(work, "requests", rate(2**17), f"ours at {CAPACITY} lines", rate(CAPACITY), None)


def _compiling(bench: Bench) -> Row:
    """The policy is compiled in a later process, as a user's is, so it pays for starting numba."""
    with tempfile.TemporaryDirectory(dir=bench.scratch) as cache:
        command = [sys.executable, "-c", TIME_COMPILING, Path(cache).resolve(), "lru"]
        engine = float(run_once(command, bench.scratch).output)
        policy = float(
            run_once([*command, "mine.py:TextbookSrrip"], bench.scratch).output.split()[-1]
        )
    return Row("Compiling a new policy", "compilations", 1 / policy, "the engine", 1 / engine, 10)


def rows(bench: Bench) -> Iterator[Row]:
    (bench.scratch / "mine.py").write_text(USERS_FILE)
    for trace in bench.traces:
        yield from _beside_libcachesim(bench, trace)
    yield from (_against_associativity(bench, policy) for policy in ("lru", "fifo"))
    yield _compiling(bench)
