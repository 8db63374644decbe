"""A user's file beside the built-in that it rewrites, for each role. Start-up is taken off."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.harness import Bench, Row
from simulator import Machine, Result, predict_branches, simulate
from simulator.compiler import Vector
from simulator.plugins import Kind
from traces import from_arrays, open_trace, write_trace

LINE, MOST_REQUESTS, GOAL = 64, 8_000_000, 0.9
CACHE = {"size": 512 * LINE, "ways": 8}
USERS_FILE = """
import numpy as np
from simulator.plugins import *


class Srrip(Replacement):
    ignores_repeated_hits = True
    wait = per_line(np.uint8, bits=2)

    def on_hit(self, access):
        self.wait[access.set, access.way] = 0

    def on_fill(self, access):
        self.wait[access.set, access.way] = 2

    def victim(self, access):
        chosen, longest = 0, 0
        for way in range(self.ways):
            if self.wait[access.set, way] > longest:
                chosen, longest = way, self.wait[access.set, way]
        if longest < 3:
            for way in range(self.ways):
                self.wait[access.set, way] += 3 - longest
        return chosen


class TextbookSrrip(Srrip):
    ignores_repeated_hits = True

    def victim(self, access):
        while True:
            for way in range(self.ways):
                if self.wait[access.set, way] == 3:
                    return way
            for way in range(self.ways):
                self.wait[access.set, way] += 1


class Load(Record):
    pc = register(-1)
    address = register()
    stride = register()
    confidence = register()


class Strides(Prefetcher):
    loads = table(Load, 256)

    def on_access(self, access):
        if access.kind == FETCH:
            return
        load = self.loads[self.hash(access.pc, 256)]
        step, load.address = access.address - load.address, access.address
        if load.pc != access.pc:
            load.pc, load.stride, load.confidence = access.pc, 0, 0
        elif step == 0:
            return
        elif step == load.stride:
            load.confidence = min(load.confidence + 1, 3)
            step = max(step, 64) if step > 0 else min(step, -64)
            for ahead in range(1, 4):
                self.prefetch((access.address + ahead * step) // 64)
        elif load.confidence > 0:
            load.confidence -= 1
        else:
            load.stride = step


class Gshare(BranchPredictor):
    counters = table(np.uint8, 2**14, 1, bits=2)
    history = register(bits=14)

    def predict(self, pc):
        return self.counters[(pc ^ self.history) % 2**14] >= 2

    def on_outcome(self, branch):
        index = (branch.pc ^ self.history) % 2**14
        self.counters[index] = min(max(self.counters[index] + 2 * branch.taken - 1, 0), 3)
        self.history = (2 * self.history + branch.taken) % 2**14
"""


def data_lines(trace: Path) -> Vector[np.uint64]:
    parts, count = [], 0
    for block in open_trace(trace).blocks():
        parts.append(block.address[block.kind <= Kind.STORE] // np.uint64(LINE))
        if (count := count + len(parts[-1])) >= MOST_REQUESTS:
            break
    return np.concatenate(parts)


def _beside(
    bench: Bench, work: str, unit: str, run: Callable[..., Result], own: str, built_in: str
) -> Row:
    """`run(policy, limit)` counts `unit`."""
    policies = f"{bench.scratch}/mine.py:{own}", built_in
    works: Any = (lambda p=p, n=n: run(p, n) for p in policies for n in (None, 1))
    times, (ours, theirs) = bench.in_turn(*works), (run(p, None).stats for p in policies)
    rates = [theirs[unit] / (whole - lead_in) for whole, lead_in in (times[:2], times[2:])]
    agrees = all(ours[name] == theirs[name] for name in theirs if "storage" not in name)
    return Row(work, unit, rates[0], f"`{built_in}`", rates[1], GOAL, agrees=agrees)


def _in_a_cache(bench: Bench, trace: Path) -> Iterator[Row]:
    requests, whole = from_arrays(data_lines(trace) * np.uint64(LINE)), open_trace(trace)
    write_trace(whole, stored := bench.scratch / f"{trace.stem}.user.h5")

    def replacing(policy: str, limit: int | None) -> Result:
        machine = Machine().set({"l1": CACHE, "l1.replacement": policy})
        return simulate(requests, machine, functional=True, limit=limit)

    def prefetching(policy: str, limit: int | None) -> Result:
        machine = Machine().set({"l1d": CACHE, "l1d.prefetcher": policy})
        return simulate(open_trace(stored), machine, functional=True, limit=limit or MOST_REQUESTS)

    for work, run, own, built_in in [
        ("SRRIP", replacing, "Srrip", "srrip"),
        ("SRRIP that searches again after each ageing", replacing, "TextbookSrrip", "srrip"),
        ("stride prefetcher", prefetching, "Strides", "ip-stride"),
    ]:
        yield _beside(bench, f"A user's {work}, {trace.stem}", "loads", run, own, built_in)


def _predictor(bench: Bench, trace: Path) -> Row:
    def run(policy: str, limit: int | None) -> Result:
        machine = Machine.load("modern-v1").set({"core.branch_predictor": policy})
        return predict_branches(open_trace(trace), machine, limit=limit)

    work = f"A user's gshare, {trace.name.partition('.')[0]}"
    return _beside(bench, work, "branches", run, "Gshare", "gshare")


def rows(bench: Bench) -> Iterator[Row]:
    """A lackey trace marks no branches, so the predictor runs on ChampSim's traces."""
    (bench.scratch / "mine.py").write_text(USERS_FILE)
    for trace in bench.traces:
        yield from _in_a_cache(bench, trace)
    if reference := bench.champsim:
        for name in reference.traces:
            yield _predictor(bench, reference.store(name, bench.scratch))
