"""A small set-associative table of records with LRU, for a policy's own use."""

import functools
from typing import Any, Final

import numpy as np

from simulator.compiler import Struct, Vector
from simulator.compiler.checking import WideArray
from simulator.compiler.structs import array_hint

# The fields that every entry has before its own.
bookkeeping = [("key", np.int64), ("valid", np.bool_)]


class LruTable(Struct):
    """What `lru_table` gives a hook. An entry is a reference, which the next insert may reuse.

    `entries[set, way]` reaches any entry, and has its `key` and `valid` to read.
    """

    sets: Final[int]
    ways: Final[int]
    # An entry's slot is `set * ways + way`. So that a wide set costs no more than a narrow one, the
    # valid slots are chained by a hash of their keys, and each set's are in a ring by their use.
    keys: Vector[np.int64]
    buckets: Vector[np.int32]
    chain: Vector[np.int32]
    oldest: Vector[np.int32]  # by set; empty ways come first
    newer: Vector[np.int32]
    older: Vector[np.int32]
    # Each subclass gives the types of these.
    entries: Any
    blank: Any  # one entry, as it starts

    def find(self, key: int) -> Any:
        """The key's entry, which becomes the most recent, or None."""
        index, slot = self.set_of(key), self._slot_of(key)
        if slot < 0:
            return None
        self._use(index, slot)
        return self.entries[index, slot - index * self.ways]

    def peek(self, key: int) -> Any:
        """As `find`, but the order stays as it is."""
        index, slot = self.set_of(key), self._slot_of(key)
        if slot < 0:
            return None
        return self.entries[index, slot - index * self.ways]

    def insert(self, key: int) -> Any:
        """A fresh entry for the key, in place of its own or else of the least recent."""
        index, slot = self.set_of(key), self._slot_of(key)
        if slot < 0:
            slot, bucket = self.oldest[index], self._hash(key)
            if self.entries[index, slot - index * self.ways].valid:
                self._unchain(slot)
            self.keys[slot], self.chain[slot], self.buckets[bucket] = (
                key,
                self.buckets[bucket],
                slot,
            )
        self._use(index, slot)
        self.entries[index, slot - index * self.ways] = self.blank[0]
        entry = self.entries[index, slot - index * self.ways]
        entry.key, entry.valid = key, True
        return entry

    def victim(self, key: int) -> Any:
        """The entry of another key that `insert` would replace, or None."""
        index = self.set_of(key)
        entry = self.entries[index, self.oldest[index] - index * self.ways]
        if not entry.valid or self._slot_of(key) >= 0:
            return None
        return entry

    def remove(self, key: int) -> None:
        """Empty the key's way, if it has one."""
        index, slot = self.set_of(key), self._slot_of(key)
        if slot >= 0:
            self._unchain(slot)
            self._use(index, slot)
            self.oldest[index] = slot  # in a ring, that is where the newest is
            self.entries[index, slot - index * self.ways] = self.blank[0]

    def set_of(self, key: int) -> int:
        return key % self.sets if self.sets & (self.sets - 1) else key & (self.sets - 1)

    def _hash(self, key: int) -> int:
        folded = (key ^ key >> 31) & (2**31 - 1)
        return (folded * 0x9E3779B1 & (2**32 - 1)) * len(self.buckets) >> 32

    def _slot_of(self, key: int) -> int:
        slot = self.buckets[self._hash(key)]
        while slot >= 0 and self.keys[slot] != key:
            slot = self.chain[slot]
        return slot

    def _unchain(self, slot: int) -> None:
        bucket = self._hash(self.keys[slot])
        before = self.buckets[bucket]
        if before == slot:
            self.buckets[bucket] = self.chain[slot]
            return
        while self.chain[before] != slot:
            before = self.chain[before]
        self.chain[before] = self.chain[slot]

    def _use(self, index: int, slot: int) -> None:
        oldest, older, newer = self.oldest[index], self.older[slot], self.newer[slot]
        if slot == oldest:
            self.oldest[index] = newer
        elif newer != oldest:
            self.newer[older], self.older[newer] = newer, older
            newest = self.older[oldest]
            self.newer[newest] = self.older[oldest] = slot
            self.older[slot], self.newer[slot] = newest, oldest


@functools.cache
def _table_class(entries: Any, blank: Any) -> Any:
    return type("LruTable", (LruTable,), {"__annotations__": {"entries": entries, "blank": blank}})


def build_lru_table(blank: Any, sets: int, ways: int) -> Any:
    slots = np.arange(sets * ways, dtype=np.int32).reshape(sets, ways)
    arrays = {
        "entries": np.zeros((sets, ways), blank.dtype),
        "blank": blank.reshape(1),
        "keys": np.zeros(sets * ways, np.int64),
        "buckets": np.full(8 * sets * ways, -1, np.int32),
        "chain": np.zeros(sets * ways, np.int32),
        "oldest": slots[:, 0].copy(),
        "newer": np.roll(slots, -1, axis=1).ravel(),
        "older": np.roll(slots, 1, axis=1).ravel(),
    }
    arrays["entries"][...] = blank
    cls = _table_class(array_hint(arrays["entries"]), array_hint(arrays["blank"]))
    return cls(sets=sets, ways=ways, **{k: array.view(WideArray) for k, array in arrays.items()})
