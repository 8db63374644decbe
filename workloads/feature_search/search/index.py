"""A hash index of chromosomes, with chaining so that entries can leave and never move."""

from typing import NamedTuple

import numpy as np
from numba import njit

from simulator.compiler import Vector
from simulator.threads import compute

ABSENT = -1


class Index(NamedTuple):
    """Links hold an entry's number plus one, so that pages of zeros are empty and cost nothing."""

    keys: Vector[np.int64]  # [entry]; 0, the empty subset, marks a free entry
    links: Vector[np.int32]  # [entry]: the next in its bucket
    heads: Vector[np.int32]  # [bucket]


def make_index(entries: int) -> Index:
    buckets = min(2 << entries.bit_length(), 2**20)
    return Index(
        np.zeros(entries, np.int64), np.zeros(entries, np.int32), np.zeros(buckets, np.int32)
    )


@njit
def scramble(value: int) -> int:
    """63 well-mixed bits of a word: the SplitMix64 finaliser."""
    bits = np.uint64(value)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)))


@njit(forceinline=True)
def _bucket(index: Index, key: int) -> int:
    compute(index.heads, integer=10, multiply=2)
    return scramble(key) & (len(index.heads) - 1)


@njit(forceinline=True)
def find(index: Index, key: int) -> int:
    """The entry that holds a key, or `ABSENT`."""
    entry = index.heads[_bucket(index, key)] - 1
    while entry != ABSENT and index.keys[entry] != key:
        entry = index.links[entry] - 1
        compute(index.links, integer=5)
    return entry


@njit(forceinline=True)
def put(index: Index, entry: int, key: int) -> None:
    """Store a key in a free entry."""
    bucket = _bucket(index, key)
    index.keys[entry] = key
    index.links[entry] = index.heads[bucket]
    index.heads[bucket] = entry + 1


@njit(forceinline=True)
def remove(index: Index, entry: int) -> None:
    """Free an entry that holds a key."""
    bucket = _bucket(index, index.keys[entry])
    index.keys[entry] = 0
    before = index.heads[bucket] - 1
    if before == entry:
        index.heads[bucket] = index.links[entry]
        return
    while index.links[before] - 1 != entry:
        before = index.links[before] - 1
    index.links[before] = index.links[entry]
