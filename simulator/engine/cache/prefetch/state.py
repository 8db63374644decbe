"""What a cache keeps for its prefetcher."""

from typing import Final

import numpy as np

from simulator.compiler import NONE, Inside, Rows, Struct, Vector
from simulator.compiler.hooks import Hook
from simulator.engine.clock import NEVER
from simulator.plugins.branches import Branch
from simulator.plugins.prefetcher import Eviction, Fill, Lookup

# DRAM's utilisation is taken over its latest 4,096 cycles, as in DPC-4.
UTILISATION_SAMPLES, SAMPLE_CYCLES = 16, 256


class Prefetch(Struct):
    """A request that has been accepted, and has not left."""

    address: int = 0  # virtual until it has been translated
    below: int = 0
    word: int = 0
    pc: int = 0  # of the instruction that set it off
    position: int = 0
    translated: int = 0  # the time by which it will have been


class Backlog(Struct):
    """The requests of one core. It is empty when the chip is at rest."""

    ring: Rows[Prefetch]
    head: int = 0
    tail: int = 0
    untranslated: Rows[Prefetch]  # those that wait for a page walk
    untranslated_count: int = 0
    due: int = NEVER  # when to look at it again
    awaits_dram: bool = False  # to schedule the read that holds the next MSHR


class AwaitedFill(Struct):
    address: int = 0
    kind: int = 0
    pc: int = 0
    core: int = 0
    asked: int = 0  # a time
    prefetched: bool = False
    word: int = 0


class Fills(Struct):
    """The lines of whose arrival the prefetcher has yet to hear."""

    rows: Rows[AwaitedFill]
    first_cell: Final[int]  # a cell for each: when it arrives, or NEVER if the row is free
    end: int = 0  # all rows from here on are free
    prompt: Final[bool]  # `on_fill` may prefetch, so it cannot wait for the next look-up


class BusMeter(Struct):
    """A ring of readings of the bursts that DRAM has made."""

    times: Vector[np.int64]
    bursts: Vector[np.int64]
    count: int = 1
    next_time: int = 0


class PrefetchUnit(Struct):
    """A prefetcher in its cache. Cores that share the cache share this."""

    on_access: Hook
    on_fill: Hook
    on_evict: Hook
    on_branch: Hook
    lookup: Inside[Lookup]
    fill: Inside[Fill]
    eviction: Inside[Eviction]
    branch: Inside[Branch]
    port: Vector[np.int64]  # the policy's `requests`
    words: Vector[np.int64]  # by slot
    fills: Inside[Fills]
    meter: Inside[BusMeter]
    needs_order: Final[bool]  # so a pipeline makes no hit ahead of its time
    # What the policy never reads is not worked out.
    follows_lines: Final[bool]  # their words, fills or evictions
    reads_clock: Final[bool]
    reads_mshrs: Final[bool]
    reads_dram: Final[bool]


class PrefetchQueue(Struct):
    """One core's requests to a cache, and what became of them."""

    unit: PrefetchUnit
    size: Final[int]
    translates: Final[bool]  # the prefetcher works with virtual addresses
    page_mask: Final[int]  # the bits of a line's number that a prefetch may change
    promotes: Final[bool]  # the replacement policy hears of requests for lines that are present
    asked_cell: Final[int]  # when the latest requests were made
    backlog: Inside[Backlog]
    requested: int = 0
    issued: int = 0
    dropped: int = 0
    useful: int = 0
    late: int = 0
    useless: int = 0


class Prefetching(Struct):
    """A core's part in its caches' prefetching."""

    asked: int = 0  # a bit for each level whose queue has new requests
    untranslated: int = 0  # and for each that has some waiting for a walk
    tells_later: bool = False  # the hit in hand is being made ahead of its time
    # The prefetch that is on its way down.
    level: int = NONE
    word: int = 0
