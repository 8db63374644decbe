"""From samples to rules."""

import itertools
import logging
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from policies.dvs import _learners
from policies.dvs._baselines import tune_independent, tune_static
from policies.dvs._cost_tree import cost_tree
from policies.dvs._model import Model, Rule, States, apply_rules, describe_machine
from policies.dvs._objective import Objective
from policies.dvs._samples import SAMPLE, Domains, Ints, Samples, actions, domains_of, take_samples
from policies.dvs._states import UNCOVERED, fill_table, make_states, make_table
from policies.dvs.independent import Independent
from simulator import InputError, Machine
from simulator.plugins import Count, Source, setting

MOST_RATE_BINS = 2048


class Training(Objective):
    """The defaults are the paper's method."""

    learner: Literal["ripper", "tree", "logistic", "network", "cost-tree"] = setting(
        "ripper", "The first four approximate the table; cost-tree learns from the samples"
    )
    sample: Count = setting(SAMPLE, "Instructions in a sample", ge=100, le=10**12)
    cpi_bins: int = setting(11, "Bins of cycles per instruction", ge=1)
    l2pi_bins: int = setting(8, "Bins of L2 accesses per instruction", ge=1)
    mpi_bins: int = setting(1, "Bins of memory reads per instruction, which the paper lacks", ge=1)
    attempts: int = setting(1, "Seeds to try, keeping the least error on the table", ge=1, le=100)

    @property
    def goal(self) -> Objective:
        return Objective(**self.model_dump(include={*Objective.model_fields} - {*self.unused()}))

    @property
    def bins(self) -> dict[str, int]:
        bins = {"cpi": self.cpi_bins, "l2pi": self.l2pi_bins, "mpi": self.mpi_bins}
        if math.prod(bins.values()) > MOST_RATE_BINS:
            raise InputError(f"the numbers of bins multiply to more than {MOST_RATE_BINS:,}")
        return bins

    def unused(self) -> dict[str, str]:
        seedless = self.learner in ("logistic", "cost-tree")
        return super().unused() | ({"attempts": "every seed gives the same"} if seedless else {})


def train(
    sources: Sequence[Source],
    machine: Machine | str = "mcd",
    training: Training | None = None,
    **options: Any,
) -> Model:
    """Sample each program, and learn from them all. The keywords are those of `simulate`."""
    training = training or Training()
    programs = [take_samples(source, machine, training.sample, **options) for source in sources]
    return learn(programs, training, options.get("seed", 0))


def learn(
    programs: Sequence[Samples],
    training: Training | None = None,
    seed: int = 0,
    independent: Independent | None = None,
) -> Model:
    """`independent` saves tuning that baseline again, for the same programs and objective."""
    training = training or Training()
    if not programs:
        raise InputError("training needs at least one program")
    machine, length = describe_machine(programs[0].machine), programs[0].length
    if any((describe_machine(p.machine), p.length) != (machine, length) for p in programs):
        raise InputError("all samples must be of one length, and from one machine")
    domains, goal = domains_of(programs[0].machine), training.goal
    states = make_states(programs, training.bins, domains)
    table = make_table(programs, states, goal)
    fit = _Fit(programs, training, domains, states, table)
    attempts = [fit.attempt((seed + n) % 2**32) for n in range(training.attempts)]
    error, count, rules, predictions = min(attempts, key=lambda attempt: attempt[:2])
    taken, bins = sum(len(p.joules) for p in programs), math.prod(training.bins.values())
    if taken < bins:
        logging.getLogger("archsim.dvs").warning(
            "only %d samples for %d bins: train on longer runs, or lower train.sample", taken, bins
        )
    report = {
        "programs": [samples.name for samples in programs],
        "samples": taken,
        "states": len(table),
        "states_covered": int((table != UNCOVERED).sum()),
        "rule_error": error,
    }
    return Model(
        format="archsim dvs rules",
        version=1,
        machine=machine,
        domains=domains,
        sample=length,
        goal=goal,
        learner=training.learner,
        states=states,
        table=fill_table(table, states, len(actions(domains))).tolist(),
        rules=rules,
        predictions=predictions,
        static=tune_static(programs, goal),
        independent=independent or tune_independent(programs, goal),
        report=report | ({"rule_count": count} if rules else {}),
    )


class _Fit:
    def __init__(
        self,
        programs: Sequence[Samples],
        training: Training,
        domains: Domains,
        states: States,
        table: Ints,
    ) -> None:
        self.programs, self.training, self.domains, self.states = (
            programs,
            training,
            domains,
            states,
        )
        self.actions = actions(domains)
        (self.covered,) = np.nonzero(table != UNCOVERED)
        self.best = table[self.covered]
        self.bins = np.column_stack(np.unravel_index(self.covered, states.shape))

    def attempt(self, seed: int) -> tuple[float | None, int, Any, list[int] | None]:
        """The share of covered states that it gets wrong, its size, and its rules or table."""
        learner = self.training.learner
        if learner == "cost-tree":
            rules = cost_tree(self.programs, self.domains, self.training.goal, seed)
            return None, sum(map(len, rules.values())), rules, None
        wanted = {p: np.array([a[p] for a in self.actions])[self.best] for p in self.domains}
        if learner in ("ripper", "tree"):
            induce = getattr(_learners, learner)
            rules = {p: induce(self.states, self.bins, wanted[p], seed) for p in wanted}
            return self._error(self._apply(rules)), sum(map(len, rules.values())), rules, None
        columns = [
            _learners.predict(learner, self.states, self.bins, wanted[p], seed) for p in wanted
        ]
        rows = (dict(zip(wanted, row, strict=True)) for row in zip(*columns, strict=True))
        predictions = list(map(self.actions.index, rows))
        return self._error(predictions), 0, None, predictions

    def _apply(self, rules: dict[str, list[Rule]]) -> list[int]:
        """To the least value in each state."""
        edges = self.states.edges
        corners = itertools.product(*([0, *each] for each in edges.values()))
        states = (dict(zip(edges, corner, strict=True)) for corner in corners)
        return [self.actions.index(apply_rules(rules, state)) for state in states]

    def _error(self, predictions: list[int]) -> float:
        return float(np.mean(np.array(predictions)[self.covered] != self.best))
