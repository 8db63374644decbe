"""The thesis's ten experiments, and one of ours on how sets are indexed. Each yields table rows."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads.feature_search import (
    Fitness,
    Found,
    Genetic,
    exhaustive_search,
    genetic_search,
    make_memo,
)

PROGRAMS, SYNTHETIC = ("FFT", "BMS", "DJK", "QS"), ("S8", "S11")
POLICIES = ("lru", "lfu", "random")
NO_CACHE = {"form": "none"}
K = 1024

Rows = Iterator[dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Study:
    """Sizes and stopping points are given at the thesis's scale, and divided by `shrink`."""

    fitness: dict[str, Fitness]
    shrink: int
    seeds: int
    subsets: int | None  # drawn at random for a histogram; None tries them all
    programs: list[str]  # for the experiments that try many caches

    @functools.cached_property
    def _memos(self) -> dict[str, Any]:
        return {name: make_memo(2**21) for name in self.fitness}

    @functools.cached_property
    def _finished(self) -> dict[tuple[str, str], list[Found]]:
        return {}

    @property
    def pair(self) -> list[str]:
        """The thesis compares associativity on DJK and S11."""
        return ["DJK", "S11"] if "DJK" in self.programs else self.programs

    def runs(self, data: str, cache: dict[str, Any], **rules: Any) -> list[Found]:
        """One search for each seed."""
        cache, rules = self._shrunk(cache), self._shrunk(rules)
        key = (data, repr((cache, rules)))
        if key not in self._finished:
            settings = Genetic().set(rules | {"cache": cache})
            self._finished[key] = [
                genetic_search(self.fitness[data], settings, seed, self._memos[data])
                for seed in range(self.seeds)
            ]
        return self._finished[key]

    def _shrunk(self, settings: dict[str, Any]) -> dict[str, Any]:
        scaled = settings.keys() & {"entries", "unique", "generations"}
        return settings | {key: settings[key] // self.shrink for key in scaled}

    def compare(self, data: str, cache: dict[str, Any], **rules: Any) -> dict[str, Any]:
        """A cache's figures against the search with none, as means over the seeds."""
        rules = {"unique": 100_000} | rules
        runs, baselines = self.runs(data, cache, **rules), self.runs(data, NO_CACHE, **rules)
        figures = {
            "unique": [run.stats["unique"] for run in runs],
            "speedup": list(map(Found.speedup_over, runs, baselines)),
            "hit %": [run.stats.get("cache.hit_percent", np.nan) for run in runs],
            "utilisation %": [100 * run.stats["cache.utilisation"] for run in runs],
        }
        means = {name: np.mean(values) for name, values in figures.items()}
        return {"data": data} | self._shrunk(cache) | means

    def qualities(self, data: str) -> NDArray[np.float64]:
        fitness = self.fitness[data]
        size = Genetic().size(fitness.features)
        if self.subsets is None:
            return np.concatenate([quality for _, quality in exhaustive_search(fitness, size)])
        order = np.random.default_rng(0).random((self.subsets, fitness.features)).argsort(axis=1)
        return fitness((1 << order[:, :size]).sum(axis=1))


def thesis_cache(entries: int, ways: int, replacement: str) -> dict[str, Any]:
    return {"entries": entries, "ways": ways, "replacement": replacement, "index": "high-bits"}


def temporal_locality(study: Study) -> Rows:
    """Repeats that come within so many generations. Thesis: 20-30% in 10, 64-75% in 50."""
    for data in PROGRAMS:
        runs = study.runs(data, NO_CACHE, generations=500 * study.shrink)
        reuse = np.concatenate([np.repeat(np.arange(len(run.reuse)), run.reuse) for run in runs])
        yield {"data": data} | {f"within {gap}, %": 100 * np.mean(reuse <= gap) for gap in (10, 50)}


def baseline(study: Study) -> Rows:
    """No cache. Thesis: redundancy 38 (FFT), 53 (BMS), 36 (DJK), 39 (QS)."""
    for data, flips in itertools.product(PROGRAMS, (Genetic().flips, 1)):
        runs = study.runs(data, NO_CACHE, generations=20_000, flips=flips)
        figures = ("calls", "unique", "redundancy")
        means = {name: np.mean([run.stats[name] for run in runs]) for name in figures}
        yield {"data": data, "flips": flips} | means


def dedicated_memory(study: Study) -> Rows:
    """No replacement. Thesis: speedup under 1.6 up to 32k, 3.4 at 64k (FFT), about 40 at 128k."""
    for data, power in itertools.product(study.programs, range(1, 8)):
        yield study.compare(data, {"form": "dedicated", "entries": K << power})


def cache_sizes(study: Study) -> Rows:
    """LFU, to the baseline's unique chromosomes. Thesis: speedups from 1.3 to 15.9."""
    for data, ways, power in itertools.product(study.programs, (4, 8, 16), range(6, 11)):
        reached = study.runs(data, NO_CACHE, generations=20_000, flips=Genetic().flips)[0]
        unique = reached.stats["unique"] * study.shrink
        yield study.compare(data, thesis_cache(K << power, ways, "lfu"), unique=unique)


def replacement_policies(study: Study) -> Rows:
    """Thesis: speedup under 2 at 256k, no policy always best, utilisation 17% at 512k."""
    for data, double, ways, policy in itertools.product(study.programs, (0, 1), (8, 16), POLICIES):
        entries = (256 if data in ("FFT", "BMS") else 512) * K << double
        yield study.compare(data, thesis_cache(entries, ways, policy))


def _quality_rows(study: Study, names: tuple[str, ...]) -> Rows:
    for data in names:
        quality = study.qualities(data)
        found = study.runs(data, NO_CACHE, unique=100_000)
        best = max(quality.max(), *(run.elite_quality[0] for run in found))
        early = [run.history["best"][:51].max() for run in found]
        yield {
            "data": data,
            "subsets": len(quality),
            "median": np.median(quality),
            "best tried": quality.max(),
            "best known": best,
            "within 10% of it, %": 100 * np.mean(quality >= 0.9 * best),
            "GA by generation 50, %": 100 * np.mean(early) / best,
            "qualities": quality,
        }


def exhaustive_quality(study: Study) -> Rows:
    """Thesis: 98% of QS's subsets are within 10% of the best, which generation 50 nears."""
    return _quality_rows(study, PROGRAMS)


def synthetic_data(study: Study) -> Rows:
    """Thesis: flatter histograms, yet the GA soon comes within 10% of the best."""
    return _quality_rows(study, SYNTHETIC)


def floating_subsets(study: Study) -> Rows:
    """Any number of features. Thesis: hits at or below 50% at every size."""
    for data, power in itertools.product(("DJK", *SYNTHETIC), (7, 9, 11)):
        cache = thesis_cache(K << power, 8, "lru")
        yield study.compare(data, cache, subset="floating", unique=200_000)


def synthetic_policies(study: Study) -> Rows:
    """Thesis: random is nearly twice as good as LRU on S11, and all are equal on S8."""
    for data, entries, policy in itertools.product(SYNTHETIC, (512 * K, 2048 * K), POLICIES):
        yield study.compare(data, thesis_cache(entries, 8, policy), unique=50_000)


def fully_associative(study: Study) -> Rows:
    """LRU. Thesis: speedup over 2 at 2k on DJK, which is near a dedicated memory's at 64k."""
    for data, power in itertools.product(study.pair, range(1, 8)):
        yield study.compare(data, {"form": "fully-associative", "entries": K << power})


def set_index(study: Study) -> Rows:
    """Not in the thesis: its high-bit index beside a hashed one, 8-way LRU."""
    for data, power, index in itertools.product(study.pair, (1, 3, 5, 7), ("high-bits", "hashed")):
        yield study.compare(data, thesis_cache(K << power, 8, "lru") | {"index": index})


EXPERIMENTS: list[Callable[[Study], Rows]] = [
    temporal_locality,
    baseline,
    dedicated_memory,
    cache_sizes,
    replacement_policies,
    exhaustive_quality,
    synthetic_data,
    floating_subsets,
    synthetic_policies,
    fully_associative,
    set_index,
]
