"""The settings of a core and its TLBs."""

from typing import Literal, Self

import pydantic

from simulator.settings.groups import Settings, setting
from simulator.settings.units import Bytes, Hertz


class CoreSettings(Settings):
    model: Literal["in-order", "out-of-order"] = setting(
        "in-order", "An in-order core waits for every load"
    )
    frequency: Hertz = setting(2 * 10**9, "Clock frequency", ge=10**6, le=10**11)
    width: int = setting(1, "Instructions issued per cycle", ge=1, le=64)
    reorder_buffer: int = setting(128, "Instructions in flight", ge=1, le=4096)
    load_queue: int = setting(48, "Loads in flight", ge=1, le=1024)
    store_buffer: int = setting(8, "Stores in flight", ge=1, le=1024)
    multiply_latency: int = setting(3, "Cycles for an integer multiply", ge=1, le=1000)
    divide_latency: int = setting(20, "Cycles for an integer divide", ge=1, le=1000)
    float_latency: int = setting(4, "Cycles for a floating add or multiply", ge=1, le=1000)
    float_divide_latency: int = setting(15, "Cycles for a floating divide", ge=1, le=1000)
    branch_predictor: Literal["perfect", "bimodal", "gshare"] = setting(
        "perfect", "Used where the source marks branches"
    )
    predictor_entries: int = setting(16384, "Two-bit counters in the predictor", ge=1, le=2**24)
    history_bits: int = setting(14, "Outcomes that gshare remembers", ge=1, le=32)
    misprediction_penalty: int = setting(12, "Cycles to refill the pipeline", ge=0, le=1000)

    def unused(self) -> dict[str, str]:
        unused: dict[str, str] = {}
        if self.model == "in-order":
            unused |= dict.fromkeys(["reorder_buffer", "load_queue"], "the core is in-order")
        if self.branch_predictor != "gshare":
            unused["history_bits"] = "the branch predictor is not gshare"
        if self.branch_predictor == "perfect":
            keys = ["predictor_entries", "misprediction_penalty"]
            unused |= dict.fromkeys(keys, "the branch predictor is perfect")
        return unused


class TlbSettings(Settings):
    page: Bytes = setting(4096, "Page size, a power of two", ge=64, le=2**30)
    l1_entries: int = setting(64, "Entries in each of the two first-level TLBs", ge=1, le=2**16)
    l1_ways: int = setting(4, "Their associativity", ge=1)
    l2_entries: int = setting(1536, "Entries in the unified second level", ge=1, le=2**16)
    l2_ways: int = setting(12, "Its associativity", ge=1)
    l2_latency: int = setting(8, "Core cycles to look in the second level", ge=0, le=10_000)
    walk_latency: int = setting(100, "Core cycles for a page walk", ge=0, le=100_000)

    @pydantic.model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if self.page & (self.page - 1):
            raise ValueError(f"page = {self.page} is not a power of two")
        if self.l1_entries % self.l1_ways or self.l2_entries % self.l2_ways:
            raise ValueError("each level's entries must be a multiple of its ways")
        return self
