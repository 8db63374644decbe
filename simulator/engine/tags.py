"""A tag array with its replacement policy: which lines are held, and where.

A line is known by its number and its address space, so separate programs never share one. Its
place is a slot: `set * ways + way`.
"""

from typing import Final, NamedTuple

import numpy as np

from simulator.compiler import (
    Struct,
    Vector,
    compiled,
    inlined,
    likely,
    matches,
    shift_right,
    trailing_zeros,
    unlikely,
)
from simulator.compiler.hooks import Hook, call_hook
from simulator.compiler.intrinsics import LANES
from simulator.plugins.policy import start_policy
from simulator.plugins.replacement import BYPASS, UNCHOSEN, Access, Replacement, replacement_hooks

NONE = -1  # no slot, or no line: line numbers are never negative
MOST_SCANNED_WAYS = 32  # wider sets are searched through a hash table


class Geometry(NamedTuple):
    sets: int
    ways: int
    line_bytes: int
    cores: int = 1
    programs: int = 1


class TagArray(Struct):
    sets: Final[int]
    ways: Final[int]
    set_mask: Final[int]  # NONE unless the number of sets is a power of two
    set_alignment: Final[int]  # a power of two; lines of one set are equal modulo this
    lines: Vector[np.int64]
    several_spaces: Final[bool]
    spaces: Vector[np.uint8]
    empty_count: Vector[np.int32]  # per set, the depth of its stack in `empty_ways`
    empty_ways: Vector[np.int32]
    chained: Final[bool]
    bucket_shift: Final[int]
    buckets: Vector[np.int32]  # the first slot of each chain
    chain: Vector[np.int32]
    ignores_repeated_hits: Final[bool]
    on_hit: Hook
    place: Hook

    def hooks(self) -> list[Hook]:
        return [self.on_hit, self.place]


def build_tags(geometry: Geometry, policy: Replacement, seed: int) -> TagArray:
    sets, ways = geometry.sets, geometry.ways
    slots = sets * ways
    running = start_policy(
        policy, seed, sets=sets, ways=ways, cores=geometry.cores, line_bytes=geometry.line_bytes
    )
    on_hit, place = replacement_hooks(policy, running)
    chained = ways > MOST_SCANNED_WAYS
    bucket_bits = (4 * slots - 1).bit_length() if chained else 1
    return TagArray(
        sets=sets,
        ways=ways,
        set_mask=NONE if sets & (sets - 1) else sets - 1,
        set_alignment=sets & -sets,
        lines=np.full(slots + LANES, NONE),  # a scan reads whole vectors
        several_spaces=geometry.programs > 1,
        spaces=np.zeros(slots, np.uint8),
        empty_count=np.full(sets, ways, np.int32),
        empty_ways=np.tile(np.arange(ways, dtype=np.int32)[::-1], sets).copy(),
        chained=chained,
        bucket_shift=64 - bucket_bits,
        buckets=np.full(2**bucket_bits, NONE, np.int32),
        chain=np.full(slots if chained else 0, NONE, np.int32),
        ignores_repeated_hits=policy.ignores_repeated_hits,
        on_hit=on_hit,
        place=place,
    )


@inlined
def spread(line: int, shift: int) -> int:
    """A multiplicative hash to `64 - shift` bits."""
    return shift_right(line * -0x61C8864680B583EB, shift)


@inlined
def set_of(tags: TagArray, line: int) -> int:
    return line & tags.set_mask if likely(tags.set_mask != NONE) else line % tags.sets


@inlined
def find(tags: TagArray, index: int, line: int, space: int) -> int:
    """The slot in set `index` that holds a line, or NONE. The policy is not told."""
    if unlikely(tags.chained):
        return _find_chained(tags, line, space)
    first = index * tags.ways
    found = matches(tags.lines, first, line)
    way = LANES
    while way < tags.ways:
        found |= matches(tags.lines, first + way, line) << way
        way += LANES
    found &= (1 << tags.ways) - 1
    while found:
        slot = first + trailing_zeros(found)
        if likely(not tags.several_spaces) or tags.spaces[slot] == space:
            return slot
        found &= found - 1
    return NONE


@inlined
def _find_chained(tags: TagArray, line: int, space: int) -> int:
    slot = tags.buckets[spread(line, tags.bucket_shift)]
    while slot != NONE and (tags.lines[slot] != line or tags.spaces[slot] != space):
        slot = tags.chain[slot]
    return slot


@inlined
def note_hit(tags: TagArray, access: Access, slot: int) -> None:
    if tags.on_hit.function:
        access.way = slot - access.set * tags.ways
        call_hook(tags.on_hit, access)


@inlined
def choose_slot(tags: TagArray, access: Access) -> int:
    """Where a new line goes, or NONE to bypass. The slot still holds its victim, if any."""
    first, empty = access.set * tags.ways, tags.empty_count[access.set]
    access.way = UNCHOSEN
    if unlikely(empty > 0):
        access.way = tags.empty_ways[first + empty - 1]
        tags.empty_count[access.set] = empty - 1
    way = call_hook(tags.place, access)
    return NONE if way == BYPASS else first + way


@inlined
def install(tags: TagArray, slot: int, line: int, space: int) -> None:
    if unlikely(tags.chained):
        _unchain(tags, slot)
        bucket = spread(line, tags.bucket_shift)
        tags.chain[slot], tags.buckets[bucket] = tags.buckets[bucket], slot
    tags.lines[slot] = line
    if unlikely(tags.several_spaces):
        tags.spaces[slot] = space


@compiled
def remove(tags: TagArray, slot: int) -> None:
    index = set_of(tags, tags.lines[slot])
    if tags.chained:
        _unchain(tags, slot)
    tags.lines[slot] = NONE
    first = index * tags.ways
    tags.empty_ways[first + tags.empty_count[index]] = slot - first
    tags.empty_count[index] += 1


@inlined
def _unchain(tags: TagArray, slot: int) -> None:
    if tags.lines[slot] == NONE:
        return
    bucket = spread(tags.lines[slot], tags.bucket_shift)
    before = tags.buckets[bucket]
    if before == slot:
        tags.buckets[bucket] = tags.chain[slot]
        return
    while tags.chain[before] != slot:
        before = tags.chain[before]
    tags.chain[before] = tags.chain[slot]


@compiled
def touch(tags: TagArray, access: Access, line: int) -> bool:
    """Look a line up, bringing it in if it is absent. True on a hit."""
    access.line, access.set = line, set_of(tags, line)
    slot = find(tags, access.set, line, 0)
    if slot != NONE:
        note_hit(tags, access, slot)
        return True
    slot = choose_slot(tags, access)
    if slot != NONE:
        install(tags, slot, line, 0)
    return False


@compiled
def adopt(tags: TagArray, access: Access, line: int, space: int) -> int:
    """Put a line that is absent in an empty way, and return its slot."""
    access.line, access.set = line, set_of(tags, line)
    slot = choose_slot(tags, access)
    install(tags, slot, line, space)
    return slot
