"""Hawkeye: learns from what Belady's policy would have done (Jain and Lin, ISCA 2016).

The rules and sizes are those of the authors' entry in the second Cache Replacement Championship.
"""

from typing import Any

import numpy as np

from policies.replacement._sampled import UNSAMPLED, Sampled
from simulator.plugins import (
    PREFETCH,
    WRITEBACK,
    Access,
    Record,
    counter,
    lru_table,
    per_line,
    register,
    setting,
    table,
)

AVERSE = 7  # the age of a line that is predicted not to hit
MOST_CONFIDENCE, FRIENDLY = 31, 16
SPARE_WAYS = 2  # that OPTgen leaves for averse lines, since the cache does not bypass them
SOON = 5  # look-ups for each core
SAMPLER_WAYS = 8


def _samples(self: Any) -> int:
    return min(self.sampled_sets, self.sets)


def _window(self: Any) -> int:
    return self.history * self.ways


def _sampler_sets(self: Any) -> int:
    """2,800 entries for 64 sets that remember 128 look-ups, and in proportion for others."""
    return max(_samples(self) * _window(self) * 2800 // (64 * 128 * SAMPLER_WAYS), 1)


class LastUse(Record):
    time = register(bits=lambda self: (8 * _window(self) - 1).bit_length())
    signature = register(bits=lambda self: self.signature_bits + 1)


class Hawkeye(Sampled):
    """Keeps the lines of those PCs whose earlier lines the optimum would have kept."""

    sampled_sets: int = setting(64, "The most sets on which the optimum is worked out", ge=1)
    history: int = setting(8, "Look-ups remembered in a sampled set, per way", ge=1, le=64)
    signature_bits: int = setting(11, "Width of a hashed PC", ge=1, le=24)

    age = per_line(np.uint8, AVERSE, bits=3)
    # A signature's lowest bit marks a prefetch, so the table is two predictors.
    confidence = table(np.uint8, lambda self: 2 << self.signature_bits, FRIENDLY, bits=5)
    signature = table(
        np.int32, (_samples, lambda self: self.ways), bits=lambda self: self.signature_bits + 1
    )

    # OPTgen: a ring of how many lines the optimum held at each of a sampled set's look-ups.
    occupancy = table(np.int32, (_samples, _window), bits=lambda self: (self.ways - 1).bit_length())
    clock = table(np.int64, _samples, bits=lambda self: (8 * _window(self) - 1).bit_length())
    sampler = lru_table(LastUse, _sampler_sets, SAMPLER_WAYS, tag_bits=8)
    averse_fills = counter()

    def start(self) -> None:
        self.choose_samples(_samples(self))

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
            if self.age[index, way] == AVERSE - 1:
                return  # ageing the others would lose their order
        for way in range(self.ways):
            if way != access.way and self.age[index, way] < AVERSE:
                self.age[index, way] += 1

    def victim(self, access: Access) -> int:
        """The first averse line, or else the last of the oldest."""
        victim = 0
        for way in range(self.ways):
            if self.age[access.set, way] == AVERSE:
                return way
            if self.age[access.set, way] >= self.age[access.set, victim]:
                victim = way
        return victim

    def on_evict(self, access: Access) -> None:
        sample = self.sample[access.set]
        if sample != UNSAMPLED and self.age[access.set, access.way] != AVERSE:
            self.train(self.signature[sample, access.way], False)

    def predict(self, access: Access) -> bool:
        """Learn from a look-up, and mark its line. True if the line is worth keeping."""
        signature = 2 * self.hash(access.pc, 1 << self.signature_bits) + (access.kind == PREFETCH)
        sample = self.sample[access.set]
        if sample != UNSAMPLED:
            self.learn(sample, access, signature)
            self.signature[sample, access.way] = signature
        friendly = self.confidence[signature] >= FRIENDLY
        self.age[access.set, access.way] = 0 if friendly else AVERSE
        return friendly

    def learn(self, sample: int, access: Access, signature: int) -> None:
        """A line that is next prefetched need not be kept, so only a demand ends an interval.

        A prefetch that comes very soon counts too, but only in the line's favour.
        """
        key, now = self.hash(access.line, 2**62), self.clock[sample]
        last = self.sampler.peek(key)
        if last is not None:
            if access.kind != PREFETCH:
                self.train(last.signature, self.optimum_keeps(sample, last.time))
            elif now - last.time < SOON * self.cores and self.optimum_keeps(sample, last.time):
                self.train(last.signature, True)
        use = self.sampler.insert(key)
        use.time, use.signature = now, signature
        self.occupancy[sample, now % self.occupancy.shape[1]] = 0
        self.clock[sample] += 1

    def optimum_keeps(self, sample: int, since: int) -> bool:
        """It does if the set had room at every look-up since then, and the line then takes it."""
        window, length = self.occupancy.shape[1], self.clock[sample] - since
        if length > window:
            return False
        end = self.clock[sample] % window  # a negative index counts from the end of the ring
        for then in range(end - length, end):
            if self.occupancy[sample, then] >= max(self.ways - SPARE_WAYS, 1):
                return False
        for then in range(end - length, end):
            self.occupancy[sample, then] += 1
        return True

    def train(self, signature: int, kept: bool) -> None:
        confidence = self.confidence[signature] + (1 if kept else -1)
        self.confidence[signature] = min(max(confidence, 0), MOST_CONFIDENCE)
