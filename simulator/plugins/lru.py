"""A small set-associative table of records with LRU, for a policy's own use."""

import functools
from typing import Any, Final

import numpy as np

from simulator.compiler import Struct, Table, Vector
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
    uses: int = 0
    keys: Table[np.int64]  # those of the entries, side by side for a quick search
    last_use: Table[np.int64]  # 0 in an empty way
    likely_way: Vector[np.int32]  # by a hash of the key, where it was last seen
    # Each subclass gives the types of these.
    entries: Any
    blank: Any  # one entry, as it starts

    def find(self, key: int) -> Any:
        """The key's entry, which becomes the most recent, or None."""
        index = self.set_of(key)
        way = self._way_of(index, key)
        if way < 0:
            return None
        self._use(index, way)
        return self.entries[index, way]

    def peek(self, key: int) -> Any:
        """As `find`, but the order stays as it is."""
        index = self.set_of(key)
        way = self._way_of(index, key)
        if way < 0:
            return None
        return self.entries[index, way]

    def insert(self, key: int) -> Any:
        """A fresh entry for the key, in place of its own or else of the least recent."""
        index = self.set_of(key)
        way = self._way_of(index, key)
        if way < 0:
            way = self._oldest(index)
        self._use(index, way)
        self.keys[index, way], self.likely_way[self._hash(key)] = key, way
        self.entries[index, way] = self.blank[0]
        entry = self.entries[index, way]
        entry.key, entry.valid = key, True
        return entry

    def victim(self, key: int) -> Any:
        """The entry of another key that `insert` would replace, or None."""
        index = self.set_of(key)
        way = self._oldest(index)
        if self.last_use[index, way] == 0 or self._way_of(index, key) >= 0:
            return None
        return self.entries[index, way]

    def remove(self, key: int) -> None:
        """Empty the key's way, if it has one."""
        index = self.set_of(key)
        way = self._way_of(index, key)
        if way >= 0:
            self.last_use[index, way] = 0
            self.entries[index, way] = self.blank[0]

    def set_of(self, key: int) -> int:
        return key % self.sets if self.sets & (self.sets - 1) else key & (self.sets - 1)

    def _hash(self, key: int) -> int:
        return (key ^ key >> 7 ^ key >> 17) & (len(self.likely_way) - 1)

    def _way_of(self, index: int, key: int) -> int:
        way = self.likely_way[self._hash(key)]
        if self.keys[index, way] == key and self.last_use[index, way]:
            return way
        for way in range(self.ways):
            if self.keys[index, way] == key and self.last_use[index, way]:
                self.likely_way[self._hash(key)] = way
                return way
        return -1

    def _oldest(self, index: int) -> int:
        oldest, when = 0, self.last_use[index, 0]
        for way in range(1, self.ways):
            if self.last_use[index, way] < when:
                oldest, when = way, self.last_use[index, way]
        return oldest

    def _use(self, index: int, way: int) -> None:
        self.uses += 1
        self.last_use[index, way] = self.uses


@functools.cache
def _table_class(entries: Any, blank: Any) -> Any:
    return type("LruTable", (LruTable,), {"__annotations__": {"entries": entries, "blank": blank}})


def build_lru_table(blank: Any, sets: int, ways: int) -> Any:
    arrays = {
        "entries": np.zeros((sets, ways), blank.dtype),
        "blank": blank.reshape(1),
        "keys": np.zeros((sets, ways), np.int64),
        "last_use": np.zeros((sets, ways), np.int64),
        "likely_way": np.zeros(4 << (sets * ways).bit_length(), np.int32),
    }
    arrays["entries"][...] = blank
    cls = _table_class(array_hint(arrays["entries"]), array_hint(arrays["blank"]))
    return cls(sets=sets, ways=ways, **{k: array.view(WideArray) for k, array in arrays.items()})
