"""What each statistic of the cores and caches means, and how it follows from the counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simulator.engine.core.state import LONGEST_LATENCY
from simulator.machine.machine import Machine
from simulator.records import Traits
from simulator.results.definitions import Statistic
from simulator.settings.units import FEMTOSECONDS

RUN = [
    Statistic("threads", "Threads of all programs"),
    Statistic("instructions", "Instructions, where the source has them all"),
    Statistic("loads", "Loads before splitting at lines; a modify is a load and a store"),
    Statistic("stores", "Stores, likewise"),
    Statistic(
        "forwarded_loads", "Loads that took their value from a store in flight, and not from L1"
    ),
    Statistic("branches", "Conditional branches seen by a predictor"),
    Statistic("branch_mispredictions", "Branches of any kind whose direction or target was wrong"),
    Statistic("itlb.misses", "First-level instruction TLB misses"),
    Statistic("dtlb.misses", "First-level data TLB misses"),
    Statistic("tlb.walks", "Second-level TLB misses"),
    Statistic("memory.reads", "Read requests that leave the chip"),
    Statistic("memory.writes", "Write requests that leave the chip"),
    Statistic("coherence.messages", "Messages of upgrades, forwards and invalidations"),
    Statistic("coherence.forwards", "Misses served by another core's cache"),
    Statistic("coherence.writebacks", "Dirty lines written back because another core asked"),
]
TIME = [
    Statistic("cycles", "Cycles of the slowest core"),
    Statistic("seconds", "Time of the slowest core"),
    Statistic("ipc", "`instructions` / `cycles`; of the timed ones, if some were not"),
    Statistic("cpi", "`cycles` / `instructions`, the inverse of `ipc`"),
    Statistic("core_cycles", "Cycles summed over cores; the `cycles.*` stack adds up to this"),
    Statistic("cycles.base", "Cycles in which instructions issued"),
    Statistic("cycles.l1", "Cycles spent waiting for loads served by L1"),
    Statistic("cycles.l2", "Likewise, by L2"),
    Statistic("cycles.l3", "Likewise, by L3"),
    Statistic("cycles.other_core", "Likewise, by another core's cache"),
    Statistic("cycles.memory", "Likewise, by memory"),
    Statistic("cycles.fetch", "Cycles spent waiting for instruction fetches that missed"),
    Statistic("cycles.store", "Likewise, for the store buffer, or for DRAM to take more requests"),
    Statistic("cycles.branch", "Likewise, after mispredictions"),
    Statistic("cycles.tlb", "Likewise, for address translation"),
    Statistic("cycles.execute", "Likewise, for multiplies, divides and floating point"),
    Statistic("cycles.sync", "Likewise, at barriers and locks"),
    Statistic("cycles.idle", "Likewise, for the times given in a trace"),
    Statistic("load_latency_cycles", "Latency summed over all loads, from when each could start"),
    Statistic("load_latency.N", "Loads that took from N to 2N - 1 cycles; the last bin has no end"),
]
CACHE = [
    Statistic("C.reads", "Demand reads, one per line touched; a fill for a store above is one"),
    Statistic("C.writes", "Stores, and writes passed through from above"),
    Statistic("C.fetches", "Instruction fetches, and fills for them"),
    Statistic("C.read_misses", "Reads that missed"),
    Statistic("C.write_misses", "Writes that missed"),
    Statistic("C.fetch_misses", "Fetches that missed"),
    Statistic("C.misses", "The three together"),
    Statistic("C.hits", "Demand accesses that found their line, even in flight or read-only"),
    Statistic("C.miss_rate", "`misses` / (`hits` + `misses`)"),
    Statistic("C.mpki", "Misses per thousand instructions"),
    Statistic("C.upgrades", "Hits that needed other cores' copies invalidated first"),
    Statistic("C.evictions", "Valid lines replaced"),
    Statistic("C.bypasses", "New lines that the policy chose not to keep"),
    Statistic("C.writebacks", "Dirty victims sent down. Nothing is flushed at the end"),
    Statistic("C.writebacks_in", "Lines received from above; clean ones too, if exclusive"),
    Statistic("C.writeback_misses", "Those that missed"),
    Statistic("C.invalidations", "Lines lost to another core's write"),
    Statistic("C.back_invalidations", "Lines lost to an eviction from an inclusive level"),
    Statistic("C.line_crossings", "Cuts made in accesses that straddle lines"),
    Statistic("C.bytes_in", "Traffic from the level below, or from other cores"),
    Statistic("C.bytes_out", "Traffic to the level below"),
    Statistic("C.walk_lookups", "Reads of the page tables, which are not demands"),
    Statistic("C.walk_misses", "Those that missed"),
    Statistic("C.prefetch_lookups", "Look-ups for prefetches, its own or from above"),
    Statistic("C.prefetch_misses", "Those that missed"),
    Statistic("C.prefetched_hits", "Hits that were the first use of a prefetched line"),
    Statistic("C.late_hits", "Those that had to wait for it"),
    Statistic("C.mpki_with_late", "`misses` and `late_hits` per thousand instructions"),
    Statistic("C.prefetches_requested", "Lines that its prefetcher asked for, present or not"),
    Statistic("C.prefetches_dropped", "Those lost to a full queue, a page's end or a TLB miss"),
    Statistic("C.prefetches_issued", "Those that it fetched, into this cache or a lower one"),
    Statistic("C.prefetches_useful", "Prefetched lines that were then used"),
    Statistic("C.prefetches_late", "Those that were used before they arrived"),
    Statistic("C.prefetches_useless", "Prefetched lines evicted unused"),
    Statistic("C.prefetch_accuracy", "`prefetches_useful` / `prefetches_issued`"),
    Statistic("C.prefetch_coverage", "`prefetched_hits` / (`prefetched_hits` + `misses`)"),
    Statistic("C.prefetch_timeliness", "The share of `prefetches_useful` that were not late"),
    Statistic(
        "C.prefetch_added_traffic",
        "Prefetches issued and not used / (`prefetched_hits` + `misses`)",
    ),
]

STATISTICS = RUN + TIME + CACHE
CYCLE_STACK = [name for name, _ in TIME if name.startswith("cycles.")]

_PLAIN = [statistic.name for statistic in RUN]
_TIMED = [statistic.name for statistic in TIME]
_PER_CACHE = [statistic.name.removeprefix("C.") for statistic in CACHE]
_BINS = 2 ** np.arange(LONGEST_LATENCY.bit_length())


def derive(
    counts: dict[str, Any], machine: Machine, traits: Sequence[Traits], timed: bool
) -> dict[str, float]:
    """The statistics of one core or of all, given what their sources know."""
    known = dict(counts)
    if all(each.instructions for each in traits):
        known["instructions"] = counts["steps"]
    stats = {name: known[name] for name in _PLAIN if name in known}
    if timed:
        known["cycles.branch"] = known["cycles.branch"] if "branches" in known else None
        for level in {"l1", "l2", "l3"} - {name[:2] for name in machine.caches}:
            known[f"cycles.{level}"] = known[f"cycles.{level}"] or None
        stats |= _time(known)
    for name in () if all(each.filtered for each in traits) else machine.caches:
        cache: dict[str, Any] = {key: known.get(f"{name}.{key}") for key in _PER_CACHE}
        cache["misses"] = cache["read_misses"] + cache["write_misses"] + cache["fetch_misses"]
        accesses = cache["reads"] + cache["writes"] + cache["fetches"]
        cache["hits"] = accesses - cache["misses"]
        cache["miss_rate"] = _ratio(cache["misses"], accesses)
        cache["mpki"] = _ratio(1000 * cache["misses"], known.get("instructions"))
        if not all(each.sizes for each in traits):
            cache["line_crossings"] = None
        if not timed:
            cache["prefetches_late"] = cache["late_hits"] = None
        if cache["prefetched_hits"] is not None:
            cache |= _prefetching(cache, known.get("instructions"))
        if name != "l1i" or accesses or any(each.fetches for each in traits):
            stats |= {f"{name}.{key}": value for key, value in cache.items() if value is not None}
    return stats


def _prefetching(cache: dict[str, Any], instructions: int | None) -> dict[str, float | None]:
    issued, useful, late = (cache[f"prefetches_{name}"] for name in ("issued", "useful", "late"))
    needed, ratios = cache["prefetched_hits"] + cache["misses"], {}
    if issued is not None or cache["prefetched_hits"]:
        ratios["prefetch_coverage"] = _ratio(cache["prefetched_hits"], needed)
    if cache["late_hits"] is not None:
        waited = cache["misses"] + cache["late_hits"]
        ratios["mpki_with_late"] = _ratio(1000 * waited, instructions)
    if issued is not None:
        ratios["prefetch_accuracy"] = _ratio(useful, issued)
        ratios["prefetch_added_traffic"] = _ratio(issued - useful, needed)
    if late is not None:
        ratios["prefetch_timeliness"] = _ratio(useful - late, useful)
    return ratios


def _time(counts: dict[str, Any]) -> dict[str, float]:
    timed_instructions = counts["timed_steps"] if "instructions" in counts else None
    known: dict[str, Any] = counts | {
        "seconds": counts["femtoseconds"] / FEMTOSECONDS,
        "ipc": _ratio(timed_instructions, counts["cycles"]),
        "cpi": _ratio(counts["cycles"], timed_instructions),
    }
    stats = {name: known[name] for name in _TIMED if known.get(name) is not None}
    loads = np.add.reduceat(counts["load_latencies"], [0, *_BINS[1:]])
    return stats | {f"load_latency.{low}": int(n) for low, n in zip(_BINS, loads, strict=True)}


def _ratio(amount: float | None, whole: float | None) -> float | None:
    return amount / whole if whole and amount is not None else None
