"""The best that can be done without ever changing level."""

from typing import Any, ClassVar

from policies.dvs._training.objective import Objective
from policies.dvs._training.samples import SAMPLE, actions, domains_of, samples_of
from simulator.plugins import Frequencies, Governor


class BestStatic(Governor, Objective):
    """The best fixed levels for this very run, found by first running it at all of them."""

    interval: ClassVar[str | None] = None

    def start(self, run: Any) -> Frequencies:
        best = self.best_static(samples_of(run, SAMPLE))
        return actions(domains_of(run.machine))[best]
