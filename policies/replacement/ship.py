"""The signature-based hit predictor, with PCs as signatures (Wu et al., MICRO 2011)."""

import numpy as np

from policies.replacement.srrip import Srrip
from simulator.plugins import WRITEBACK, Access, counter, per_line, setting, table

MOST_HITS = 7
UNUSED, REUSED, WRITTEN_BACK = range(3)


class Ship(Srrip):
    """SRRIP that lets a line leave first if its PC's earlier lines were never used again."""

    signature_bits: int = setting(14, "Width of a hashed PC", ge=1, le=24)

    uses_pcs = True

    signature = per_line(np.int32, bits=lambda self: self.signature_bits)
    outcome = per_line(np.uint8, bits=2)
    hits = table(np.uint8, lambda self: 2**self.signature_bits, 1, bits=3)  # Wu et al.'s SHCT
    distant_fills = counter()

    def on_hit(self, access: Access) -> None:
        if access.kind == WRITEBACK:
            return
        line = access.set, access.way
        self.rrpv[line] = 0
        if self.outcome[line] != WRITTEN_BACK:
            self.outcome[line] = REUSED
            self.hits[self.signature[line]] = min(self.hits[self.signature[line]] + 1, MOST_HITS)

    def on_evict(self, access: Access) -> None:
        line = access.set, access.way
        if self.outcome[line] == UNUSED and self.hits[self.signature[line]] > 0:
            self.hits[self.signature[line]] -= 1

    def on_fill(self, access: Access) -> None:
        """A write-back has no PC of its own, so it is not predicted and teaches nothing."""
        line = access.set, access.way
        self.signature[line] = self.hash(access.pc, len(self.hits))
        self.outcome[line] = WRITTEN_BACK if access.kind == WRITEBACK else UNUSED
        if access.kind != WRITEBACK and self.hits[self.signature[line]] == 0:
            self.distant_fills += 1
            self.rrpv[line] = self.distant()
        else:
            self.rrpv[line] = self.distant() - 1
