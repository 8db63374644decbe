"""SRRIP as ChampSim's `srrip` behaves at commit 2ff2501, where it is never told of a fill."""

import numpy as np

from simulator.plugins import Access, Replacement, per_line


class ChampsimSrrip(Replacement):
    """A new line is as distant as its victim was, so all that counts is whether a line has hit."""

    ignores_repeated_hits = True

    reused = per_line(np.uint8, bits=1)

    def on_hit(self, access: Access) -> None:
        self.reused[access.set, access.way] = 1

    def on_fill(self, access: Access) -> None:
        self.reused[access.set, access.way] = 0

    def victim(self, access: Access) -> int:
        for way in range(self.ways):
            if not self.reused[access.set, way]:
                return way
        for way in range(self.ways):
            self.reused[access.set, way] = 0
        return 0
