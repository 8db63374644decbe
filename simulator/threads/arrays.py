"""Misses and invalidations by named array, and the lines that cores fight over."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from simulator.compiler import Vector, compiled
from simulator.driver.run import Meter, Run
from simulator.driver.watchers import Events
from simulator.engine.log import INVALIDATED, Event
from simulator.engine.mmu.paging import virtual_of
from simulator.engine.mmu.tlb import Mmu
from simulator.plugins.replacement import is_demand
from simulator.threads.program import Extent

LINES_LISTED = 10


@compiled
def _unmap(mmu: Mmu, addresses: Vector[np.int64]) -> None:
    """Caches see physical addresses, and arrays have virtual ones."""
    for row in range(len(addresses)):
        addresses[row] = virtual_of(mmu, addresses[row])


class ArrayMeter(Meter):
    def __init__(self, run: Run, extents: list[Extent], cores: Sequence[int]) -> None:
        super().__init__(run)
        self.extents, self.cores = extents, cores
        self.starts = np.array([extent.address for extent in extents])
        self.caches = list(run.machine.caches)
        self.first_level = next((n for n, name in enumerate(self.caches) if name != "l1i"), 0)
        self.counts = np.zeros((len(extents), len(self.caches), 2), np.int64)
        self.losses: collections.Counter[int] = collections.Counter()  # by line and core
        self.prefix = f"{cores[0]}:" if len(run.sources) > 1 else ""
        run.watch(self._count, Event.MISS | Event.INVALIDATED)

    def _array_of(self, addresses: Any) -> Any:
        return np.maximum(np.searchsorted(self.starts, addresses, side="right") - 1, 0)

    def _count(self, events: Events) -> None:
        _unmap(self.run.chip.cores[self.cores[0]].mmu, events["address"])
        if not self.run.measuring.triggered:
            return
        core, level, address = events["core"], events["level"], events["address"]
        counted = is_demand(events["kind"]) & (self.cores[0] <= core) & (core <= self.cores[-1])
        counted &= self.run.phases.are_measured(events)
        lost = events["event"] == INVALIDATED
        cell = (self._array_of(address) * len(self.caches) + level) * 2 + lost
        totals = np.bincount(cell[counted], minlength=self.counts.size)
        self.counts += totals.reshape(self.counts.shape)
        lost &= counted & (level == self.first_level)
        keys, times = np.unique(address[lost] << 8 | core[lost], return_counts=True)
        self.losses.update(dict(zip(keys.tolist(), times.tolist(), strict=True)))

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        """Two tables, as columns."""
        self.run.driver.watchers.drain()
        used = np.flatnonzero(self.counts.any(axis=(1, 2)))
        arrays: dict[str, list[Any]] = {"array": [self.extents[n].name for n in used]}
        for index, what in enumerate(["misses", "invalidations"]):
            for level, (name, cache) in enumerate(self.run.machine.caches.items()):
                if name != "l1i" and not (index and cache.shared):
                    arrays[f"{name}.{what}"] = self.counts[used, level, index].tolist()
        return {f"{self.prefix}arrays": arrays, f"{self.prefix}contended_lines": self._contended()}

    def notes(self) -> Iterator[str]:
        cores = [self.run.chip.cores[number] for number in self.cores]
        if not any(core.loads.count + core.stores.count for core in cores):
            yield (
                "The workload made no traced access. Make its arrays with program.array or "
                "program.zeros, and run its kernels with thread.call."
            )

    def _contended(self) -> dict[str, list[Any]]:
        lines: collections.Counter[int] = collections.Counter()
        losers: collections.Counter[int] = collections.Counter()
        for key, times in sorted(self.losses.items()):
            lines[key >> 8] += times
            losers[key >> 8] += 1
        worst = [
            (a, n, self.extents[self._array_of(a)]) for a, n in lines.most_common(LINES_LISTED)
        ]
        return {
            "array": [extent.name for _, _, extent in worst],
            "offset": [address - extent.address for address, _, extent in worst],
            "invalidations": [times for _, times, _ in worst],
            "cores": [losers[address] for address, _, _ in worst],
        }
