"""A governor that knows the future: the reference that Rusu et al. measure against."""

from typing import Any, ClassVar

from pydantic import PrivateAttr

from policies.dvs._training.objective import Objective
from policies.dvs._training.samples import SAMPLE, actions, domains_of, samples_of
from policies.dvs._training.schedule import Schedule
from simulator import InputError
from simulator.plugins import Frequencies, Governor, Interval, Period, setting


class Clairvoyant(Governor, Objective):
    """The best levels for each interval, found by first running at all of them.

    Unlike the reference in a comparison, it pays for its changes of level.
    """

    interval: ClassVar[str | None] = f"{SAMPLE} instructions"

    whole_run: bool = setting(False, "Choose for the run's total, not for each interval's own")

    _schedule: Schedule = PrivateAttr()

    def start(self, run: Any) -> Frequencies:
        length, unit = Period.parse(run.machine.dvs.interval or self.interval)
        if unit != "instructions":
            raise InputError("dvs.interval must be in instructions, so that the runs align")
        samples, every = samples_of(run, length), actions(domains_of(run.machine))
        chosen = self.best_overall(samples) if self.whole_run else self.local_clairvoyant(samples)
        self._schedule = Schedule(sample=length, plan=[every[action] for action in chosen])
        return self._schedule.start(run)

    def decide(self, interval: Interval) -> Frequencies:
        return self._schedule.decide(interval)
