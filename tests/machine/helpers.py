"""A program and a small machine on which every part has work to do."""

import functools

import numpy as np

from simulator import Machine
from simulator.plugins import Governor, Kind, Operation
from tests.engine.helpers import Records, cache, register_program

BASE = Machine(
    cores=2,
    core={"model": "out-of-order", "width": 2, "branch_predictor": "gshare"},
    tlb={"l1_entries": 8, "l1_ways": 2, "l2_entries": 32, "l2_ways": 2},
    l1i=cache(8, 4),
    l1d=cache(8, 4),
    l2=cache(16, 4),
    l3=cache(32, 4),
)
MESH = {"mesh": {"rows": 2, "columns": 2}, "l3.banks": 4}


def busy_thread(seed):
    """Branchy code with every class of instruction, on hot, streamed, and scattered shared data."""
    rng, records = np.random.default_rng(seed), []
    for step in range(1500):
        pc = 0x400000 + 64 * int(rng.zipf(1.3) % 300) + 4 * (step % 16)
        taken = Kind.BRANCH_TAKEN if step % 3 else Kind.BRANCH_NOT_TAKEN
        records += [(taken, pc, 4), ("c", 1, int(rng.choice(list(Operation))))]
        lines = [rng.zipf(1.2) % 700, 4096 * (seed + 1) + step // 2, rng.integers(2**18)]
        kind = rng.choice([Kind.LOAD, Kind.STORE, Kind.SKIPPABLE_LOAD])
        records.append((kind, 64 * int(rng.choice(lines)) + 8 * (step % 8), 8))
    return records


@functools.cache
def busy_program():
    return Records(busy_thread(0), busy_thread(1), branches=True, pcs=True)


@functools.cache
def dataflow_program():
    """With registers, and no divides to hide the rest."""
    records = register_program(0, 6000)
    kept = [row for row in records if len(row) < 6 or row[5] & 7 in (0, 1, 3)]
    return Records(kept, fetches=True, dependences=True, registers=True)


class Restless(Governor):
    """Goes between each domain's lowest and highest levels."""

    def decide(self, interval):
        return {name: d.frequencies[-(interval.number % 2)] for name, d in interval.domains.items()}
