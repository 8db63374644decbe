"""A cache takes only the readings that its prefetcher's code can reach, however it does so."""

import sys

import numba
import pytest

from simulator import Machine, Simulation
from simulator.plugins import Prefetcher, register
from tests.engine.helpers import A, B, Records, cache

helpers = sys.modules[__name__]


@numba.njit
def cycle_of(prefetcher):
    return prefetcher.current_cycle()


class ThroughModule(Prefetcher):
    cycle = register()

    def on_access(self, access):
        self.cycle = helpers.cycle_of(self)


def enclosing(read):
    class ThroughClosure(ThroughModule):
        def on_access(self, access):
            self.cycle = read(self)

    return ThroughClosure


class ByName(ThroughModule):
    def on_access(self, access):
        self.cycle = getattr(self, "current_cycle")()  # noqa: B009


@pytest.mark.parametrize("prefetcher", [ThroughModule, enclosing(cycle_of), ByName])
def test_the_clock_runs_for_code_that_reads_it_indirectly(prefetcher):
    l1d = cache(1, 2, latency=10, prefetcher=prefetcher)
    simulation = Simulation(Records([("r", A), ("r", B)]), Machine(l1d=l1d, memory={"latency": 90}))
    simulation.run()
    assert simulation.tables("l1d.prefetcher")["cycle"] == 100 + 10  # a miss, then a look-up
