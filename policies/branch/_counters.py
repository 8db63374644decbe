"""Signed saturating counters, which predict taken from zero up."""

from simulator.compiler import inlined


@inlined
def nudged(counter: int, up: bool, bits: int) -> int:
    limit = 1 << (bits - 1)
    return min(max(counter + 2 * up - 1, -limit), limit - 1)


@inlined
def strength(counter: int) -> int:
    """0 for the two weakest values, and one more for each step outwards."""
    return counter if counter >= 0 else -counter - 1
