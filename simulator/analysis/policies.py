"""The storage and the counters of each cache's policies."""

from collections.abc import Iterator
from typing import Any

from simulator.driver.run import Meter, Run
from simulator.engine.core.state import Core
from simulator.plugins.policy import read_counters, storage_bits
from simulator.results.definitions import Statistic

STATISTICS = [
    Statistic("C.policy.storage_bits", "State of the replacement policy, in one copy of the cache"),
    Statistic("C.policy.NAME", "A counter that the replacement policy declares"),
    Statistic("C.prefetcher.storage_bits", "State of the prefetcher, in one copy of the cache"),
    Statistic("C.prefetcher.NAME", "A counter that the prefetcher declares"),
]


def running_policies(run: Run, name: str) -> Iterator[dict[str, list[Any]]]:
    """The policies of each copy of a cache."""
    level = list(run.machine.caches).index(name)
    for core in run.chip.cores:
        cache = core.caches[level]
        prefetcher = (
            {"prefetcher": [cache.prefetch_queue.unit.on_access.policy]} if cache.prefetches else {}
        )
        yield {"policy": [share.place.policy for share in cache.tags.shares]} | prefetcher
        if cache.shared:
            return


class PolicyMeter(Meter):
    def __init__(self, run: Run, name: str) -> None:
        super().__init__(run)
        self.name = name
        self.copies, self.shared = (
            list(running_policies(run, name)),
            run.machine.caches[name].shared,
        )
        self.first_copy = self.copies[0]
        self.storage = {
            f"{name}.{role}.storage_bits": sum(map(storage_bits, policies))
            for role, policies in self.first_copy.items()
        }
        self.counted = [
            f"{name}.{role}.{counter}"
            for role, policies in self.first_copy.items()
            for counter in read_counters(policies[0])
        ]

    def counters(self) -> dict[str, Any]:
        return self._read(self.first_copy) if self.shared else {}

    def core_counters(self, core: Core) -> dict[str, Any]:
        return {} if self.shared else self._read(self.copies[core.number])

    def _read(self, copy: dict[str, list[Any]]) -> dict[str, Any]:
        totals = dict.fromkeys(self.counted, 0)
        for role, policies in copy.items() if totals else ():
            for counter, value in (item for p in policies for item in read_counters(p).items()):
                totals[f"{self.name}.{role}.{counter}"] += value
        return totals

    def statistics(self, counts: dict[str, Any], stats: dict[str, float]) -> dict[str, float]:
        own = self.storage | {key: counts[key] for key in self.counted}
        return own if f"{self.name}.misses" in stats else {}

    def notes(self) -> Iterator[str]:
        blind = [source.name for source in self.run.sources if not source.traits.pcs]
        for role, policies in self.first_copy.items():
            if blind and policies[0].uses_pcs:
                yield f"{blind[0]} has no PCs: the {role} of {self.name} saw one instruction."
