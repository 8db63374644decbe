"""Small programs and machines for the tests of energy and DVS."""

import numpy as np

from simulator import Machine
from simulator.plugins import Governor, Kind, setting
from tests.engine.helpers import Records
from traces import from_arrays

MHZ = 10**6


def arithmetic(count):
    """A record for each instruction, so that a pause can come between any two."""
    return Records([("c", 1)] * count)


def bare(changes=()):
    """One core, no caches, and every figure zero until a test sets it."""
    energy = {"memory": False, "instruction_pj": 0, "cycle_pj": 0, "core_leakage_mw": 0}
    return Machine(energy=energy).set(dict(changes))


class Script(Governor):
    """Gives its choices in turn, and then no more."""

    choices: list[dict[str, str]] = setting(..., "One for each interval")

    def decide(self, interval):
        return self.choices[interval.number] if interval.number < len(self.choices) else None


class Restless(Governor):
    """Moves every domain in every interval, depending on all that it is told."""

    def decide(self, interval):
        seen = interval.number + sum(interval.total)
        return {
            name: d.frequencies[seen % len(d.frequencies)] for name, d in interval.domains.items()
        }


def phased(*phases, seed=0, length=20_000):
    """Phases that are bound by the core, the L2 or memory of `mcd`."""
    footprints = {"core": 2**9, "l2": 2**17, "memory": 2**30}
    random = np.random.default_rng(seed)
    address = np.concatenate([random.integers(footprints[p], size=length) for p in phases]) & ~7
    return from_arrays(address, Kind.LOAD, 8, name="-".join(phases))
