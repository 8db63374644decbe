"""The hashed perceptron (Tarjan and Skadron, TACO 2005).

Its geometric history lengths and its adaptive threshold are O-GEHL's (Seznec, ISCA 2005).
"""

import numpy as np

from policies.branch._counters import nudged
from simulator import InputError
from simulator.compiler import Table, Vector, inlined
from simulator.plugins import Branch, BranchPredictor, counter, register, setting, table

WEIGHT_BITS = 8
PATIENCE = 18  # the surplus of wrong or of weak predictions that moves the threshold
RING = 4096


@inlined
def _look_up(
    weights: Table[np.int8],
    folded: Vector[np.int64],
    lengths: Vector[np.int64],
    chosen: Vector[np.uint32],
    key: tuple[int, int, int],
) -> int:
    """Choose and sum a weight from each table. As a helper it checks no index, and is quicker."""
    (pc, now, place), output = key, 0
    latest, mask = folded[now], weights.shape[1] - 1
    for each in range(len(lengths)):
        history = (latest ^ folded[(now - lengths[each]) & (RING - 1)]) >> place
        chosen[each] = index = np.uint32((history ^ pc) & mask)
        output += weights[each, index]
    return output


@inlined
def _train(weights: Table[np.int8], chosen: Vector[np.uint32], taken: bool) -> None:
    for each in range(len(chosen)):
        weights[each, chosen[each]] = nudged(weights[each, chosen[each]], taken, WEIGHT_BITS)


class HashedPerceptron(BranchPredictor):
    """Sums a weight from each of several tables, indexed by ever longer histories."""

    tables: int = setting(16, "Tables of weights; the first sees no history", ge=3, le=64)
    index_bits: int = setting(12, "Each has 2 to this power of weights", ge=2, le=20)
    shortest: int = setting(3, "Outcomes that the second table sees", ge=1, le=RING - 1)
    longest: int = setting(232, "Outcomes that the last table sees", ge=1, le=RING - 1)
    taken_from: int = setting(0, "The least sum that predicts taken", ge=0, le=1)

    weights = table(np.int8, (lambda self: self.tables, lambda self: 2**self.index_bits))
    lengths = table(np.int64, lambda self: self.tables)
    # Outcomes are XORed into one word, at each of `index_bits` places in turn. This ring has that
    # word after each, so two entries differ by the history between them, folded down to an index.
    # The word holds its bits twice over, so that a shift rotates them.
    folded = table(np.int64, RING)
    chosen = table(np.uint32, lambda self: self.tables)  # by the latest prediction
    now = register()
    place = register()  # of the latest outcome
    output = register()
    threshold = register(10)
    surplus = register()
    trainings = counter()

    def start(self) -> None:
        if self.shortest > self.longest:
            raise InputError("core.branch_predictor.shortest must not exceed its longest")
        self.lengths[1:] = np.geomspace(self.shortest, self.longest, self.tables - 1).round()

    def storage_bits(self) -> int:
        return self.weights.size * WEIGHT_BITS + self.longest + self.tables * self.index_bits

    def predict(self, pc: int) -> bool:
        key = pc, self.now, self.place
        self.output = _look_up(self.weights, self.folded, self.lengths, self.chosen, key)
        return self.output >= self.taken_from

    def on_outcome(self, branch: Branch) -> None:
        wrong = (self.output >= self.taken_from) != branch.taken
        if wrong or abs(self.output) < self.threshold:
            self.trainings += 1
            _train(self.weights, self.chosen, branch.taken)
            self.surplus += 1 if wrong else -1
            if abs(self.surplus) == PATIENCE:
                self.threshold += 1 if wrong else -1
                self.surplus = 0
        self.shift_in(branch.taken)

    def shift_in(self, taken: bool) -> None:
        before, bits = self.folded[self.now], self.index_bits
        self.now, self.place = (self.now + 1) & (RING - 1), (self.place or bits) - 1
        self.folded[self.now] = before ^ (taken << bits | taken) << self.place
