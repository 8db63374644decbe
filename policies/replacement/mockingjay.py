"""Mockingjay: evicts by predicted time of reuse (Shah, Jain and Lin, HPCA 2022).

The rules and sizes are those of the authors' code. Time is counted in look-ups of one set.
"""

import math
from typing import Any

import numpy as np

from policies.replacement._sampled import UNSAMPLED, Sampled
from simulator.plugins import (
    BYPASS,
    PREFETCH,
    WRITEBACK,
    Access,
    Record,
    counter,
    lru_table,
    per_line,
    per_set,
    register,
    setting,
    table,
)

HISTORY = 8  # look-ups for each way, beyond which a reuse distance is infinite
GRANULARITY = 8  # look-ups in one unit of a line's estimated time remaining, its ETR
NEARLY_INFINITE = 22  # a distance within so much of infinity marks a scan
TOLERANCE = 16  # a prediction moves by one towards a distance that is at least so far from it
SAMPLER_SETS, SAMPLER_WAYS = 16, 5  # for each sampled set
UNKNOWN = -1


def _samples(self: Any) -> int:
    return min(self.sampled_sets or max(self.sets * self.ways // 1024, 32), self.sets)


def _signature_bits(self: Any) -> int:
    return self.signature_bits or max((self.sets * self.ways).bit_length() - 5, 11)


def _distance_bits(self: Any) -> int:
    return (HISTORY * self.ways - 1).bit_length()


class LastUse(Record):
    time = register(bits=lambda self: _distance_bits(self) + 1)
    signature = register(bits=_signature_bits)


class Mockingjay(Sampled):
    """Evicts the line whose predicted reuse is furthest off, or longest overdue."""

    sampled_sets: int = setting(
        0, "Sets that train; 0 is one for 1,024 lines, and 32 or more", ge=0
    )
    signature_bits: int = setting(0, "Width of a hashed PC; 0 grows with the cache", ge=0, le=24)
    bypass: bool = setting(True, "Leave out a line that would be the next to go")

    etr = per_line(np.int32, bits=lambda self: (self.ways - 1).bit_length() + 1)
    since_ageing = per_set(np.uint8, GRANULARITY, bits=3)
    distance = table(
        np.int32, lambda self: 2 ** _signature_bits(self), UNKNOWN, bits=_distance_bits
    )
    clock = table(np.int64, _samples, bits=lambda self: _distance_bits(self) + 1)
    sampler = lru_table(
        LastUse, lambda self: SAMPLER_SETS * _samples(self), SAMPLER_WAYS, tag_bits=10
    )
    # A line that will next be prefetched is cheap to lose, so it seems further off than it is.
    prefetch_penalty = register(lambda self: max(2 - math.log2(self.cores) / 4, 1.0), bits=0)
    scan_fills = counter()

    def start(self) -> None:
        self.choose_samples(_samples(self))

    def on_hit(self, access: Access) -> None:
        if access.kind != WRITEBACK:
            self.etr[access.set, access.way] = self.look_up(access, True)

    def on_fill(self, access: Access) -> None:
        if access.kind == WRITEBACK:
            self.etr[access.set, access.way] = 1 - self.ways  # as overdue as can be
            return
        self.etr[access.set, access.way] = self.look_up(access, False)
        self.scan_fills += self.etr[access.set, access.way] == self.ways - 1

    def victim(self, access: Access) -> int:
        victim, furthest = 0, 0
        for way in range(self.ways):
            etr = self.etr[access.set, way]
            if etr > furthest or -etr >= max(furthest, 1):  # an overdue line wins a tie
                victim, furthest = way, abs(etr)
        distance = self.distance[self.signature(access, False)]
        is_furthest = self.is_scan(distance) or distance // GRANULARITY > furthest
        if self.bypass and is_furthest and access.kind != WRITEBACK:
            self.look_up(access, False)
            return BYPASS
        return victim

    def infinity(self) -> int:
        return HISTORY * self.ways - 1

    def is_scan(self, distance: int) -> bool:
        return distance > self.infinity() - min(NEARLY_INFINITE, self.infinity() // 3)

    def signature(self, access: Access, hit: bool) -> int:
        """With one core it tells hits from misses, and with several, the cores apart."""
        context = int(hit) if self.cores == 1 else access.core
        feature = access.pc << 10 ^ context << 1 ^ (access.kind == PREFETCH)
        return self.hash(feature, len(self.distance))

    def look_up(self, access: Access, hit: bool) -> int:
        """Learn, and let time pass in the set. Returns the line's ETR."""
        index, signature, longest = access.set, self.signature(access, hit), self.ways - 1
        if self.sample[index] != UNSAMPLED:
            self.learn(self.sample[index], access, signature)
        if self.since_ageing[index] == GRANULARITY:
            self.since_ageing[index] = 0
            for way in range(self.ways):
                self.etr[index, way] -= abs(self.etr[index, way]) < longest
        self.since_ageing[index] += 1
        distance = self.distance[signature]
        if distance == UNKNOWN:
            return 0 if self.cores == 1 else longest
        return longest if self.is_scan(distance) else distance // GRANULARITY

    def learn(self, sample: int, access: Access, signature: int) -> None:
        key, now = access.line // self.sets * len(self.clock) + sample, self.clock[sample]
        for way in range(SAMPLER_WAYS):
            old = self.sampler.entries[self.sampler.set_of(key), way]
            if old.valid and now - old.time > self.infinity():
                self.train_unused(old.signature)
                self.sampler.remove(old.key)
        last, displaced = self.sampler.peek(key), self.sampler.victim(key)
        if last is not None:
            penalty = self.prefetch_penalty if access.kind == PREFETCH else 1.0
            self.train(last.signature, int((now - last.time) * penalty))
        if displaced is not None:
            self.train_unused(displaced.signature)
        use = self.sampler.insert(key)
        use.time, use.signature = now, signature
        self.clock[sample] += 1

    def train(self, signature: int, seen: int) -> None:
        old = self.distance[signature]
        step = int(seen - old >= TOLERANCE) - int(old - seen >= TOLERANCE)
        self.distance[signature] = min(seen if old == UNKNOWN else old + step, self.infinity())

    def train_unused(self, signature: int) -> None:
        old, infinity = self.distance[signature], self.infinity()
        self.distance[signature] = infinity if old == UNKNOWN else min(old + 1, infinity)
