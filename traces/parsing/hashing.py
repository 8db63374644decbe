"""Multiplicative hashing, for the small tables that compiled code keeps."""

from simulator.compiler import inlined, shift_right

MULTIPLIER = 0x1E3779B97F4A7C15  # the golden ratio's fraction, less its top bit


@inlined
def bucket_of(key: int, bits: int) -> int:
    return shift_right(key * MULTIPLIER, 64 - bits)
