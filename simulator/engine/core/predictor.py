"""Branch prediction by two-bit counters. Bimodal is gshare with no history."""

from typing import Final

import numpy as np

from simulator.compiler import Struct, Vector, inlined, shift_right
from simulator.compiler.hooks import Hook
from simulator.machine.core import CoreSettings
from simulator.records import BranchKind

WEAKLY_NOT_TAKEN, STRONGLY_TAKEN = 1, 3

# How a prediction turns out. The decoder can put a WRONG_TARGET right; the rest must execute.
RIGHT, WRONG_TARGET, WRONG = range(3)


class Predictor(Struct):
    counters: Vector[np.uint8]
    history_mask: Final[int]
    history: int = 0
    branches: int = 0
    mispredictions: int = 0

    def hooks(self) -> list[Hook]:
        return []


def build_predictor(settings: CoreSettings, targets: bool, seed: int) -> Predictor:
    history_bits = settings.history_bits if settings.branch_predictor == "gshare" else 0
    counters = np.full(settings.predictor_entries, WEAKLY_NOT_TAKEN, np.uint8)
    return Predictor(counters=counters, history_mask=2**history_bits - 1)


@inlined
def predict(predictor: Predictor, pc: int, kind: int, taken: bool, following: int) -> int:
    """Predict a branch, and then learn its outcome. `following` is the next PC, if it is known."""
    if kind != BranchKind.CONDITIONAL.value:
        return RIGHT
    entries, key = len(predictor.counters), shift_right((pc ^ predictor.history) << 1, 1)
    index = key % entries if entries & (entries - 1) else key & (entries - 1)
    counter = int(predictor.counters[index])
    predictor.counters[index] = min(max(counter + 2 * taken - 1, 0), STRONGLY_TAKEN)
    predictor.history = (predictor.history << 1 | taken) & predictor.history_mask
    wrong = (counter > WEAKLY_NOT_TAKEN) != taken
    predictor.branches += 1
    predictor.mispredictions += wrong
    return WRONG if wrong else RIGHT
