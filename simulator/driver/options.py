"""The options of a run, as opposed to the settings of its machine."""

from typing import Self

import pydantic

from simulator.settings.groups import Settings, setting
from simulator.settings.units import Count

MOST_STEPS = 2**60
MOST_LOGGED_STEPS = 10**6


class Options(Settings):
    """Lengths are per thread: in instructions, or in accesses where the source has none."""

    functional: bool = setting(False, "Counts only, with no time")
    fast_forward: Count = setting(0, "Steps passed over", le=MOST_STEPS)
    warmup: Count = setting(0, "Steps then simulated but not counted", le=MOST_STEPS)
    limit: Count | None = setting(None, "Steps then measured", le=MOST_STEPS)
    run_once: bool = setting(False, "In a mix, a finished program leaves its cores idle")
    ignore_sizes: bool = setting(False, "Never split an access across lines")
    seed: int = setting(0, "Seeds every random choice", ge=0, lt=2**63)
    interval: Count | None = setting(None, "Also keep statistics every so many steps", gt=0)
    miss_causes: bool = setting(False, "Split each cache's misses by cause")
    top_pcs: int | None = setting(None, "List so many PCs that miss most in each cache", ge=1)
    profile: bool = setting(False, "Also count by function and by source line")
    log_accesses: tuple[Count, Count] | None = setting(
        None, "Log each access from one measured step up to another"
    )

    @pydantic.model_validator(mode="after")
    def _check_window(self) -> Self:
        first, end = self.log_accesses or (0, 1)
        if not first < end <= first + MOST_LOGGED_STEPS:
            raise ValueError(f"log_accesses must span from 1 to {MOST_LOGGED_STEPS:,} steps")
        return self
