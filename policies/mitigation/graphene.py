"""Graphene (Park et al., MICRO 2020): a Misra-Gries summary of each bank's most opened rows."""

from typing import Any

import numpy as np

from simulator.plugins import Activation, Mitigation, counter, setting, table


def _shape(policy: Any) -> tuple[int, int]:
    """Enough entries that no row reaches the trigger without one."""
    most_activations = policy.refresh_window // policy.tRC
    return policy.banks, min(most_activations // (policy.threshold // 4) + 1, policy.rows)


class Graphene(Mitigation):
    """Refreshes a row's neighbours each time that its count gains a quarter of the threshold.

    A quarter, as a victim has two aggressors, and the counts may be cleared between its refreshes.
    """

    threshold: int = setting(50_000, "Activations of its neighbours that corrupt a row", ge=8)

    tracked = table(np.int32, _shape, -1, bits=lambda self: (self.rows - 1).bit_length())
    counts = table(np.int64, _shape, bits=lambda self: (self.threshold // 4).bit_length() + 1)
    spillover = table(np.int64, lambda self: self.banks, bits=16)
    windows = table(np.int64, lambda self: self.banks, bits=0)
    triggers = counter()

    def entry_for(self, bank: int, row: int) -> int:
        """The row's own, or else one whose count is no more than that of all untracked rows."""
        spare = -1
        for entry in range(self.counts.shape[1]):
            if self.tracked[bank, entry] == row or self.counts[bank, entry] == 0:
                return entry
            if self.counts[bank, entry] == self.spillover[bank]:
                spare = entry
        return spare

    def on_activate(self, activation: Activation) -> None:
        bank, row, window = activation.bank, activation.row, activation.cycle // self.refresh_window
        if window != self.windows[bank]:
            self.windows[bank], self.spillover[bank] = window, 0
            for entry in range(self.counts.shape[1]):
                self.counts[bank, entry] = 0
        entry = self.entry_for(bank, row)
        if entry < 0:
            self.spillover[bank] += 1
            return
        self.tracked[bank, entry] = row
        self.counts[bank, entry] += 1
        if self.counts[bank, entry] % (self.threshold // 4) == 0:
            self.triggers += 1
            self.refresh(row - 1)
            self.refresh(row + 1)
