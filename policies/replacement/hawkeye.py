"""Hawkeye: learns from what Belady's policy would have done (Jain and Lin, ISCA 2016)."""

from typing import Any

import numpy as np

from simulator.plugins import WRITEBACK, Access, Replacement, counter, per_line, setting, table

AVERSE = 7  # the age of a line that is predicted not to hit
MOST_CONFIDENCE, FRIENDLY = 7, 4
SETTLED = -1  # in place of a line whose look-up has been judged


def _samples(self: Any) -> int:
    return min(self.sampled_sets, self.sets)


def _window(self: Any) -> int:
    return self.history * self.ways


class Hawkeye(Replacement):
    """Keeps the lines of those PCs whose earlier lines the optimum would have kept."""

    sampled_sets: int = setting(64, "The most sets on which the optimum is worked out", ge=1)
    history: int = setting(8, "Look-ups remembered in a sampled set, per way", ge=1, le=64)
    signature_bits: int = setting(13, "Width of a hashed PC", ge=1, le=24)

    uses_pcs = True

    age = per_line(np.uint8, AVERSE, bits=3)
    signature = per_line(np.int32, bits=lambda self: self.signature_bits)
    confidence = table(np.uint8, lambda self: 2**self.signature_bits, FRIENDLY, bits=3)

    # OPTgen: a ring of each sampled set's look-ups, and how many lines the optimum held at each.
    past_line = table(np.int64, (_samples, _window), SETTLED, bits=16)
    past_signature = table(np.int32, (_samples, _window), bits=lambda self: self.signature_bits)
    occupancy = table(np.int32, (_samples, _window), bits=lambda self: self.ways.bit_length())
    cursor = table(np.int32, _samples, bits=lambda self: (_window(self) - 1).bit_length())
    averse_fills = counter()

    def on_hit(self, access: Access) -> None:
        if access.kind != WRITEBACK:
            self.predict(access)

    def on_fill(self, access: Access) -> None:
        index = access.set
        if access.kind == WRITEBACK or not self.predict(access):
            self.age[index, access.way] = AVERSE
            self.averse_fills += 1
            return
        for way in range(self.ways):
            if way != access.way and self.age[index, way] == AVERSE - 1:
                return  # ageing the others would lose their order
        for way in range(self.ways):
            if way != access.way and self.age[index, way] < AVERSE:
                self.age[index, way] += 1

    def victim(self, access: Access) -> int:
        victim = 0
        for way in range(self.ways):
            if self.age[access.set, way] > self.age[access.set, victim]:
                victim = way
        return victim

    def on_evict(self, access: Access) -> None:
        if self.age[access.set, access.way] != AVERSE and self.sample_of(access.set) >= 0:
            self.train(self.signature[access.set, access.way], False)

    def predict(self, access: Access) -> bool:
        """Learn from a look-up, and mark its line. True if the line is worth keeping."""
        signature, sample = self.hash(access.pc, len(self.confidence)), self.sample_of(access.set)
        if sample >= 0:
            self.judge_last_use(sample, access.line)
            self.remember(sample, access.line, signature)
        friendly = self.confidence[signature] >= FRIENDLY
        self.signature[access.set, access.way] = signature
        self.age[access.set, access.way] = 0 if friendly else AVERSE
        return friendly

    def sample_of(self, index: int) -> int:
        """One set in each stretch is sampled, at a place that no stride favours; else -1."""
        stretch = self.sets // len(self.cursor)
        sample = index // stretch
        return sample if sample < len(self.cursor) and index % stretch == sample % stretch else -1

    def judge_last_use(self, sample: int, line: int) -> None:
        """The optimum kept the line if the set had room at every look-up since its last."""
        window, now, has_room = self.past_line.shape[1], self.cursor[sample], True
        for back in range(1, window + 1):
            then = now - back  # a negative index counts from the end of the ring
            has_room = has_room and self.occupancy[sample, then] < self.ways
            if self.past_line[sample, then] == line:
                self.past_line[sample, then] = SETTLED
                self.train(self.past_signature[sample, then], has_room)
                for between in range(then, now if has_room else then):
                    self.occupancy[sample, between] += 1
                return

    def remember(self, sample: int, line: int, signature: int) -> None:
        entry = sample, self.cursor[sample]
        if self.past_line[entry] != SETTLED:  # not used again within the whole history
            self.train(self.past_signature[entry], False)
        self.past_line[entry], self.past_signature[entry] = line, signature
        self.occupancy[entry] = 0
        self.cursor[sample] = (self.cursor[sample] + 1) % self.past_line.shape[1]

    def train(self, signature: int, kept: bool) -> None:
        confidence = self.confidence[signature] + (1 if kept else -1)
        self.confidence[signature] = min(max(confidence, 0), MOST_CONFIDENCE)
