"""The statistical corrector of TAGE-SC-L, for branches that have a bias but no firm pattern."""

import numpy as np

from policies.branch._counters import nudged
from policies.branch._tage import HIGH, LOW, WRAP, scrambled
from simulator.compiler import NONE
from simulator.plugins import Branch, BranchPredictor, register, table

WEIGHT_BITS, INDEX_BITS, LOCALS = 6, 9, 256
# Each table sees so many bits of one history. The first three see only the guess and its context.
BIAS, BACKWARD, PATH, LOCAL, TRIP, OUTER = range(6)
HISTORY = np.array([BIAS] * 3 + [BACKWARD] * 3 + [PATH] * 3 + [LOCAL] * 3 + [TRIP] + [OUTER] * 2)
MASKS = 2 ** np.array([1, 3, 9, 10, 24, 40, 9, 16, 25, 3, 6, 11, 8, 4, 10]) - 1
TABLES = len(HISTORY)


class Corrector(BranchPredictor):
    weights = table(np.int8, (TABLES, 2**INDEX_BITS), bits=WEIGHT_BITS)
    margins = table(np.int8, 64)  # each PC's addition to the shared margin
    margin = register(35 * 8, bits=12)  # in eighths
    overrule = table(np.int8, 2, bits=7)  # whether a small sum beats a confident guess
    backward = register(bits=40)  # which branches were taken backwards
    path = register(bits=25)
    local = table(np.int16, LOCALS, bits=11)
    inner_trip = register(bits=8)  # of the innermost loop: the IMLI count (Seznec et al., 2015)
    inner_loop = register(bits=64)
    outer = table(np.int16, 256, bits=10)  # the latest outcomes at each such count

    histories = table(np.int64, OUTER + 1, bits=0)
    chosen = table(np.int64, TABLES, bits=0)
    total = register(bits=0)
    threshold = register(bits=0)
    dispute = register(bits=0)  # an index of `overrule`, or NONE

    def start_corrector(self) -> None:
        """An index ends in the guess, so the weights start by agreeing with it."""
        self.weights[:, 0::2] = -1
        self.weights[:2, 0::2], self.weights[:2, 1::2] = -8, 7

    def correct(self, pc: int, guess: bool, confidence: int, provider: int) -> bool:
        histories, chosen, weights, short = self.histories, self.chosen, self.weights, pc ^ pc >> 2
        histories[BIAS] = (provider + 1) >> 1 << 3 | confidence << 1 | (confidence == LOW)
        histories[BACKWARD], histories[PATH] = self.backward, self.path
        histories[LOCAL] = self.local[short % LOCALS]
        histories[TRIP], histories[OUTER] = self.inner_trip, self.outer[self.inner_trip]
        total, seed = 0, scrambled(pc)
        for each in range(TABLES):
            # The third bias table is shared by all PCs: it learns how good each kind of guess is.
            key = (histories[HISTORY[each]] & MASKS[each]) + seed * (each != 2)
            index = scrambled(key & WRAP) >> (63 - INDEX_BITS)
            chosen[each] = index = index & ~1 | guess if HISTORY[each] <= BACKWARD else index
            total += 2 * weights[each, index] + 1
        self.total, self.threshold = total, (self.margin >> 3) + self.margins[short % 64]
        self.dispute = NONE
        if (total >= 0) == guess:
            return guess
        if confidence == HIGH and abs(total) < self.threshold // 4:
            return guess
        if confidence >= HIGH - 1 and abs(total) < self.threshold // (
            2 if confidence == HIGH else 4
        ):
            self.dispute = confidence == HIGH
            return guess != (self.overrule[self.dispute] >= 0)
        return not guess

    def train_corrector(self, branch: Branch) -> None:
        pc, taken = branch.pc, branch.taken
        wrong, short = (self.total >= 0) != taken, pc ^ pc >> 2
        if self.dispute != NONE:
            self.overrule[self.dispute] = nudged(self.overrule[self.dispute], not wrong, 7)
        if wrong or abs(self.total) < self.threshold:
            self.margin = nudged(self.margin, wrong, 12)
            self.margins[short % 64] = nudged(self.margins[short % 64], wrong, 8)
            for each in range(TABLES):
                index = self.chosen[each]
                self.weights[each, index] = nudged(self.weights[each, index], taken, WEIGHT_BITS)
        self.local[short % LOCALS] = (self.local[short % LOCALS] << 1 | taken) & 2047
        self.outer[self.inner_trip] = (self.outer[self.inner_trip] << 1 | taken) & 1023
        backward = branch.target != 0 and branch.target < pc
        self.backward = (self.backward << 1 | backward) & (2**40 - 1)
        if backward:
            self.inner_trip, self.inner_loop = min(self.inner_trip + 1, 255), pc
        elif pc == self.inner_loop:  # a branch that is not taken shows no target
            self.inner_trip = 0

    def extend_path(self, pc: int) -> None:
        self.path = (self.path << 2 ^ (pc ^ pc >> 2 ^ pc >> 4) & 127) & (2**25 - 1)
