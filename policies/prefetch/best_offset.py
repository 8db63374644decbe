"""The best-offset prefetcher, as Michaud entered it in DPC-2 (2015)."""

import numpy as np

from simulator.plugins import FETCH, Fill, Lookup, Prefetcher, Record, register, setting, table

SIZES = [*range(1, 17), 18, 20, 24, 30, 32, 36, 40]
OFFSETS = np.array([sign * size for size in SIZES for sign in (1, -1)])
MOST_SCORE, LOW_SCORE = 31, 20
INDEX_BITS, TAG_BITS = 6, 12
DELAYED, PREFETCHED = range(2)  # the banks of recent requests
DELAY_QUEUE, MOST_GAP, MOST_GAUGE = 15, 255, 8191


class Delayed(Record):
    line = register(bits=INDEX_BITS + TAG_BITS)
    cycle = register(bits=12)


class BestOffset(Prefetcher):
    """Scores each offset by how often it would have been in time, and uses the last best."""

    rounds: int = setting(100, "Tests of every offset in a learning phase", ge=1, le=2**16)
    bad_score: int = setting(1, "With no more than this, it stops fetching", ge=0, le=MOST_SCORE)
    delay: int = setting(60, "Cycles after which a late prefetch would still do", ge=0, le=4095)
    line_cycles: int = setting(16, "Cycles that memory takes for each line", ge=1, le=MOST_GAP)

    offset = register(1, bits=7)  # 0 while it does not fetch
    offset_score = register(MOST_SCORE, bits=5)
    recent = table(np.int16, (2, 2**INDEX_BITS), -1, bits=TAG_BITS)

    scores = table(np.int8, len(OFFSETS), bits=5)
    leader = register(bits=6)
    tests = register(bits=13)

    delayed = table(Delayed, DELAY_QUEUE)
    head = register(bits=4)
    tail = register(bits=4)

    gap = register(bits=8)  # the mean time between requests to the level below
    gauge = register(MOST_GAUGE // 2, bits=13)
    last_request = register(bits=12)

    def on_access(self, access: Lookup) -> None:
        if access.kind == FETCH:
            return
        if not access.hit:
            self.time_request()
        due = self.current_cycle() - self.delay
        while self.head < self.tail and self.delayed[self.head % DELAY_QUEUE].cycle <= due:
            self.release()
        if access.prefetched or not access.hit:
            self.test_an_offset(access.line)
            if self.fetch_from(access.line):
                self.time_request()

    def on_fill(self, fill: Fill) -> None:
        base = fill.line - self.offset
        if (fill.prefetched or self.offset == 0) and base >> 6 == fill.line >> 6:
            self.recent[PREFETCHED, self.index(PREFETCHED, base)] = self.tag(base)

    def test_an_offset(self, line: int) -> None:
        tested, self.tests = self.tests % len(OFFSETS), self.tests + 1
        base = line - OFFSETS[tested]
        if base >> 6 == line >> 6 and (self.holds(DELAYED, base) or self.holds(PREFETCHED, base)):
            self.scores[tested] += 1
            if self.scores[tested] >= self.scores[self.leader]:
                self.leader = tested
        best, ends_round = self.scores[self.leader], tested == len(OFFSETS) - 1
        if ends_round and (best == MOST_SCORE or self.tests == self.rounds * len(OFFSETS)):
            self.offset = OFFSETS[self.leader] if best > self.bad_score else 0
            self.offset_score, self.tests, self.leader = best, 0, 0
            self.scores[:] = 0

    def fetch_from(self, line: int) -> bool:
        if (line + self.offset) >> 6 != line >> 6:
            return False
        if self.offset and self.mshr_occupancy() >= self.mshr_limit():
            return self.offset_score > LOW_SCORE and self.prefetch(line + self.offset, below=1)
        if self.tail - self.head == DELAY_QUEUE:
            self.release()
        entry, self.tail = self.delayed[self.tail % DELAY_QUEUE], self.tail + 1
        entry.line, entry.cycle = line, self.current_cycle()
        return self.offset != 0 and self.prefetch(line + self.offset)

    def mshr_limit(self) -> int:
        """An offset with a low score gets fewer MSHRs, the nearer that memory is to saturation."""
        least, most = 2, max(self.mshr_capacity() - 4, 2)
        if self.offset_score > LOW_SCORE:
            return most
        slack = min(max(self.gap - self.line_cycles, 0), self.line_cycles)
        return int(least + (most - least) * slack // self.line_cycles)

    def time_request(self) -> None:
        self.gauge += ((self.current_cycle() - self.last_request) & 4095) - self.gap
        self.gap = min(max(self.gap + (self.gauge > MOST_GAUGE) - (self.gauge < 0), 0), MOST_GAP)
        self.gauge, self.last_request = min(max(self.gauge, 0), MOST_GAUGE), self.current_cycle()

    def release(self) -> None:
        line, self.head = self.delayed[self.head % DELAY_QUEUE].line, self.head + 1
        self.recent[DELAYED, self.index(DELAYED, line)] = self.tag(line)

    def holds(self, bank: int, line: int) -> bool:
        return bool(self.recent[bank, self.index(bank, line)] == self.tag(line))

    def index(self, bank: int, line: int) -> int:
        return (line ^ line >> INDEX_BITS * (1 + bank)) & (2**INDEX_BITS - 1)

    def tag(self, line: int) -> int:
        return line >> INDEX_BITS & (2**TAG_BITS - 1)
