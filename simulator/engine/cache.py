"""The state of a cache, as one core sees it. `lookup.py` has its behaviour."""

from typing import Final, NamedTuple

import numpy as np

from simulator.compiler import (
    Fixed,
    Struct,
    Table,
    Vector,
    assume,
    compiled,
    inlined,
    remainder,
    shift_right,
)
from simulator.compiler.tuples import typed_tuple
from simulator.engine.clock import Clock
from simulator.engine.filter import WRITABLE, Filter
from simulator.engine.prefetcher import Prefetching
from simulator.engine.protocol import EXCLUSIVE, INVALID, MODIFIED, is_dirty
from simulator.engine.tags import NONE, TagArray, find, remove, set_of
from simulator.plugins.replacement import WRITE, WRITEBACK, Access

# Where data came from.
FROM_L1, FROM_L2, FROM_L3, FROM_OTHER_CORE, FROM_MEMORY = range(5)

# What is kept beside each tag. SOURCE is where the line came from, until it has arrived and hit.
STATE, SOURCE, CONTENDED, PREFETCHED = range(4)


@typed_tuple
class Request(NamedTuple):
    kind: int
    address: int
    size: int
    # A write-back's state, or the state that a read asks for: MODIFIED if a write will follow.
    state: int
    time: int


@typed_tuple
class Reply(NamedTuple):
    time: int
    state: int  # for the copy above
    source: int
    contended: bool


@inlined
def request_for(kind: int, address: int, size: int, time: int) -> Request:
    """A core's own read, write or fetch."""
    return Request(kind, address, size, MODIFIED if kind == WRITE else EXCLUSIVE, time)


@inlined
def at(request: Request, time: int) -> Request:
    return Request(request.kind, request.address, request.size, request.state, time)


@inlined
def is_write(request: Request) -> bool:
    return (request.kind == WRITE) | (request.kind == WRITEBACK)


@inlined
def brings_data(request: Request) -> bool:
    """Any write but a clean victim on its way to an exclusive cache."""
    return (request.kind == WRITE) | ((request.kind == WRITEBACK) & is_dirty(request.state))


@inlined
def is_own_prefetch(request: Request) -> bool:
    """A cache's own prefetcher asks for no state; the fills that it causes below do."""
    return request.state == INVALID


class Cache(Struct):
    """Views of a shared cache have the same arrays, and their own counters.

    Two ends of the hierarchy hold no lines: memory, and the port of a core with no private L1.
    """

    level: Final[int]  # its place in `Machine.caches`
    source: Final[int] = 0
    core: Final[int]
    space: Final[int]
    holds_lines: Final[bool] = False
    is_memory: Final[bool] = False
    shared: Final[bool] = False
    first_level: Final[bool] = False
    below: "Cache"
    plain: Fixed[bool] = False  # see `is_plain`

    tags: TagArray
    access: Access
    lines: Table[np.uint8]  # by slot: STATE, SOURCE, CONTENDED, PREFETCHED
    line_shift: Final[int]
    write_back: Final[bool] = False
    write_allocate: Final[bool] = False
    inclusive: Final[bool] = False
    exclusive: Final[bool] = False
    always_fetches: Final[bool] = False  # even to overwrite a whole line: a level below must see it
    coherent: Final[bool] = False  # private, and tracked by the directory
    asks_directory: Final[bool]  # the last coherent level
    crosses_mesh: Final[bool]  # to reach the level below
    crosses_clocks: Fixed[bool] = False  # at a cost: see `Clock.synchroniser`

    passes_hits: Fixed[bool] = False  # nothing looks at them, so they may take a fast path
    filter: Filter
    filter_mask: Fixed[int] = NONE  # NONE while the filter is off
    filter_start: Final[int] = 0

    prefetches: Final[bool] = False
    prefetching: Prefetching
    watched: Fixed[int] = 0  # the events to log

    clock: Clock
    clock_number: Final[int]
    latency: Final[int] = 0  # in cycles; for memory, in time
    banks: Final[int] = 1
    first_bank: Final[int] = 0  # in the timeline's calendar
    bank_cycles: Final[int] = 0
    bank_nodes: Vector[np.int64]  # on the mesh; for memory, of each channel
    first_arrival: Final[int] = 0  # a cell per slot: when its line arrives
    mshrs: Final[int] = 0
    first_mshr: Final[int] = 0  # a cell per MSHR: when it is free again
    next_mshr: Vector[np.int64]  # per bank

    lookups: Vector[np.int64]  # by kind
    misses: Vector[np.int64]
    bank_lookups: Vector[np.int64]
    writebacks: int = 0
    evictions: int = 0
    bypasses: int = 0
    upgrades: int = 0
    invalidations: int = 0
    back_invalidations: int = 0
    line_crossings: int = 0
    bytes_in: int = 0
    bytes_out: int = 0


@inlined
def is_one_line(cache: Cache, request: Request) -> bool:
    last = request.address + request.size - 1
    return shift_right(request.address ^ last, cache.line_shift) == 0


@inlined
def slot_of(cache: Cache, line: int, space: int) -> int:
    return find(cache.tags, set_of(cache.tags, line), line, space)


@inlined
def describe(cache: Cache, request: Request, line: int, index: int, pc: int) -> None:
    """Fill in what the policy is told."""
    told = cache.access
    told.set, told.line, told.address = index, line, request.address
    told.kind, told.pc = request.kind, pc


def is_plain(cache: Cache) -> bool:
    """A private write-back cache with nothing added. `assume_plain` must say the same."""
    if not cache.holds_lines:
        return False
    tags = cache.tags
    added = [cache.shared, cache.coherent, cache.inclusive, cache.exclusive, cache.below.exclusive]
    added += [cache.prefetches, bool(cache.watched), cache.crosses_mesh, cache.crosses_clocks]
    added += [tags.partitioned, tags.several_spaces, tags.set_mask == NONE]
    return cache.write_back and cache.write_allocate and not any(added)


@inlined
def assume_plain(cache: Cache) -> None:
    """Lets the compiler drop every other case from an inlined copy of the cache model."""
    tags = cache.tags
    assume(cache.holds_lines & cache.write_back & cache.write_allocate)
    assume(not (cache.shared | cache.coherent | cache.asks_directory | cache.prefetches))
    assume(not (cache.inclusive | cache.exclusive | cache.below.exclusive))
    assume(not (cache.crosses_mesh | cache.crosses_clocks))
    assume(not (tags.partitioned | tags.several_spaces))
    assume((cache.watched == 0) & (tags.set_mask != NONE))


@inlined
def bank_of(cache: Cache, line: int) -> int:
    banks = cache.banks
    return remainder(line, banks) if banks & (banks - 1) else line & (banks - 1)


@inlined
def _set_filter(cache: Cache, line: int, readable: int, writable: int) -> None:
    if cache.filter_mask != NONE:
        entry = cache.filter_start + (line & cache.filter_mask)
        cache.filter.entries[entry], cache.filter.entries[entry + WRITABLE] = readable, writable


@inlined
def arm_filter(cache: Cache, line: int, state: int) -> None:
    _set_filter(cache, line, line, line if state == MODIFIED else NONE)


@inlined
def clear_filter(cache: Cache, line: int) -> None:
    """Lines of one set share an entry, so any of them clears it."""
    _set_filter(cache, line, NONE, NONE)


@compiled
def change_state(cache: Cache, slot: int, state: int) -> None:
    """Change a line from outside the cache's own look-up."""
    clear_filter(cache, cache.tags.lines[slot])
    cache.lines[slot, STATE] = state
    if state == INVALID:
        remove(cache.tags, slot)
