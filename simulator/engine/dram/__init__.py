"""Event-driven DRAM: channels of banks, each behind a controller that reorders requests."""

from simulator.engine.dram.system import (
    Dram,
    build_dram,
    channel_of,
    flush_writes,
    row_is_open,
    step,
    submit,
)

__all__ = ["Dram", "build_dram", "channel_of", "flush_writes", "row_is_open", "step", "submit"]
