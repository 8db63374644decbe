"""The slices that stand for a whole run, and SimPoint's files for them."""

import dataclasses
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator import InputError, atomic_output

CONFIDENCE = 0.95
ENOUGH_PICKS = 60  # with fewer, a rare and costly phase often escapes the error bar


@dataclasses.dataclass(frozen=True)
class Picks:
    """Slices in trace order. Those of one cluster were drawn from it at random."""

    length: int
    slices: NDArray[np.int64]
    clusters: NDArray[np.int64]
    weights: NDArray[np.float64]  # the share of the run that each stands for
    population: int = 0  # the slices that they were drawn from, or 0 if they were not random

    def margin(self, values: NDArray[np.float64]) -> float:
        """Half the confidence interval of the values' weighted mean, as a stratified sample."""
        from scipy.special import stdtrit

        variance = uncertainty = 0.0
        for cluster in np.unique(self.clusters):
            members = self.clusters == cluster
            drawn, weight = members.sum(), self.weights[members].sum()
            if drawn > 1:  # otherwise the cluster has just that slice
                undrawn = max(0, 1 - drawn / (weight * self.population))
                part = weight**2 * undrawn * values[members].var(ddof=1) / drawn
                variance += part
                uncertainty += part**2 / (drawn - 1)
        if not uncertainty:
            return 0.0
        freedom = variance**2 / uncertainty  # Satterthwaite's approximation
        return float(stdtrit(freedom, (1 + CONFIDENCE) / 2) * math.sqrt(variance))


def simpoint_files(prefix: str | os.PathLike[str]) -> tuple[Path, Path]:
    """PREFIX.simpoints and PREFIX.weights. Either file's name also serves as the prefix."""
    stem = os.fspath(prefix).removesuffix(".simpoints").removesuffix(".weights")
    return Path(f"{stem}.simpoints"), Path(f"{stem}.weights")


def write_simpoints(picks: Picks, prefix: str | os.PathLike[str]) -> None:
    """SimPoint has one slice to a cluster, so each slice is written as a cluster of its own."""
    for path, column in zip(simpoint_files(prefix), (picks.slices, picks.weights), strict=True):
        with atomic_output(path) as partial:
            partial.write_text("".join(f"{value} {n}\n" for n, value in enumerate(column.tolist())))


def read_simpoints(prefix: str | os.PathLike[str], length: int) -> Picks:
    """The files do not hold the slices' length. Weights are rescaled to sum to 1."""
    points_file, weights_file = simpoint_files(prefix)
    points, weights = _by_cluster(points_file, int), _by_cluster(weights_file, float)
    for cluster in sorted(points.keys() - weights.keys()):
        raise InputError(f"{weights_file} has no weight for cluster {cluster}")
    if len(set(points.values())) < len(points):
        raise InputError(f"{points_file} names one slice twice")
    clusters = sorted(points, key=points.__getitem__)
    shares = np.array([weights[cluster] for cluster in clusters])
    if not shares.any():
        raise InputError(f"{points_file} names no slice that has any weight")
    slices = np.array([points[cluster] for cluster in clusters])
    return Picks(length, slices, np.arange(len(slices)), shares / shares.sum())


def _by_cluster(path: Path, parse: Callable[[str], Any]) -> dict[int, Any]:
    values = {}
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), start=1):
        if not (fields := line.partition("#")[0].split()):
            continue
        try:
            first, second = fields
            value, cluster = parse(first), int(second)
            if not 0 <= value < 2**48:
                raise ValueError
        except ValueError:
            wanted = "a slice's number" if parse is int else "a weight"
            raise InputError(
                f"{path}, line {number}: expected {wanted} and a cluster, not {line[:60]!r}"
            ) from None
        if cluster in values:
            raise InputError(f"{path}, line {number}: cluster {cluster} appears twice")
        values[cluster] = value
    return values
