"""The perceptron predictor (Jiménez and Lin, HPCA 2001)."""

import numpy as np

from policies.branch._counters import nudged
from simulator.compiler import SUMMED, Table, inlined, signed_sum
from simulator.plugins import Branch, BranchPredictor, counter, register, setting, table


@inlined
def _weigh(weights: Table[np.int8], row: int, inputs: int) -> int:
    return signed_sum(weights[row], inputs)


class Perceptron(BranchPredictor):
    """Each branch learns a weight for each of the latest outcomes, and follows their sum."""

    entries: int = setting(163, "Perceptrons", ge=1, le=2**20)
    history: int = setting(24, "Outcomes that each one weighs", ge=1, le=62)
    weight_bits: int = setting(8, "Width of a weight", ge=2, le=8)

    # Rows are padded for `signed_sum`, with weights that stay 0.
    weights = table(np.int8, lambda self: (self.entries, SUMMED))
    # Each history has the latest outcome lowest. Guesses enter the speculative one at once.
    resolved = register()
    speculative = register()
    inputs = register()
    row = register()
    output = register()
    trainings = counter()

    def storage_bits(self) -> int:
        return self.entries * (self.history + 1) * self.weight_bits + 2 * self.history

    def predict(self, pc: int) -> bool:
        self.row = (pc & (2**63 - 1)) % self.entries
        self.inputs = inputs = self.speculative << 1 | 1  # the first weight is the bias
        self.output = output = _weigh(self.weights, self.row, inputs)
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
            for place in range(self.history + 1):
                weights[place] = nudged(weights[place], agreed >> place & 1 == 1, bits)
