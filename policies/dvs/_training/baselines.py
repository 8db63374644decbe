"""Tunes the baselines on the training set, so that they are as well prepared as the rules."""

import itertools
from collections.abc import Sequence

import numpy as np

from policies.dvs._training.objective import Objective
from policies.dvs._training.samples import Domains, Floats, Samples, actions, domains_of
from policies.dvs.independent import Gains, Independent
from simulator.plugins import Activity, DomainState, Governor, Interval

GRID = {
    "threshold": [0.0175, 0.1, 0.4],
    "attack": [0.015, 0.06, 0.25],
    "decay": [0, 0.00175, 0.01, 0.05],
}


def tune_static(programs: Sequence[Samples], goal: Objective) -> dict[str, int]:
    every = actions(domains_of(programs[0].machine))
    totals = [[samples.total(action) for action in range(len(every))] for samples in programs]
    return every[_best_on_average(np.array(totals), goal)]


def tune_independent(programs: Sequence[Samples], goal: Objective) -> Independent:
    """The uncore's gains with the core standing still, and then the core's."""
    grid = [Gains(**dict(zip(GRID, row, strict=True))) for row in itertools.product(*GRID.values())]
    none = Gains(attack=0, decay=0)
    best = still = Independent(core=none, uncore=none)
    replays = list(map(Replay, programs))
    for side in ("uncore", "core"):
        # Slowdown is measured against the last.
        candidates = [*(Independent(**dict(best) | {side: gains}) for gains in grid), best, still]
        totals = [[replay.run(governor) for governor in candidates] for replay in replays]
        best = candidates[_best_on_average(np.array(totals), goal)]
    return best


def _best_on_average(totals: Floats, goal: Objective) -> int:
    """Given joules and seconds by program and candidate: by the geometric mean over programs."""
    joules, seconds = np.exp(np.log(totals).mean(axis=0)).T
    return int(goal.best(joules, seconds))


class Replay:
    """Estimates a governed run from its samples, taking each to be uniform and switching free."""

    def __init__(self, samples: Samples) -> None:
        machine = samples.machine
        self.domains: Domains = domains_of(machine)
        self.actions = actions(self.domains)
        self.start = {
            p: getattr(machine, p).frequency or machine.core.frequency for p in self.domains
        }
        self.states = [
            {
                part: DomainState(part, None, levels, levels.index(action[part]))
                for part, levels in self.domains.items()
            }
            for action in self.actions
        ]
        tables = [samples.instructions, samples.cycles, samples.l2_accesses, samples.memory_reads]
        by_action = np.stack([*tables, samples.joules, samples.seconds], axis=-1).swapaxes(0, 1)
        self.totals = np.pad(by_action.cumsum(axis=1), [(0, 0), (1, 0), (0, 0)])

    def run(self, governor: Governor) -> tuple[float, float]:
        """The joules and seconds of a governor that needs no `start`."""
        governor, period = governor.model_copy(deep=True), governor.period()
        assert period
        unit, ends = Activity._fields.index(period.unit), np.arange(self.totals.shape[1])
        frequencies, position, joules, seconds = self.start, 0.0, 0.0, 0.0
        for number in itertools.count():
            action = self.actions.index(frequencies)
            totals = self.totals[action]
            before = _at(totals, position)
            position = float(np.interp(before[unit] + period.length, totals[:, unit], ends))
            *counts, energy, time = (_at(totals, position) - before).tolist()
            joules, seconds = joules + energy, seconds + time
            if position == ends[-1]:
                break
            activity = Activity(*map(round, counts))
            interval = Interval(number, time, activity, [activity], self.states[action])
            chosen = governor.decide(interval) or {}
            frequencies = frequencies | {name: int(hertz) for name, hertz in chosen.items()}
        return joules, seconds


def _at(totals: Floats, position: float) -> Floats:
    sample = min(int(position), len(totals) - 2)
    return totals[sample] + (position - sample) * (totals[sample + 1] - totals[sample])
