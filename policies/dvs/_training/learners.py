"""Learners that approximate the state table, one part's frequency at a time."""

import collections
import contextlib
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from policies.dvs._training.model import Rule, States
from policies.dvs._training.samples import Floats, Ints

HIDDEN_UNITS = 32


class Test(NamedTuple):
    """`name >= bound` if it holds, and `name < bound` if not."""

    name: str
    bound: float
    holds: bool = True


def make_rule(tests: Sequence[Test], frequency: int) -> Rule:
    """Of several bounds on one side of a feature, only the tightest is kept."""
    at_least = {t.name: t.bound for t in sorted(tests) if t.holds}
    below = {t.name: t.bound for t in sorted(tests, reverse=True) if not t.holds}
    return Rule(at_least=at_least, below=below, frequency=frequency)


def _thresholds(states: States, bins: Ints) -> tuple[list[Test], Any]:
    """A boolean column for each edge, so that a rule can take a range of bins in one test."""
    tests = [Test(name, edge) for name, edges in states.edges.items() for edge in edges]
    above = [bins[:, [axis]] > np.arange(count - 1) for axis, count in enumerate(states.shape)]
    return tests, np.hstack(above)


@contextlib.contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """wittgenstein seeds the global generators, and warns of each rule set that is empty."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with warnings.catch_warnings(record=True, action="ignore"):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def ripper(states: States, bins: Ints, wanted: Ints, seed: int) -> list[Rule]:
    """The top frequency against the rest, and so on downwards. The lowest is the default.

    It takes each bound to be a feature of its own, so it may give a rule that another covers.
    """
    import pandas as pd
    from wittgenstein import RIPPER

    tests, columns = _thresholds(states, bins)
    frame = pd.DataFrame(columns, columns=list(map(str, range(len(tests)))))
    lowest, *others = np.unique(wanted).tolist()
    rules = []
    for frequency in reversed(others):
        left = wanted <= frequency
        learner = RIPPER(prune_size=1 / 3, random_state=seed)  # Rusu et al. prune on a third
        with _leaving_no_trace():
            learner.fit(
                frame[left].reset_index(drop=True), wanted[left] == frequency, pos_class=True
            )
        kept: list[Rule] = []
        for grown in learner.ruleset_.rules:
            found = [tests[int(c.feature)]._replace(holds=bool(c.val)) for c in grown.conds]
            rule = make_rule(found, frequency)
            if not any(other.covers(rule) for other in kept):
                kept = [*(other for other in kept if not rule.covers(other)), rule]
        rules += kept
    return [*rules, Rule(frequency=lowest)]


def tree(states: States, bins: Ints, wanted: Ints, seed: int) -> list[Rule]:
    from sklearn.tree import DecisionTreeClassifier

    tests, columns = _thresholds(states, bins)
    # A split must do about as much good as getting one more state right.
    learner = DecisionTreeClassifier(ccp_alpha=1 / len(wanted), random_state=seed)
    fitted = learner.fit(columns, wanted).tree_
    choices = learner.classes_[fitted.value[:, 0].argmax(axis=1)]
    return tree_rules(
        fitted, {n: tests[f] for n, f in enumerate(fitted.feature) if f >= 0}, choices
    )


def tree_rules(fitted: Any, splits: Mapping[int, Test], choices: Ints) -> list[Rule]:
    """A rule for each largest subtree that makes one choice. The commonest is the default."""

    def walk(node: int, path: list[Test]) -> list[Rule]:
        if node not in splits:
            return [make_rule(path, int(choices[node]))]
        rules = walk(fitted.children_left[node], [*path, splits[node]._replace(holds=False)])
        rules += walk(fitted.children_right[node], [*path, splits[node]])
        agree = len({rule.frequency for rule in rules}) == 1
        return [make_rule(path, rules[0].frequency)] if agree else rules

    rules = walk(0, [])
    default = collections.Counter(rule.frequency for rule in rules).most_common(1)[0][0]
    return [*(rule for rule in rules if rule.frequency != default), Rule(frequency=default)]


def predict(learner: str, states: States, bins: Ints, wanted: Ints, seed: int) -> Floats:
    """The frequency for every state, by logistic regression or a neural network."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    every = _thresholds(states, np.argwhere(np.ones(states.shape)))[1]
    if len(set(wanted)) == 1:
        return np.full(len(every), wanted[0])
    classifier = (
        LogisticRegression(max_iter=1000)
        if learner == "logistic"
        else MLPClassifier([HIDDEN_UNITS], solver="lbfgs", max_iter=1000, random_state=seed)
    )
    return classifier.fit(_thresholds(states, bins)[1], wanted).predict(every)
