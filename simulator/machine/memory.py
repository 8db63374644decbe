"""The settings of coherence and of plain memory."""

from typing import Annotated, Any, Literal

import pydantic

from simulator.settings.groups import Settings, setting
from simulator.settings.units import FEMTOSECONDS, format_femtoseconds, parse_femtoseconds


class CoherenceSettings(Settings):
    protocol: Literal["moesi", "mesi", "msi", "mesif"] = setting(
        "moesi", "Keeps private caches coherent"
    )
    directory_latency: int = setting(10, "Cycles for the directory to act", ge=0, le=10_000)
    message_latency: int = setting(10, "Cycles per message, without a mesh", ge=0, le=10_000)


def _cycles_or_time(value: Any) -> int | str:
    if str(value).strip().isdecimal():
        latency, limit = int(value), 10**6
    else:
        latency, limit = parse_femtoseconds(value), FEMTOSECONDS // 1000
    if latency > limit:
        raise ValueError(f"{value!r} is over the limit of a million cycles or 1ms")
    return latency if limit == 10**6 else format_femtoseconds(latency)


class MemorySettings(Settings):
    latency: Annotated[int | str, pydantic.BeforeValidator(_cycles_or_time)] = setting(
        "50ns", "Of a read without DRAM: a time, or a number of core cycles"
    )
    page_mapping: Literal["identity", "first-touch"] = setting(
        "identity", "Give each program's pages scattered frames; they are 4 KiB, or `tlb.page`"
    )

    def femtoseconds(self, core_period: int) -> int:
        if isinstance(self.latency, int):
            return self.latency * core_period
        return parse_femtoseconds(self.latency)
