"""The signature path prefetcher (Kim et al., MICRO 2016), as ChampSim's `spp_dev` behaves."""

from typing import Any

import numpy as np

from simulator.plugins import (
    FETCH,
    Eviction,
    Lookup,
    Prefetcher,
    Record,
    lru_table,
    register,
    setting,
    table,
)

PAGE_LINES, PAGES, PAGE_TAG_BITS, SIGNATURE_BITS = 64, 256, 16, 12
PATTERNS, DELTAS, MOST_COUNT = 512, 4, 15
FILTER_ENTRIES, FILTER_TAG_BITS, MOST_ISSUED = 1024, 6, 1023
CROSSINGS, DEEPEST = 8, 32


class Page(Record):
    offset = register(bits=6)
    signature = register(bits=SIGNATURE_BITS)


class Pattern(Record):
    """The deltas that have followed a signature."""

    seen = register(bits=4)
    deltas = table(np.int8, DELTAS, bits=7)
    counts = table(np.int8, DELTAS, bits=4)


class Filtered(Record):
    tag = register(bits=FILTER_TAG_BITS)
    prefetched = register(bits=1)
    used = register(bits=1)


class Crossing(Record):
    """A path that left its page, and may go on in a new one at this offset."""

    offset = register(-1, bits=7)
    signature = register(bits=SIGNATURE_BITS)
    delta = register(bits=7)
    confidence = register(bits=8)


class Spp(Prefetcher):
    """Follows the likeliest path of deltas through a page, for as long as it is confident."""

    threshold: int = setting(25, "Confidence, in percent, that a prefetch needs", ge=1, le=100)
    fill_threshold: int = setting(90, "With less, it fills the level below", ge=0, le=100)

    pages = lru_table(Page, 1, PAGES, tag_bits=PAGE_TAG_BITS)
    patterns = table(Pattern, PATTERNS)
    filter = table(Filtered, FILTER_ENTRIES)
    crossings = table(Crossing, CROSSINGS)
    issued = register(bits=10)
    useful = register(bits=10)

    def on_access(self, access: Lookup) -> None:
        if access.for_store or access.kind == FETCH:
            return
        accuracy = 100 * self.useful // self.issued if self.issued else 0
        entry, tag = self.filtered(access.line), self.tag(access.line)
        if entry.tag == tag and not entry.used:
            entry.used, self.useful = 1, self.useful + entry.prefetched
        self.look_ahead(access.line, self.follow_page(access.line), accuracy)

    def on_evict(self, eviction: Eviction) -> None:
        entry = self.filtered(eviction.line)
        if entry.prefetched and not entry.used and self.useful:
            self.useful -= 1
        entry.tag = entry.prefetched = entry.used = 0

    def follow_page(self, line: int) -> int:
        """Learn from the page's latest delta, and return its signature."""
        key, offset = line >> 6 & (2**PAGE_TAG_BITS - 1), line & 63
        page = self.pages.find(key)
        if page is None:
            page = self.pages.insert(key)
            for crossing in self.crossings:
                if crossing.offset == offset:
                    page.signature = self.extend(crossing.signature, crossing.delta)
        elif offset == page.offset:
            return 0
        else:
            if page.signature:
                self.count(self.pattern(page.signature), offset - page.offset)
            page.signature = self.extend(page.signature, offset - page.offset)
        page.offset = offset
        return int(page.signature)

    def look_ahead(self, line: int, signature: int, accuracy: int) -> None:
        """Two habits of ChampSim's are kept, as they move its accuracy and its reach.

        With no confident delta it asks for the line itself. From the third step on, it tries the
        previous step's last delta again.
        """
        base, path, last_delta, last_confidence = line, 100, 0, 0
        for depth in range(DEEPEST):
            if depth >= 2:
                self.request(line, base + last_delta, (signature, last_delta, last_confidence))
            pattern, best, most = self.pattern(signature), 0, 0
            for way in range(DELTAS if pattern.seen else 0):
                scale, delta = accuracy if depth else 100, pattern.deltas[way]
                confidence = scale * pattern.counts[way] // pattern.seen * path // 100
                if confidence >= self.threshold:
                    self.request(line, base + delta, (signature, delta, confidence))
                    last_delta, last_confidence = delta, confidence
                    if confidence > most:
                        best, most = delta, confidence
            if not most:
                if depth == 0 and pattern.seen:
                    self.request(line, line, (signature, 0, 100))
                return
            base, path, signature = base + best, most, self.extend(signature, best)

    def request(self, trigger: int, line: int, step: tuple[int, int, int]) -> None:
        if line >> 6 != trigger >> 6:
            self.note_crossing(line & 63, step)
            return
        entry, tag = self.filtered(line), self.tag(line)
        if entry.tag == tag and (entry.prefetched or entry.used):
            return
        if step[2] < self.fill_threshold:  # it may yet be asked for again, with more confidence
            self.prefetch(line, below=1)
            return
        self.prefetch(line)
        entry.tag, entry.prefetched, entry.used = tag, 1, 0
        self.issued += 1
        if self.issued > MOST_ISSUED:
            self.issued, self.useful = self.issued // 2, self.useful // 2

    def note_crossing(self, offset: int, step: tuple[int, int, int]) -> None:
        """In place of one to the same offset, or else of the least confident."""
        chosen = self.crossings[0]
        for crossing in self.crossings:
            if crossing.offset == offset:
                chosen = crossing
                break
            if crossing.confidence < chosen.confidence:
                chosen = crossing
        chosen.offset = offset
        chosen.signature, chosen.delta, chosen.confidence = step

    def count(self, pattern: Any, delta: int) -> None:
        for way in range(DELTAS):
            if pattern.deltas[way] == delta:
                pattern.counts[way] += 1
                break
        else:
            rarest = pattern.counts.argmin()
            pattern.deltas[rarest], pattern.counts[rarest] = delta, 0
        pattern.seen += 1
        if pattern.seen > MOST_COUNT:
            pattern.seen //= 2
            for way in range(DELTAS):
                pattern.counts[way] //= 2

    def extend(self, signature: int, delta: int) -> int:
        sign_and_size = delta if delta >= 0 else PAGE_LINES - delta
        return (signature << 3 ^ sign_and_size) & (2**SIGNATURE_BITS - 1)

    def pattern(self, signature: int) -> Any:
        return self.patterns[self.hash(signature, PATTERNS)]

    def filtered(self, line: int) -> Any:
        return self.filter[self.hash(line, FILTER_ENTRIES)]

    def tag(self, line: int) -> int:
        return self.hash(line, FILTER_ENTRIES << FILTER_TAG_BITS) // FILTER_ENTRIES
