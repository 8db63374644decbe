"""Branch prediction in plain Python, and programs for it. A step is (pc, kind, taken)."""

import collections
import functools
import itertools
import operator

import numpy as np

from simulator.plugins import BRANCH_SHIFT, Block, Kind, Source, Traits, skip_steps

PLAIN, CONDITIONAL, JUMP, INDIRECT_JUMP, CALL, INDIRECT_CALL, RETURN = range(7)
INDIRECT = (INDIRECT_JUMP, INDIRECT_CALL)


class Steps(Source):
    name = "steps"

    def __init__(self, *threads, registers=True, block=10**6):
        self.steps, self.threads, self.block = threads, len(threads), block
        self.traits = Traits(
            fetches=True, instructions=True, pcs=True, branches=True, registers=registers
        )

    def blocks(self, thread=0, start=0):
        pc, kind, taken = np.array(self.steps[thread], np.uint64).T
        marked = np.where(taken, Kind.BRANCH_TAKEN, Kind.BRANCH_NOT_TAKEN)
        record = np.where(kind == CONDITIONAL, marked, Kind.FETCH).astype(np.uint8)
        more = {"registers": 0 * pc, "instruction": kind.astype(np.uint8) << BRANCH_SHIFT}
        more = more if self.traits.registers else {}
        whole = Block(record, pc.copy(), np.ones(len(pc), np.uint16), **more)
        pieces = (whole[i : i + self.block] for i in range(0, len(whole), self.block))
        return skip_steps(pieces, self.traits, start)


@functools.cache
def random_program(seed, length=6000, base=0x7F12_3456_0000):
    """A walk through 120 instructions of 1 to 5 bytes, with biased and correlated branches."""
    rng, count = np.random.default_rng(seed), 120
    pcs = (base + np.cumsum(rng.integers(1, 6, count))).tolist()
    kinds = rng.choice(7, count, p=[0.3, 0.4, 0.04, 0.06, 0.06, 0.04, 0.1]).tolist()
    targets = rng.integers(count, size=(count, 2)).tolist()
    steps, calls, at, last = [], [], 0, False
    for _ in range(length):
        kind, after = kinds[at], (at + 1) % count
        if kind == CONDITIONAL:
            last = not last if at % 3 == 0 else bool(rng.random() < at / count)
        taken = last if kind == CONDITIONAL else kind != PLAIN
        steps.append((pcs[at], kind, taken))
        calls += [after] * (kind in (CALL, INDIRECT_CALL))
        if kind == RETURN and calls:
            at = calls.pop()
        elif taken and rng.random() < 0.03:  # or the walk would settle in a small circle
            at = int(rng.integers(count))
        else:
            at = targets[at][kind in INDIRECT and last] if taken else after
    return steps


def clamp(value, bits):
    return min(max(value, -(2 ** (bits - 1))), 2 ** (bits - 1) - 1)


class Gshare:
    def __init__(self, entries, bits, initial=1, taken_from=2, pc_slices=1):
        self.counters, self.outcomes = [initial] * entries, [0] * bits
        self.taken_from, self.slices = taken_from, pc_slices

    def predict(self, pc):
        key = sum(outcome << age for age, outcome in enumerate(self.outcomes))
        for each in range(self.slices):
            key ^= pc >> each * len(self.outcomes)
        self.index = key % 2**63 % len(self.counters)
        return self.counters[self.index] >= self.taken_from

    def learn(self, taken):
        self.counters[self.index] = clamp(self.counters[self.index] - 2 + 2 * taken - 1, 2) + 2
        self.outcomes = [taken, *self.outcomes][:-1]


class Perceptron:
    def __init__(self, entries, history, weight_bits):
        self.table = [[0] * (history + 1) for _ in range(entries)]
        self.real = self.guessed = [-1] * history
        self.bits, self.threshold = weight_bits, int(1.93 * history + 14)

    def predict(self, pc):
        self.row, self.inputs = self.table[pc % len(self.table)], [1, *self.guessed]
        self.sum = sum(map(operator.mul, self.row, self.inputs))
        self.guessed = [1 if self.sum >= 0 else -1, *self.guessed[:-1]]
        return self.sum >= 0

    def learn(self, taken):
        sign, wrong = 1 if taken else -1, (self.sum >= 0) != taken
        self.real = [sign, *self.real[:-1]]
        self.guessed = self.real if wrong else self.guessed
        if wrong or abs(self.sum) <= self.threshold:
            for place, value in enumerate(self.inputs):
                self.row[place] = clamp(self.row[place] + sign * value, self.bits)


class HashedPerceptron:
    def __init__(self, lengths, bits):
        self.lengths, self.bits, self.outcomes = lengths, bits, []
        self.weights, self.threshold, self.surplus = collections.Counter(), 10, 0

    def predict(self, pc):
        self.places = []
        for length in self.lengths:
            index = pc % 2**self.bits
            for age, outcome in enumerate(self.outcomes[:length]):
                index ^= outcome << age % self.bits
            self.places.append((length, index))
        self.sum = sum(self.weights[place] for place in self.places)
        return self.sum >= 0

    def learn(self, taken):
        self.outcomes.insert(0, taken)
        wrong = (self.sum >= 0) != taken
        if wrong or abs(self.sum) < self.threshold:
            for place in self.places:
                self.weights[place] = clamp(self.weights[place] + 2 * taken - 1, 8)
            self.surplus += 2 * wrong - 1
            if abs(self.surplus) == 18:
                self.threshold, self.surplus = self.threshold + 2 * wrong - 1, 0


def wrong_directions(steps, predictor):
    wrong = 0
    for pc, kind, taken in steps:
        if kind == CONDITIONAL:
            wrong += predictor.predict(pc) != taken
            predictor.learn(taken)
    return wrong


def mispredictions(steps, predictor, core):
    """By kind, and under "redirects". Indirect targets go by outcomes. The last step is left."""
    btb = [{} for _ in range(core.btb_entries // core.btb_ways)]  # each set's oldest first
    stack, lengths = collections.deque(maxlen=core.return_stack), {}
    indirect, outcomes, wrong = {}, 0, collections.Counter()
    for (pc, kind, taken), (following, _, _) in itertools.pairwise(steps):
        if kind == PLAIN:
            if core.predicted_branches == "instructions":
                predictor.predict(pc)
            continue
        guess = True
        if kind == CONDITIONAL or core.predicted_branches != "conditional":
            guess = predictor.predict(pc)
            predictor.learn(taken)
        key = pc >> 2 if core.btb_key == "word" else pc ^ pc >> 2
        ways = btb[key % len(btb)]
        entry = ways.pop(key, None)
        believed, target = entry or (CONDITIONAL, None)
        slot = (pc >> 2 ^ outcomes % core.indirect_entries) % core.indirect_entries
        if believed in INDIRECT:
            target = indirect.get(slot)
        elif believed == RETURN and not stack:
            target = None
        elif believed == RETURN and core.call_lengths == "learned":
            target = stack[-1] + lengths.get(stack[-1] % 1024, 4)
        elif believed == RETURN:
            target = following if 0 < following - stack[-1] < 16 else None
        guess = guess or believed != CONDITIONAL
        if guess != taken or (taken and target != following):
            wrong[kind] += 1
            wrong["redirects"] += kind in (JUMP, CALL) or (kind == CONDITIONAL and guess == taken)

        if taken or entry:
            ways[key] = (kind, following) if taken else entry
        if len(ways) > core.btb_ways:
            del ways[next(iter(ways))]
        if kind in INDIRECT:
            indirect[slot] = following
        if kind in (CALL, INDIRECT_CALL):
            stack.append(pc)
        if kind == RETURN and stack and abs(following - (call := stack.pop())) <= 10:
            lengths[call % 1024] = abs(following - call)
        if kind == CONDITIONAL:
            outcomes = (outcomes << 1 | taken) % 2**32
    return wrong
