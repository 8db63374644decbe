"""First in, first out."""

import numpy as np

from simulator.plugins import Access, Replacement, per_line, per_set


class Fifo(Replacement):
    """Evicts the line that was filled longest ago."""

    ignores_repeated_hits = True

    # Each set is a ring, so that every step costs the same at any associativity.
    newer = per_line(np.int32)
    older = per_line(np.int32)
    oldest = per_set(np.int32)

    def start(self) -> None:
        self.newer[:] = np.roll(np.arange(self.ways), -1)
        self.older[:] = np.roll(np.arange(self.ways), 1)

    def on_fill(self, access: Access) -> None:
        self.make_newest(access.set, access.way)

    def victim(self, access: Access) -> int:
        return self.oldest[access.set]

    def make_newest(self, index: int, way: int) -> None:
        newer, older, oldest = self.newer[index], self.older[index], self.oldest[index]
        if way == oldest:
            self.oldest[index] = newer[way]
            return
        newer[older[way]], older[newer[way]] = newer[way], older[way]
        newest = older[oldest]
        older[way], newer[way] = newest, oldest
        newer[newest] = older[oldest] = way
