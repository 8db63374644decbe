"""Feeds timed requests to the memory alone, with no chip in front of it."""

import numpy as np

from simulator.compiler import Struct, Vector, compiled
from simulator.engine.dram.system import Dram, step, submit_in_cycle
from simulator.plugins.source import Kind

LOAD, STORE, SKIPPABLE_LOAD = int(Kind.LOAD), int(Kind.STORE), int(Kind.SKIPPABLE_LOAD)
WRITEBACK, TIME = int(Kind.WRITEBACK), int(Kind.TIME)


class Replay(Struct):
    dram: Dram
    first_cycle: int  # requests stamped earlier are passed over
    stamp: int = 0  # of the latest TIME record


@compiled
def run_before(dram: Dram, cycle: int) -> None:
    """Run every event before a cycle."""
    while dram.next_event < cycle * dram.period:
        step(dram, cycle * dram.period - 1)


@compiled
def feed(replay: Replay, kinds: Vector[np.uint8], addresses: Vector[np.int64], pause: int) -> int:
    """Submit records until they run out or cycle `pause` is reached; return how many it took."""
    dram = replay.dram
    for position in range(len(kinds)):
        kind = kinds[position]
        if kind == TIME:
            # Requests keep the trace's order, so none arrives before the one ahead of it.
            replay.stamp = max(replay.stamp, addresses[position])
            continue
        write = kind in (STORE, WRITEBACK)
        if not (write or kind in (LOAD, SKIPPABLE_LOAD)) or replay.stamp < replay.first_cycle:
            continue
        run_before(dram, min(replay.stamp, pause))
        while dram.backlog == dram.capacity and dram.next_event < pause * dram.period:
            step(dram, dram.next_event)
        if replay.stamp >= pause or dram.backlog == dram.capacity:
            return position
        submit_in_cycle(dram, addresses[position], write, replay.stamp, 0)
    return len(kinds)
