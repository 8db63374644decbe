"""TAGE: tagged counters for histories of geometric lengths (Seznec and Michaud, JILP 2006)."""

import numpy as np

from policies.branch._counters import nudged, strength
from simulator import InputError
from simulator.compiler import NONE, inlined
from simulator.plugins import Branch, BranchPredictor, counter, register, setting, table

COUNTER_BITS, BASE_ENTRIES, AGE_AT = 3, 8192, 1024
LOW, HIGH = 0, 3  # confidences, which are the strengths of a tagged counter
RING, BITS_PER_BRANCH = 4096, 4
ODD, WRAP = 0x2545F4914F6CDD1D, 2**63 - 1


@inlined
def scrambled(value: int) -> int:
    """Its high bits depend on all of the value's."""
    return (value ^ value >> 29) * ODD & WRAP


class Tage(BranchPredictor):
    """All lengths draw on one pool of entries, as they nearly do with interleaved banks."""

    entries: int = setting(27 * 1024, "Tagged entries", ge=16, le=2**24)
    tag_bits: int = setting(12, "Width of a tag", ge=4, le=16)
    tables: int = setting(18, "Lengths of history", ge=2, le=32)
    shortest: int = setting(3, "Branches in the shortest", ge=1, le=RING - 1)
    longest: int = setting(1500, "Branches in the longest", ge=1, le=RING - 1)

    base = table(np.int8, BASE_ENTRIES, -1, bits=2)
    tags = table(np.uint16, lambda self: self.entries, bits=lambda self: self.tag_bits)
    votes = table(np.int8, lambda self: self.entries, bits=COUNTER_BITS)
    useful = table(np.bool_, lambda self: self.entries)
    distrust_new = table(np.int8, 16, bits=5)
    crowding = register(bits=10)
    allocations = counter()

    # Hardware folds each history as it shifts. Here a ring holds a rolling hash of all branches so
    # far, and two of its elements give the hash of any length, so a branch costs one update.
    rolled = table(np.int64, RING, bits=0)
    now = register(bits=lambda self: BITS_PER_BRANCH * self.longest)
    lengths = table(np.int64, lambda self: self.tables, bits=0)
    powers = table(np.int64, lambda self: self.tables, bits=0)

    # From a prediction to its outcome. A match is a table's number and a place in the pool.
    provider = register(bits=0)
    place = register(bits=0)
    second_place = register(bits=0)
    longest_vote = register(bits=0)
    second_vote = register(bits=0)
    confidence = register(bits=0)
    tage_guess = register(bits=0)

    def start_tagged(self) -> None:
        if self.shortest > self.longest:
            raise InputError("core.branch_predictor.shortest must not exceed its longest")
        self.lengths[:] = np.geomspace(self.shortest, self.longest, self.tables).round()
        self.powers[:] = [pow(ODD, int(length), WRAP + 1) for length in self.lengths]

    def record(self, branch: Branch) -> None:
        symbol = ((branch.pc ^ branch.pc >> 2 ^ branch.pc >> 4) & 7) << 1 | branch.taken
        rolled = (self.rolled[self.now] + symbol) * ODD & WRAP
        self.now = (self.now + 1) & (RING - 1)
        self.rolled[self.now] = rolled

    def locate(self, pc: int, number: int) -> tuple[int, int]:
        """The place and the tag of a branch under one table's history."""
        before = self.rolled[(self.now - self.lengths[number]) & (RING - 1)]
        history = self.rolled[self.now] - before * self.powers[number]
        key = scrambled((history + (pc << 5) + number) & WRAP)
        return (key >> 32) * self.entries >> 31, key >> 16 & ((1 << self.tag_bits) - 1)

    def match(self, pc: int, below: int) -> tuple[int, int]:
        for number in range(below - 1, -1, -1):
            place, tag = self.locate(pc, number)
            if self.tags[place] == tag:
                return number, place
        return NONE, NONE

    def base_index(self, pc: int) -> int:
        return (pc ^ pc >> 2) & (BASE_ENTRIES - 1)

    def situation(self) -> int:
        return self.provider >> 2 << 1 | (strength(self.second_vote) > 0)

    def predict_tagged(self, pc: int) -> bool:
        self.provider, self.place = self.match(pc, self.tables)
        _, self.second_place = self.match(pc, self.provider)
        vote = self.second_vote = self.longest_vote = self.base[self.base_index(pc)]
        self.confidence = HIGH * strength(vote)
        if self.second_place != NONE:
            self.second_vote = self.votes[self.second_place]
        if self.place != NONE:
            vote = self.longest_vote = self.votes[self.place]
            self.confidence = strength(vote)
            # A weak entry is probably new, and a shorter history may then know better.
            if self.confidence == LOW and self.distrust_new[self.situation()] >= 0:
                vote = self.second_vote
        self.tage_guess = vote >= 0
        return vote >= 0

    def train_tagged(self, pc: int, taken: bool, mispredicted: bool) -> None:
        right, second_right = (self.longest_vote >= 0) == taken, (self.second_vote >= 0) == taken
        if self.tage_guess != taken and not right and (mispredicted or self.random(32) == 0):
            self.allocate(pc, taken)
        place = self.place
        if place == NONE or (self.confidence == LOW and not right):
            self.train_second(pc, taken)
        if place == NONE:
            return
        if self.confidence == LOW and right != second_right:
            situation = self.situation()
            self.distrust_new[situation] = nudged(self.distrust_new[situation], second_right, 5)
        self.votes[place] = nudged(self.votes[place], taken, COUNTER_BITS)
        if right and not second_right:
            self.useful[place] = True
        elif strength(self.votes[place]) == LOW or (right and strength(self.second_vote) == HIGH):
            self.useful[place] = False

    def train_second(self, pc: int, taken: bool) -> None:
        if self.second_place == NONE:
            self.base[self.base_index(pc)] = nudged(self.base[self.base_index(pc)], taken, 2)
        else:
            self.votes[self.second_place] = nudged(self.second_vote, taken, COUNTER_BITS)

    def allocate(self, pc: int, taken: bool) -> None:
        """Take up to two entries with longer histories, at lengths that are not neighbours."""
        number, wanted = self.provider + 1 + (self.random(4) == 0), 2
        while number < self.tables and wanted:
            place, tag = self.locate(pc, number)
            number += 1
            if self.useful[place]:
                self.crowding += 1
            elif strength(self.votes[place]) > 1:  # a confident entry is worn down first
                self.votes[place] = nudged(self.votes[place], self.votes[place] < 0, COUNTER_BITS)
            else:
                self.tags[place], self.votes[place] = tag, 0 if taken else -1
                self.allocations += 1
                self.crowding = max(self.crowding - 2, 0)
                number, wanted = number + 1, wanted - 1
        if self.crowding >= AGE_AT:
            self.crowding = 0
            for place in range(self.entries):
                self.useful[place] = False
