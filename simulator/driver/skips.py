"""The statistics of miss skipping."""

import math
from collections.abc import Iterator
from typing import Any

from simulator.driver.run import Meter
from simulator.engine.core.state import Core
from simulator.results.definitions import Statistic

STATISTICS = [
    Statistic("skip.marked", "Skippable loads"),
    Statistic("skip.candidates", "Those that the policy named; a whole line counts once"),
    Statistic("skip.skipped", "Those skipped"),
    Statistic("skip.reached", "The ratio that was reached: `skipped` / `marked`"),
]
SHORT = 0.95
COUNTED = ("marked", "candidates", "skipped")


class SkipMeter(Meter):
    def core_counters(self, core: Core) -> dict[str, Any]:
        return {f"skip.{name}": getattr(core.skipper, name) for name in COUNTED}

    def statistics(self, counts: dict[str, Any], stats: dict[str, float]) -> dict[str, float]:
        marked, skips = counts["skip.marked"], bool(self.run.machine.skip)
        known = {"skip.marked": marked, "skip.skipped": counts["skip.skipped"]}
        if skips:
            known["skip.candidates"] = counts["skip.candidates"]
        if marked:
            known["skip.reached"] = counts["skip.skipped"] / marked
        return known if marked or skips else {}

    def notes(self) -> Iterator[str]:
        if not (settings := self.run.machine.skip):
            return
        counts = self.run.counts().total()
        marked, skipped = counts["skip.marked"], counts["skip.skipped"]
        allowed = settings.ratio * marked
        if not marked:
            yield "The source marks no load as skippable, so the skip settings had no effect."
        elif settings.policy != "none" and not counts["skip.candidates"]:
            yield f"{settings.policy} found no candidate, so no load was skipped."
        elif (
            settings.share_of == "marked"
            and settings.policy != "none"
            and skipped < SHORT * allowed - 3 * math.sqrt(allowed)  # beyond chance
        ):
            yield (
                f"{settings.policy} found too few candidates, and skipped {skipped / marked:.2%} "
                f"of marked loads where skip.ratio allowed {settings.ratio:.2%}."
            )
