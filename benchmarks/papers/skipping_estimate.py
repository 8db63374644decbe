"""The miss-skipping paper's own way to its savings: hit rates times latencies."""

from collections.abc import Mapping

from simulator import Machine

MEMORY_CYCLES = 100  # its Table I: a controller latency of 20, times a bus multiplier of 5


def estimate(
    stats: Mapping[str, float], machine: Machine, scenario: str, ratio: float
) -> tuple[float, float]:
    """The shares of data-access cost and of time saved, from a run without skipping.

    A skipped access costs nothing, and the ratio is a share of all accesses. The paper does not say
    how it got from cost to time: here every other instruction adds one cycle.
    """
    l1, l2 = machine.caches["l1d"].latency, machine.caches["l2"].latency
    levels = [
        (stats["l1d.hits"], l1),
        (stats["l1d.misses"] - stats["l2.misses"], l1 + l2),
        (stats["l2.misses"], l1 + l2 + MEMORY_CYCLES),
    ]
    cost = sum(count * cycles for count, cycles in levels)
    saved, left = 0.0, ratio * sum(count for count, _ in levels)
    for count, cycles in reversed(levels) if scenario == "dasm" else levels:
        taken = ratio * count if scenario == "random" else min(count, left)
        saved, left = saved + taken * cycles, left - taken
    others = stats["instructions"] - stats["loads"] - stats["stores"]
    return saved / cost, saved / (cost + others)
