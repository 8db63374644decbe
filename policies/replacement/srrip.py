"""Static re-reference interval prediction, with hit priority (Jaleel et al., ISCA 2010)."""

import numpy as np

from simulator.plugins import Access, Replacement, per_line, setting


class Srrip(Replacement):
    """Predicts a long wait for a new line and a short one after a hit, so it resists scans."""

    bits: int = setting(2, "Width of a line's re-reference prediction value", ge=1, le=8)

    ignores_repeated_hits = True

    rrpv = per_line(np.uint8, bits=lambda self: self.bits)

    def distant(self) -> int:
        return (1 << self.bits) - 1

    def on_hit(self, access: Access) -> None:
        self.rrpv[access.set, access.way] = 0

    def on_fill(self, access: Access) -> None:
        self.rrpv[access.set, access.way] = self.distant() - 1

    def victim(self, access: Access) -> int:
        """The first of the most distant lines. All age until it is fully distant."""
        index, victim, highest = access.set, 0, 0
        for way in range(self.ways):
            if self.rrpv[index, way] > highest:
                victim, highest = way, self.rrpv[index, way]
        if highest < self.distant():
            for way in range(self.ways):
                self.rrpv[index, way] += self.distant() - highest
        return victim
