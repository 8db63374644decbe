"""The protocol's table is what runs: no cell of it can be changed without effect."""

import numpy as np
import pytest

from simulator import Machine, simulate
from simulator.engine.coherence import protocol
from simulator.plugins import Kind
from tests.engine.helpers import Records, cache

ACTIONS = [protocol.GET_S, protocol.GET_M, protocol.SUPPLY, protocol.WRITE_BACK]


def contending_threads():
    rng = np.random.default_rng(0)
    kinds = [Kind.LOAD] * 5 + [Kind.STORE] * 2 + [Kind.COPY_BACK]
    lines = rng.integers(12, size=(3, 600)).tolist()
    return Records(*([(rng.choice(kinds), 64 * line) for line in own] for own in lines))


def statistics(name, source):
    """On one private level, and on two with a shared one below."""
    one = Machine(cores=3, l1d=cache(1, 3), coherence={"protocol": name})
    three = one.set({"l2": cache(1, 5), "l3": cache(1, 4)})
    return [simulate(source, machine).stats for machine in (one, three)]


def own_rows(name):
    """MOESI's, and those in which each other protocol differs from the one that it extends."""
    base = {"moesi": {}, "mesi": protocol.MOESI}.get(name, protocol.MESI)
    return [(name, key) for key, row in protocol.PROTOCOLS[name].items() if base.get(key) != row]


@pytest.mark.parametrize(
    ("name", "key"), [r for name in protocol.PROTOCOLS for r in own_rows(name)]
)
def test_each_cell_changes_the_statistics_or_is_refused(monkeypatch, name, key):
    rules, source = protocol.PROTOCOLS[name], contending_threads()
    after, actions = rules[key]
    states = {protocol.INVALID} | {state for state, _ in rules.values()}
    wrong = [(state, actions) for state in states - {after}]
    wrong += [(after, actions ^ action) for action in ACTIONS]
    right = statistics(name, source)
    for row in wrong:
        monkeypatch.setitem(protocol.PROTOCOLS, name, rules | {key: row})
        try:
            protocol.build_protocol(protocol.PROTOCOLS[name])
        except ValueError:
            continue
        assert statistics(name, source) != right, row


@pytest.mark.parametrize("state", [protocol.SHARED, protocol.MODIFIED])
def test_a_line_cannot_outlive_its_eviction(state):
    with pytest.raises(ValueError, match="cannot follow"):
        protocol.build_protocol(
            protocol.MOESI | {(state, protocol.EVICT): (state, protocol.NOTHING)}
        )
