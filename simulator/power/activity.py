"""What a core has done, read cheaply enough to do so in every interval."""

import array
from collections.abc import Generator
from typing import Any

import simpy

from simulator.driver.meters import DramMeter
from simulator.driver.run import Meter, Run
from simulator.engine.core.state import Core
from simulator.plugins.governor import Activity
from simulator.plugins.replacement import FETCH, READ, WRITE
from simulator.power.meter import EnergyMeter
from simulator.results.counts import cache_lookups, memory_requests, steps_taken, time_of_core
from simulator.settings.units import FEMTOSECONDS


def read_activity(core: Core) -> Activity:
    """Since the start of the run."""
    lookups = (
        cache_lookups(core, core.caches[-1])
        if core.caches
        else core.counts.memory_requests.tolist()
    )
    accesses = lookups[READ] + lookups[WRITE] + lookups[FETCH]
    return Activity(steps_taken(core), core.cycle, accesses, memory_requests(core)[0])


class SampleMeter(Meter):
    """Cuts a timed run of one core into samples, reading only the counters that they need.

    `result.details["samples"]` has the `FIGURES` of one sample after another.
    """

    FIGURES = (*Activity._fields, "seconds", "joules", "energy.leakage_joules")

    def __init__(self, run: Run, steps: int) -> None:
        super().__init__(run)
        self.meters = [m for m in run.meters if isinstance(m, (DramMeter, EnergyMeter))]
        self.figures = array.array("d")
        run.process(self._sample(steps))

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        return {"samples": [*self.figures, *self._figures(self._read())]}

    def _sample(self, steps: int) -> Generator[simpy.Event, None, None]:
        yield self.run.measuring
        self.last = self._read()
        while True:
            yield self.run.after_instructions(steps)
            if not self.run.has_more:
                return
            totals = self._read()
            self.figures.extend(self._figures(totals))
            self.last = totals

    def _read(self) -> dict[str, Any]:
        (core,) = self.run.chip.cores
        totals = read_activity(core)._asdict() | {"femtoseconds": time_of_core(core)}
        for meter in self.meters:
            totals |= meter.counters()
        return totals

    def _figures(self, totals: dict[str, Any]) -> list[float]:
        counts = {name: total - self.last[name] for name, total in totals.items()}
        stats = counts | {"seconds": counts["femtoseconds"] / FEMTOSECONDS}
        for meter in self.meters:
            stats |= meter.statistics(counts, stats)
        return [stats[name] for name in self.FIGURES]
