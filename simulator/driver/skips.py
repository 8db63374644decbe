"""The statistics of miss skipping."""

from collections.abc import Iterator
from typing import Any

from simulator.driver.meters import Meter
from simulator.results.statistic import Statistic

STATISTICS = [
    Statistic("skip.marked", "Skippable loads"),
    Statistic("skip.candidates", "Those that the policy named; a whole line counts once"),
    Statistic("skip.skipped", "Those skipped"),
    Statistic("skip.reached", "The ratio that was reached: `skipped` / `marked`"),
]
COUNTED = ("marked", "candidates", "skipped")


class SkipMeter(Meter):
    def counters(self) -> dict[str, Any]:
        budgets = self.simulation.chip.skipper.budgets
        return {f"skip.{name}": int(budgets.column(name).sum()) for name in COUNTED}

    def statistics(self, counts: dict[str, Any], stats: dict[str, float]) -> dict[str, float]:
        marked, skips = counts["skip.marked"], bool(self.simulation.machine.skip)
        known = {"skip.marked": marked, "skip.skipped": counts["skip.skipped"]}
        if skips:
            known["skip.candidates"] = counts["skip.candidates"]
        if marked:
            known["skip.reached"] = counts["skip.skipped"] / marked
        return known if marked or skips else {}

    def notes(self) -> Iterator[str]:
        if self.simulation.machine.skip and not self.counters()["skip.marked"]:
            yield "The source marks no load as skippable, so the skip settings had no effect."
