"""Raw counts: totals that only grow, so that any region's are the difference of two readings."""

import dataclasses
from typing import Any

from simulator.engine.cache import Cache
from simulator.engine.chip import Chip
from simulator.engine.coherence import COUNTS, DOWNGRADE_WRITEBACKS, FORWARDS, MESSAGES
from simulator.engine.core import LONGEST_LATENCY, UNTIMED, Core
from simulator.engine.filter import FETCHES, LOADS, STORES
from simulator.plugins.replacement import FETCH, PREFETCH, READ, WRITE, WRITEBACK

# In the order of the engine's causes.
CYCLE_CAUSES = ["l1", "l2", "l3", "other_core", "memory", "base", "fetch", "store", "branch"]
CYCLE_CAUSES += ["tlb", "execute", "sync", "idle"]

_CACHE_FIELDS = ["writebacks", "evictions", "upgrades", "invalidations", "back_invalidations"]
_CACHE_FIELDS += ["line_crossings", "bytes_in", "bytes_out"]


@dataclasses.dataclass(frozen=True)
class Counts:
    """Values are numbers, or arrays for histograms and for banks and links."""

    per_core: list[dict[str, Any]]
    chip: dict[str, Any]

    def __sub__(self, earlier: "Counts") -> "Counts":
        def less(now: dict[str, Any], then: dict[str, Any]) -> dict[str, Any]:
            return {name: value - then[name] for name, value in now.items()}

        return Counts(
            list(map(less, self.per_core, earlier.per_core)), less(self.chip, earlier.chip)
        )

    def total(self) -> dict[str, Any]:
        """Summed over cores, but for time, which is the slowest core's."""
        total: dict[str, Any] = dict(self.chip)
        for counts in self.per_core:
            for name, value in counts.items():
                total[name] = total.get(name, 0) + value
        total["core_cycles"] = total["cycles"]
        for name in ("cycles", "femtoseconds"):
            total[name] = max(counts[name] for counts in self.per_core)
        return total


def time_of_core(core: Core) -> int:
    clock = core.clock
    return clock.first_edge + (core.cycle - clock.first_cycle) * clock.period


def read_core(chip: Chip, core: Core, cache_names: list[str]) -> dict[str, Any]:
    by_cause = core.cycles_by_cause.tolist()
    coherence = chip.coherence_counts[core.number * COUNTS :].tolist()
    memory = core.caches[-1].lookups.tolist()
    filtered_loads = int(core.filter.passed[LOADS])
    latencies = core.latencies.copy()
    latencies[min(core.data.latency, LONGEST_LATENCY)] += filtered_loads
    counts = {
        "steps": core.position - core.skipped_steps,
        "loads": core.loads.count,
        "stores": core.stores.count,
        "cycles": core.cycle - by_cause[UNTIMED],
        "femtoseconds": time_of_core(core) - by_cause[UNTIMED] * core.clock.period,
        "load_latency_cycles": core.load_cycles + filtered_loads * core.data.latency,
        "load_latencies": latencies,
        "memory.reads": memory[READ] + memory[FETCH] + memory[PREFETCH],
        "memory.writes": memory[WRITE] + memory[WRITEBACK],
    }
    counts |= {f"cycles.{cause}": by_cause[index] for index, cause in enumerate(CYCLE_CAUSES)}
    if any(cache.coherent for cache in core.private):
        counts["coherence.messages"] = coherence[MESSAGES]
        counts["coherence.forwards"] = coherence[FORWARDS]
        counts["coherence.writebacks"] = coherence[DOWNGRADE_WRITEBACKS]
    if core.predicts:
        counts["branches"] = core.predictor.branches
        counts["branch_mispredictions"] = core.predictor.mispredictions
    if core.translates:
        counts["itlb.misses"], counts["dtlb.misses"] = (
            core.instruction_tlb.misses,
            core.data_tlb.misses,
        )
        counts["tlb.walks"] = core.instruction_tlb.walks + core.data_tlb.walks
    for name, cache in zip(cache_names, core.caches, strict=False):
        counts |= {f"{name}.{key}": value for key, value in _read_cache(core, cache).items()}
    return counts


def _read_cache(core: Core, cache: Cache) -> dict[str, Any]:
    lookups, misses = cache.lookups.tolist(), cache.misses.tolist()
    counts = {name: getattr(cache, name) for name in _CACHE_FIELDS}
    entrances = [(LOADS, READ, core.data), (STORES, WRITE, core.data)]
    entrances += [(FETCHES, FETCH, core.instructions)] * core.fetches
    for column, kind, entrance in entrances:
        if entrance is cache:
            crossings = int(core.filter.crossings[column])
            lookups[kind] += int(core.filter.passed[column]) + crossings
            counts["line_crossings"] += crossings
    counts |= {
        "reads": lookups[READ],
        "writes": lookups[WRITE],
        "fetches": lookups[FETCH],
        "read_misses": misses[READ],
        "write_misses": misses[WRITE],
        "fetch_misses": misses[FETCH],
        "writebacks_in": lookups[WRITEBACK],
        "writeback_misses": misses[WRITEBACK],
    }
    if core.prefetches:
        counts["prefetch_lookups"], counts["prefetch_misses"] = lookups[PREFETCH], misses[PREFETCH]
    if cache.prefetches:
        for name in ("issued", "dropped", "useful", "late", "useless"):
            counts[f"prefetches_{name}"] = getattr(cache.prefetching, name)
    if cache.banks > 1:
        counts["bank_lookups"] = cache.bank_lookups.copy()
    return counts
