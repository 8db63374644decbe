"""Drives the engine as the chip does."""

import random

import numpy as np

from simulator.engine.clock import NEVER
from simulator.engine.dram.system import build_dram, flush_writes, run_until, submit
from simulator.machine.dram import DramSettings
from simulator.results.dram import counters
from tests.engine.dram.checker import decode

READ, WRITE = False, True


class Memory:
    """Requests are (cycle, write, address). A position is a token, and indexes `cores`."""

    def __init__(self, requests=(), line=64, cores=(), **settings):
        self.settings = DramSettings(**settings)
        self.dram = build_dram(self.settings, line, len(requests) + 8, max(cores, default=0) + 1)
        self.requests, self.ends = list(requests), {}
        for channel in self.dram.channels:
            channel.scheduler.devices.log = np.zeros((32 * len(requests) + 4096, 4), np.int64)
        for token, (cycle, write, address) in enumerate(requests):
            submit(
                self.dram,
                address,
                write,
                cycle * self.dram.period,
                token,
                cores[token] if cores else 0,
            )

    def run(self, horizon=NEVER - 1):
        while (answer := run_until(self.dram, horizon))[0] >= 0:
            assert answer[0] not in self.ends
            self.ends[answer[0]] = answer[1] // self.dram.period
        return self

    def finish(self):
        flush_writes(self.run().dram)
        return self.run()

    @property
    def latencies(self):
        return [end - self.requests[token][0] for token, end in sorted(self.ends.items())]

    def counts(self, cycle=0):
        counts = counters(self.dram, cycle * self.dram.period)
        return counts | {"bus_cycles": counts["bus_cycles"].tolist()}

    def commands(self, channel=0):
        devices = self.dram.channels[channel].scheduler.devices
        assert devices.logged < len(devices.log)
        return decode(devices.log[: devices.logged], self.settings.part)


def busy_traffic(count=2500, seed=0):
    """Bursts of reads and writes over every DDR4 bank, with hits, conflicts and repeats."""
    rng, cycle, requests = random.Random(seed), 0, []
    for _ in range(count):
        cycle += rng.choice([0, 0, 1, 2, 5, 9]) + 400 * (rng.random() < 0.015)
        address = rng.randrange(3) << 18 | rng.randrange(32) << 13 | rng.randrange(8) << 6
        requests.append((cycle, rng.random() < 0.35, address))
    return requests
