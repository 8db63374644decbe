"""Figures for a sweep's table and for a single run.

Each call returns a matplotlib `Figure`, made without pyplot, or draws on the `ax` that it is given.
"""

from simulator.results.plots.sweep import bars, curves, stacks, trade_off

__all__ = ["bars", "curves", "stacks", "trade_off"]
