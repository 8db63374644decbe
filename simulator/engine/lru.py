"""A small set-associative table with LRU replacement: a TLB, a walk cache or a BTB."""

from typing import Final

import numpy as np

from simulator.compiler import NONE, Struct, Vector, inlined, likely, remainder


class LruTable(Struct):
    """Each set is kept in order of use, the latest first. So a hit's place is its set's first."""

    sets: Final[int]
    mask: Final[int]  # or NONE, if the sets are not a power of two
    ways: Final[int]
    keys: Vector[np.int64]
    values: Vector[np.int64]


def build_lru(entries: int, ways: int) -> LruTable:
    keys, values = np.full(entries, NONE), np.zeros(entries, np.int64)
    sets = entries // ways
    mask = NONE if sets & (sets - 1) else sets - 1
    return LruTable(sets=sets, mask=mask, ways=ways, keys=keys, values=values)


@inlined
def _first_of_set(table: LruTable, key: int) -> int:
    index = key & table.mask if likely(table.mask != NONE) else remainder(key, table.sets)
    return index * table.ways


@inlined
def _promote(table: LruTable, first: int, place: int, key: int, value: int) -> int:
    for each in range(first, place + 1):
        table.keys[each], key = key, table.keys[each]
        table.values[each], value = value, table.values[each]
    return first


@inlined
def is_latest(table: LruTable, key: int) -> bool:
    """Whether a key is there, and using it would change nothing."""
    return table.keys[_first_of_set(table, key)] == key


@inlined
def recall(table: LruTable, key: int) -> int:
    """The place of a key's value, or NONE. It holds until the set is next used."""
    first = _first_of_set(table, key)
    if likely(table.keys[first] == key):
        return first
    for place in range(first + 1, first + table.ways):
        if table.keys[place] == key:
            return _promote(table, first, place, key, table.values[place])
    return NONE


@inlined
def remember(table: LruTable, key: int, value: int) -> int:
    """Add a key that is absent, in place of its set's least recent, and return its place."""
    first = _first_of_set(table, key)
    return _promote(table, first, first + table.ways - 1, key, value)
