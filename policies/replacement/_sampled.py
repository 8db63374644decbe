"""The base of policies that learn from a few sets, and apply what they learn to all."""

import numpy as np

from simulator.plugins import Replacement, per_set

UNSAMPLED = -1


class Sampled(Replacement):
    uses_pcs = True

    sample = per_set(np.int32, UNSAMPLED, bits=0)  # a set's number among the sampled; wired

    def choose_samples(self, count: int) -> None:
        """One set in each stretch, at a place that no stride favours."""
        stretch, number = self.sets // count, np.arange(count)
        self.sample[number * stretch + number % stretch] = number
