"""A table of two-bit counters, indexed by the PC (Smith, ISCA 1981)."""

from typing import ClassVar

import numpy as np

from simulator.plugins import Branch, BranchPredictor, register, setting, table


class Bimodal(BranchPredictor):
    """Each branch goes the way that it has mostly gone of late."""

    initial: int = setting(1, "The value that counters start at", ge=0, le=3)
    taken_from: int = setting(2, "The least value that predicts taken", ge=1, le=3)

    core_settings: ClassVar[tuple[str, ...]] = ("predictor_entries",)

    counters = table(
        np.uint8, lambda self: self.predictor_entries, lambda self: self.initial, bits=2
    )
    chosen = register(bits=0)

    def key(self, pc: int) -> int:
        return pc

    def predict(self, pc: int) -> bool:
        key, entries = self.key(pc) & (2**63 - 1), len(self.counters)
        self.chosen = key % entries if entries & (entries - 1) else key & (entries - 1)
        return self.counters[self.chosen] >= self.taken_from

    def count(self, taken: bool) -> None:
        self.counters[self.chosen] = min(max(self.counters[self.chosen] + 2 * taken - 1, 0), 3)

    def on_outcome(self, branch: Branch) -> None:
        self.count(branch.taken)
