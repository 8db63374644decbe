"""Where each core must stop next: at the end of warm-up, at the limit, or for a waiting process."""

import heapq
import itertools

import simpy

from simulator.driver.driver import Driver
from simulator.engine.clock import NEVER
from simulator.engine.core import Core


class Stops:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.ends = [NEVER for _ in driver.chip.cores]  # of the current phase
        self.due: list[simpy.Event] = []
        self._waits: list[list[tuple[int, int, simpy.Event]]] = [[] for _ in driver.chip.cores]
        self._arrivals = itertools.count()

    def begin_phase(self, end: int) -> None:
        for core in self.driver.chip.cores:
            self.set_end(core, end)
        self.resume()

    def resume(self) -> None:
        self.driver.resume([c for c in self.driver.chip.cores if c.position < self.ends[c.number]])

    def set_end(self, core: Core, end: int) -> None:
        self.ends[core.number] = end
        waits = self._waits[core.number]
        core.stop = min(end, waits[0][0]) if waits else end

    def wait(self, core: Core, position: int, event: simpy.Event) -> None:
        heapq.heappush(self._waits[core.number], (position, next(self._arrivals), event))
        self.set_end(core, self.ends[core.number])

    def arrive(self, core: Core, for_good: bool) -> None:
        """Make due what waited for this position, or for any if the core goes no further."""
        waits = self._waits[core.number]
        while waits and (for_good or waits[0][0] <= core.position):
            self.due.append(heapq.heappop(waits)[2])
        self.set_end(core, self.ends[core.number])
