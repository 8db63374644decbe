"""A governor that follows a plan."""

from typing import Any

from simulator.plugins import Frequencies, Governor, Interval, Period, setting


class Schedule(Governor):
    """Given frequencies for each sample in turn."""

    sample: int = setting(..., "Instructions in a sample")
    plan: list[dict[str, int]] = setting(..., "The frequencies of each")

    def start(self, run: Any) -> Frequencies:
        return self.plan[0]

    def period(self) -> Period:
        return Period(self.sample, "instructions")

    def decide(self, interval: Interval) -> Frequencies:
        return self.plan[min(interval.number + 1, len(self.plan) - 1)]
