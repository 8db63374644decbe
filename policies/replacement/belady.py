"""Belady's optimum (IBM Systems Journal, 1966)."""

from typing import Any

import numpy as np

from simulator.plugins import BYPASS, NEVER, Access, Oracle, register, setting, table

WAY_BITS = 24
FAN = 8  # children of a node


def _first_leaf(self: Any) -> int:
    inner, width = 0, 1
    while width < self.ways:
        inner, width = inner + width, width * FAN
    return inner


class Belady(Oracle):
    """Evicts the line that is needed furthest in the future: no policy misses less."""

    bypass: bool = setting(False, "Also leave out a new line that is needed later than all others")

    # A tree for each set. A leaf is a way's next use and number, and a node its largest child.
    first_leaf = register(_first_leaf, bits=0)
    tree = table(
        np.int64, (lambda self: self.sets, lambda self: _first_leaf(self) + self.ways + FAN), bits=0
    )

    def _rank(self, access: Access) -> int:
        use = self.next_use(access)
        if self.rehearsal_shift and use == NEVER:  # it may be wrong, so the least recent goes first
            use = 2 * NEVER - 1 - self.now
        return use << WAY_BITS | access.way

    def on_hit(self, access: Access) -> None:
        index, node = access.set, self.first_leaf + access.way
        rank = self._rank(access)
        if rank < self.tree[index, node]:  # it is useful again, or has just been used
            self.on_fill(access)
            return
        while node >= 0 and self.tree[index, node] < rank:
            self.tree[index, node] = rank
            node = (node - 1) // FAN

    def on_fill(self, access: Access) -> None:
        index, node = access.set, self.first_leaf + access.way
        rank = self._rank(access)
        while node > 0:
            parent = (node - 1) // FAN
            largest = rank
            self.tree[index, node] = rank
            for child in range(1, FAN + 1):
                largest = max(largest, self.tree[index, FAN * parent + child])
            node, rank = parent, largest
        self.tree[index, 0] = rank

    def victim(self, access: Access) -> int:
        furthest = self.tree[access.set, 0]
        if self.bypass and self.next_use(access) >= furthest >> WAY_BITS:
            return BYPASS
        return furthest & (2**WAY_BITS - 1)
