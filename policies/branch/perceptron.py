"""The perceptron predictor (Jiménez and Lin, HPCA 2001)."""

import numpy as np

from policies.branch._counters import nudged
from simulator.plugins import Branch, BranchPredictor, counter, register, setting, table


class Perceptron(BranchPredictor):
    """Each branch learns a weight for each of the latest outcomes, and follows their sum."""

    entries: int = setting(163, "Perceptrons", ge=1, le=2**20)
    history: int = setting(24, "Outcomes that each one weighs", ge=1, le=62)
    weight_bits: int = setting(8, "Width of a weight", ge=2, le=8)

    weights = table(
        np.int8,
        (lambda self: self.entries, lambda self: self.history + 1),
        bits=lambda self: self.weight_bits,
    )
    # Each history has the latest outcome lowest. Guesses enter the speculative one at once.
    resolved = register(bits=lambda self: self.history)
    speculative = register(bits=lambda self: self.history)
    inputs = register(bits=0)
    row = register(bits=0)
    output = register(bits=0)
    trainings = counter()

    def predict(self, pc: int) -> bool:
        self.row = (pc & (2**63 - 1)) % self.entries
        self.inputs = inputs = self.speculative << 1 | 1  # the first weight is the bias
        weights, output = self.weights[self.row], 0
        for place in range(len(weights)):
            output += weights[place] if inputs >> place & 1 else -weights[place]
        self.output = output
        self.speculative = self.extended(self.speculative, output >= 0)
        return output >= 0

    def extended(self, outcomes: int, taken: bool) -> int:
        return (outcomes << 1 | taken) & ((1 << self.history) - 1)

    def on_outcome(self, branch: Branch) -> None:
        wrong = (self.output >= 0) != branch.taken
        self.resolved = self.extended(self.resolved, branch.taken)
        if wrong:
            self.speculative = self.resolved
        if wrong or abs(self.output) <= int(1.93 * self.history + 14):  # the paper's threshold
            self.trainings += 1
            weights, bits = self.weights[self.row], self.weight_bits
            agreed = self.inputs if branch.taken else ~self.inputs
            for place in range(len(weights)):
                weights[place] = nudged(weights[place], agreed >> place & 1 == 1, bits)
