"""Binning samples into states, and the table of the best action in each."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from policies.dvs._training.model import States
from policies.dvs._training.objective import Objective
from policies.dvs._training.samples import Domains, Floats, Ints, Samples

UNCOVERED = -1


def rounded(bound: float) -> float:
    """Short enough that a rule as printed is the rule in force."""
    return float(f"{bound:.4g}")


def make_states(programs: Sequence[Samples], bins: Mapping[str, int], domains: Domains) -> States:
    """Each rate's bins hold equal shares of the samples. Bins that would be empty are left out."""
    edges: dict[str, list[float]] = {}
    for name, count in bins.items():
        values = np.concatenate([samples.features()[name] for samples in programs])
        quantiles = map(rounded, np.quantile(values, np.arange(1, count) / count))
        edges[name] = sorted({edge for edge in quantiles if edge > values.min()})
    return States(edges=edges | {part: list(levels[1:]) for part, levels in domains.items()})


def states_of(samples: Samples, states: States) -> Ints:
    """The state of each sample under each action."""
    features = samples.features()
    bins = [np.searchsorted(edges, features[name], "right") for name, edges in states.edges.items()]
    return np.ravel_multi_index(bins, states.shape)


def accumulate(states: Ints, costs: Floats, count: int) -> Floats:
    """Each sample adds its cost under every action to each state that it was in."""
    totals = np.zeros((count, costs.shape[1]))
    for seen in states.T:
        np.add.at(totals, seen, costs)
    return totals


def make_table(programs: Sequence[Samples], states: States, goal: Objective) -> Ints:
    """The best action in each state, or `UNCOVERED`."""
    numbers = np.vstack([states_of(samples, states) for samples in programs])
    count = math.prod(states.shape)
    joules = np.vstack([samples.joules for samples in programs])
    seconds = np.vstack([samples.seconds for samples in programs])
    times = accumulate(numbers, seconds, count)
    best = goal.choose(accumulate(numbers, goal.cost(joules, seconds), count), times)
    return np.where(times[:, 0] > 0, best, UNCOVERED)


def fill_table(table: Ints, states: States, actions: int) -> Ints:
    """An uncovered state takes the action of the nearest covered one at the same frequencies."""
    filled = table.reshape(-1, actions).copy()
    places = np.argwhere(np.ones(states.shape))[::actions]
    for column in filled.T:
        covered = column != UNCOVERED
        distances = np.abs(places[:, None] - places[covered]).sum(axis=2)
        column[:] = column[covered][distances.argmin(axis=1)]
    return filled.ravel()
