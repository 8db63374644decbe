"""Dynamic re-reference interval prediction (Jaleel et al., ISCA 2010)."""

import numpy as np

from policies.replacement.brrip import Brrip
from simulator import InputError
from simulator.plugins import WRITEBACK, Access, counter, per_set, setting, table

STATIC, FOLLOWER, BIMODAL = 1, 0, -1  # each is also what a miss there adds to the selector


class Drrip(Brrip):
    """Duels SRRIP against BRRIP in a few leader sets; the others follow the winner."""

    leaders: int = setting(0, "Leader sets a side; 0 is one set in 16, from 1 to 32", ge=0)
    adjacent: bool = setting(False, "Put each SRRIP leader just after a BRRIP one, as DPC-4 does")
    selector_bits: int = setting(10, "Width of the policy selector", ge=1, le=32)

    ignores_repeated_hits = True

    side = per_set(np.int8, FOLLOWER, bits=0)  # wired, not stored
    selector = table(
        np.int64,
        lambda self: self.cores,
        lambda self: 2 ** (self.selector_bits - 1) - 1,
        bits=lambda self: self.selector_bits,
    )
    bimodal_fills = counter()

    def start(self) -> None:
        """One leader of each side in every stretch of sets, at places that no stride favours."""
        if 2 * self.leaders > self.sets:
            raise InputError(f"drrip: {self.leaders} leaders a side do not fit {self.sets} sets")
        if self.sets == 1:
            self.side[0] = STATIC
            return
        leaders = self.leaders or min(max(self.sets // 16, 1), 32)
        stretch, number = self.sets // leaders, np.arange(leaders)
        static, bimodal = (1, 0) if self.adjacent else (0, stretch // 2)
        self.side[number * stretch + (number + static) % stretch] = STATIC
        self.side[number * stretch + (number + bimodal) % stretch] = BIMODAL

    def on_hit(self, access: Access) -> None:
        """A write-back is no sign of reuse, so hit or miss, it is placed as SRRIP places a fill."""
        self.rrpv[access.set, access.way] = self.distant() - 1 if access.kind == WRITEBACK else 0

    def on_fill(self, access: Access) -> None:
        if access.kind == WRITEBACK:
            self.on_hit(access)
            return
        side, top = self.side[access.set], (1 << self.selector_bits) - 1
        selector = self.selector[access.core] = min(max(self.selector[access.core] + side, 0), top)
        if side == BIMODAL or (side == FOLLOWER and selector > top // 2):
            self.bimodal_fills += 1
            self.rrpv[access.set, access.way] = self.bimodal()
        else:
            self.rrpv[access.set, access.way] = self.distant() - 1
