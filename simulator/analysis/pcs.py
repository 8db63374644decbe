"""The instructions that make the most demand misses in each cache."""

import functools
from typing import Any

import numpy as np

from simulator.analysis.events import Lookups, watch_lookups
from simulator.compiler import VALUE, HashTable, add_row, compiled
from simulator.driver.run import Meter, Run
from simulator.engine.log import Event
from simulator.errors import InputError
from simulator.plugins.replacement import is_demand


@compiled
def _count(misses: HashTable, lookups: Lookups) -> None:
    for row in range(len(lookups.pc)):
        if lookups.measured[row] and is_demand(lookups.kind[row]):
            misses.rows[add_row(misses, lookups.pc[row], lookups.asid[row]), VALUE] += 1


class MissingPcs(Meter):
    def __init__(self, run: Run, count: int) -> None:
        super().__init__(run)
        for source in run.sources:
            if not source.traits.pcs:
                raise InputError(f"{source.name} has no PCs, so misses cannot be counted by PC")
        self.count = count
        self.misses = {name: HashTable.empty() for name in run.machine.caches}
        for name in self.misses:
            watch_lookups(run, name, Event.MISS, functools.partial(self._receive, name))

    def _receive(self, name: str, _copy: int, lookups: Lookups) -> None:
        self.misses[name].make_room(len(lookups.pc))
        _count(self.misses[name], lookups)

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        """As rows, the most misses first."""
        rows = []
        for name, table in self.misses.items():
            keys, programs, misses = table.entries()
            pcs = keys.view(np.uint64)
            total = int(misses.sum())
            for at in np.lexsort([pcs, programs, -misses])[: self.count]:
                place = {"cache": name, "program": int(programs[at]), "pc": f"{pcs[at]:#x}"}
                rows.append(place | {"misses": int(misses[at]), "share": int(misses[at]) / total})
        return {"top_pcs": rows}
