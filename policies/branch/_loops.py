"""The loop predictor of TAGE-SC-L, which counts the trips of loops too long for a history."""

import numpy as np

from policies.branch._counters import nudged
from simulator.compiler import NONE
from simulator.plugins import BranchPredictor, register, table

LOOPS, WAYS, FIELD_BITS = 32, 4, 10
MOST_REPEATS, MOST_WORTH, FIRST_WORTH = 15, 15, 7


class Loops(BranchPredictor):
    loop_tags = table(np.int16, LOOPS, NONE, bits=FIELD_BITS)
    trips = table(np.int16, LOOPS, bits=FIELD_BITS)  # of the last whole run, with its exit
    trip = table(np.int16, LOOPS, bits=FIELD_BITS)
    repeats = table(np.uint8, LOOPS, bits=4)  # runs in a row of that length
    worth = table(np.uint8, LOOPS, bits=4)
    stays = table(np.bool_, LOOPS)  # the direction that stays in the loop
    trust_loops = register(-1, bits=7)
    loop = register(bits=0)
    loop_guess = register(bits=0)  # NONE unless it is confident

    def loop_key(self, pc: int) -> tuple[int, int]:
        """The first entry of its set, and its tag."""
        return (pc ^ pc >> 2) % (LOOPS // WAYS) * WAYS, (pc >> 3 ^ pc >> 13) % (1 << FIELD_BITS)

    def predict_loop(self, pc: int, otherwise: bool) -> bool:
        first, tag = self.loop_key(pc)
        self.loop = self.loop_guess = NONE
        for loop in range(first, first + WAYS):
            if self.loop_tags[loop] == tag:
                self.loop, repeats, trips = loop, self.repeats[loop], self.trips[loop]
                if repeats == MOST_REPEATS or repeats * trips > 128:
                    self.loop_guess = self.stays[loop] != (self.trip[loop] + 1 == trips)
        trusted = self.loop_guess != NONE and self.trust_loops >= 0
        return self.loop_guess == 1 if trusted else otherwise

    def train_loop(self, pc: int, taken: bool, otherwise: bool, final: bool) -> None:
        loop = self.loop
        if loop == NONE:
            if final != taken and self.random(4) == 0:
                self.adopt_loop(pc, taken)
            return
        if self.loop_guess != NONE:
            if self.loop_guess != final:
                self.trust_loops = nudged(self.trust_loops, self.loop_guess == taken, 7)
            if self.loop_guess != taken:
                self.trips[loop] = self.trip[loop] = self.repeats[loop] = self.worth[loop] = 0
                return
            if otherwise != taken:
                self.worth[loop] = min(self.worth[loop] + 1, MOST_WORTH)
        self.trip[loop] = trip = (self.trip[loop] + 1) % (1 << FIELD_BITS)
        if taken != self.stays[loop]:
            again = trip == self.trips[loop]
            self.repeats[loop] = min(self.repeats[loop] + 1, MOST_REPEATS) if again else 0
            self.trips[loop], self.trip[loop] = trip, 0
            if again and trip < 3:  # too short to need counting, or its directions are reversed
                self.stays[loop] = taken
                self.trips[loop] = self.repeats[loop] = self.worth[loop] = 0

    def adopt_loop(self, pc: int, taken: bool) -> None:
        """The misprediction is taken to be a loop's exit."""
        first, tag = self.loop_key(pc)
        loop = first + self.random(WAYS)
        if self.worth[loop]:
            self.worth[loop] -= 1
        else:
            self.loop_tags[loop], self.stays[loop], self.worth[loop] = tag, not taken, FIRST_WORTH
            self.trips[loop] = self.trip[loop] = self.repeats[loop] = 0
