"""What a run keeps on request: statistics by interval, and a log of accesses."""

from collections.abc import Generator
from typing import Any

import numpy as np
import simpy

from simulator.driver.run import Meter, Run
from simulator.driver.watchers import Events
from simulator.engine.log import Event
from simulator.results.counts import CYCLE_CAUSES, Counts

Columns = dict[str, list[float | None]]


class Intervals(Meter):
    def __init__(self, run: Run, steps: int) -> None:
        super().__init__(run)
        self.columns: Columns = {}
        self.last: Counts | None = None
        run.process(self._sample(steps))

    def _sample(self, steps: int) -> Generator[simpy.Event, None, None]:
        run = self.run
        yield run.measuring
        self.last = run.phases.start
        while self.last:
            yield run.after_instructions(steps)
            if run.has_more:
                counts = run.counts()
                _append(self.columns, run.statistics(counts - self.last))
                self.last = counts
            else:
                return

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        """As columns. The last interval is whatever remained."""
        columns = {name: column.copy() for name, column in self.columns.items()}
        if self.last:
            _append(columns, self.run.statistics(self.run.counts() - self.last))
        return {"intervals": columns}


def _append(columns: Columns, row: dict[str, float]) -> None:
    """A statistic that an interval lacks is None there."""
    earlier = len(next(iter(columns.values()), ()))
    columns |= {name: [None] * earlier for name in row if name not in columns}
    for name, column in columns.items():
        column.append(row.get(name))


class AccessLog(Meter):
    def __init__(self, run: Run, window: tuple[int, int]) -> None:
        super().__init__(run)
        self.batches: list[Events] = []
        self.origin = run.phases.warm_end
        for core in run.chip.cores:
            core.control.logged_from, core.control.logged_until = (
                self.origin + step for step in window
            )
        run.watch(self.batches.append, Event.COMPLETED)

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        """As columns, in each core's program order."""
        if not self.batches:
            return {"accesses": {}}
        rows = {name: np.concatenate([b[name] for b in self.batches]) for name in self.batches[0]}
        kinds = np.array(["load", "store", "fetch"])[rows["kind"]]
        columns = {
            "core": rows["core"],
            "step": rows["position"] - 1 - self.origin,
            "kind": kinds,
            "address": rows["address"].view(np.uint64),
            "level": np.array(CYCLE_CAUSES)[rows["level"]],
        }
        if counts["cycles"]:
            columns |= {"cycle": rows["cycle"], "latency": rows["latency"]}
        order = np.lexsort((rows["cycle"], kinds != "fetch", rows["position"], rows["core"]))
        return {"accesses": {name: column[order].tolist() for name, column in columns.items()}}
