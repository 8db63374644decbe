"""The hashed perceptron (Tarjan and Skadron, TACO 2005).

Its geometric history lengths and its adaptive threshold are O-GEHL's (Seznec, ISCA 2005).
"""

import numpy as np

from policies.branch._counters import nudged
from simulator import InputError
from simulator.plugins import Branch, BranchPredictor, counter, register, setting, table

WEIGHT_BITS = 8
PATIENCE = 18  # the surplus of wrong or of weak predictions that moves the threshold
RING = 4096


class HashedPerceptron(BranchPredictor):
    """Sums a weight from each of several tables, indexed by ever longer histories."""

    tables: int = setting(16, "Tables of weights; the first sees no history", ge=3, le=64)
    index_bits: int = setting(12, "Each has 2 to this power of weights", ge=2, le=20)
    shortest: int = setting(3, "Outcomes that the second table sees", ge=1, le=RING - 1)
    longest: int = setting(232, "Outcomes that the last table sees", ge=1, le=RING - 1)
    taken_from: int = setting(0, "The least sum that predicts taken", ge=0, le=1)

    weights = table(np.int8, (lambda self: self.tables, lambda self: 2**self.index_bits))
    lengths = table(np.int64, lambda self: self.tables)
    exits = table(np.int64, lambda self: self.tables)  # the bit where an outcome leaves its fold
    folds = table(np.int64, lambda self: self.tables)  # each history, XORed down to an index
    outcomes = table(np.uint8, RING)
    now = register()
    output = register()
    threshold = register(10)
    surplus = register()
    trainings = counter()

    def start(self) -> None:
        if self.shortest > self.longest:
            raise InputError("core.branch_predictor.shortest must not exceed its longest")
        self.lengths[1:] = np.geomspace(self.shortest, self.longest, self.tables - 1).round()
        self.exits[:] = 1 << self.lengths % self.index_bits

    def storage_bits(self) -> int:
        return self.weights.size * WEIGHT_BITS + self.longest + self.tables * self.index_bits

    def predict(self, pc: int) -> bool:
        weights, folds, low, output = self.weights, self.folds, pc & (self.weights.shape[1] - 1), 0
        for each in range(len(folds)):
            output += weights[each, folds[each] ^ low]
        self.output = output
        return output >= self.taken_from

    def on_outcome(self, branch: Branch) -> None:
        wrong = (self.output >= self.taken_from) != branch.taken
        if wrong or abs(self.output) < self.threshold:
            self.train(branch.pc, branch.taken)
            self.surplus += 1 if wrong else -1
            if abs(self.surplus) == PATIENCE:
                self.threshold += 1 if wrong else -1
                self.surplus = 0
        self.shift_in(branch.taken)

    def train(self, pc: int, taken: bool) -> None:
        self.trainings += 1
        weights, folds, low = self.weights, self.folds, pc & (self.weights.shape[1] - 1)
        for each in range(len(folds)):
            index = folds[each] ^ low
            weights[each, index] = nudged(weights[each, index], taken, WEIGHT_BITS)

    def shift_in(self, taken: bool) -> None:
        self.now = now = (self.now + 1) & (RING - 1)
        outcomes, folds, lengths, exits = self.outcomes, self.folds, self.lengths, self.exits
        outcomes[now], bits = taken, self.index_bits
        for each in range(1, len(folds)):
            leaving = outcomes[(now - lengths[each]) & (RING - 1)] * exits[each]
            fold = (folds[each] << 1 | taken) ^ leaving
            folds[each] = (fold ^ fold >> bits) & ((1 << bits) - 1)
