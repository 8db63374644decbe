"""Tree pseudo-LRU."""

import numpy as np

from simulator.plugins import Access, Replacement, per_line


class Plru(Replacement):
    """Follows a binary tree of bits, each of which points away from its last use."""

    ignores_repeated_hits = True

    # Node n has children 2n and 2n + 1, and way w is leaf `ways + w`: any number of ways fits.
    goes_right = per_line(np.uint8)

    def on_hit(self, access: Access) -> None:
        node = self.ways + access.way
        while node > 1:
            self.goes_right[access.set, node >> 1] = ~node & 1
            node >>= 1

    def on_fill(self, access: Access) -> None:
        self.on_hit(access)

    def victim(self, access: Access) -> int:
        node = 1
        while node < self.ways:
            node = 2 * node + self.goes_right[access.set, node]
        return node - self.ways

    def storage_bits(self) -> int:
        return self.sets * (self.ways - 1)
