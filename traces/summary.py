"""What is in a trace: counts, mix, footprint and sharing."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator import InputError
from simulator.compiler import Struct, Vector, compiled, inlined, shift_right
from simulator.plugins import Block, Kind, Source, Traits
from traces.parsing.hashing import bucket_of

PAGE_BYTES = 4096
# A line's state: the first thread that touched it as data, from 1, above these flags.
CODE, DATA, WRITTEN, SHARED, OWNER_SHIFT = 1, 2, 4, 8, 4
_USES = np.zeros(256, np.int64)
_USES[[Kind.FETCH, Kind.BRANCH_TAKEN, Kind.BRANCH_NOT_TAKEN]] = CODE
_USES[[Kind.LOAD, Kind.SKIPPABLE_LOAD]] = DATA
_USES[[Kind.STORE, Kind.WRITEBACK]] = DATA | WRITTEN
_LARGEST_ACCESS = 2**16  # lines, at a byte each


class Touched(Struct):
    """A hash table of the lines touched. An empty bucket has state 0."""

    line: Vector[np.int64]
    state: Vector[np.int32]
    line_shift: int
    bits: int
    used: int = 0


@inlined
def _bucket(table: Touched, line: int) -> int:
    bucket = bucket_of(line, table.bits)
    while table.state[bucket] and table.line[bucket] != line:
        bucket = (bucket + 1) & (len(table.line) - 1)
    table.used += table.state[bucket] == 0
    table.line[bucket] = line
    return bucket


@compiled
def _touch(
    table: Touched,
    thread: int,
    kind: Vector[np.uint8],
    address: Vector[np.int64],
    size: Vector[np.uint16],
) -> int:
    """Returns how many records it took before the table was half full."""
    for row in range(len(kind)):
        if 2 * table.used > len(table.line):
            return row
        use = _USES[kind[row]]
        first = shift_right(address[row], table.line_shift)
        within = address[row] - (first << table.line_shift)
        for offset in range(((within + size[row] - 1) >> table.line_shift) + 1 if use else 0):
            bucket = _bucket(table, first + offset)
            state = table.state[bucket]
            if use & DATA and not state & DATA:
                state |= (thread + 1) << OWNER_SHIFT
            elif use & DATA and state >> OWNER_SHIFT != thread + 1:
                state |= SHARED
            table.state[bucket] = state | use
    return len(kind)


@compiled
def _move(old: Touched, new: Touched) -> None:
    for bucket in range(len(old.line)):
        if old.state[bucket]:
            new.state[_bucket(new, old.line[bucket])] = old.state[bucket]


class _Footprint:
    def __init__(self, line_bytes: int) -> None:
        self.line_bytes = line_bytes
        self.table = self._empty((2 * _LARGEST_ACCESS).bit_length())

    def _empty(self, bits: int) -> Touched:
        line, state = np.empty(2**bits, np.int64), np.zeros(2**bits, np.int32)
        return Touched(
            line=line, state=state, line_shift=self.line_bytes.bit_length() - 1, bits=bits
        )

    def add(self, thread: int, block: Block) -> None:
        while True:
            taken = _touch(self.table, thread, block.kind, block.address.view(np.int64), block.size)
            if taken == len(block):
                return
            old, self.table, block = self.table, self._empty(self.table.bits + 1), block[taken:]
            _move(old, self.table)

    def stats(self, threads: int) -> dict[str, int]:
        def lines(flags: int) -> int:
            return int(np.count_nonzero(self.table.state & flags == flags))

        touched = self.table.line[self.table.state != 0].view(np.uint64)
        stats = {
            "footprint.bytes": len(touched) * self.line_bytes,
            "footprint.data_lines": lines(DATA),
            "footprint.written_lines": lines(WRITTEN),
            "footprint.pages": len(np.unique(touched // (PAGE_BYTES // self.line_bytes))),
        }
        if lines(CODE):
            stats["footprint.code_lines"] = lines(CODE)
        if threads > 1:
            stats |= {
                "sharing.lines": lines(SHARED),
                "sharing.written_lines": lines(SHARED | WRITTEN),
            }
        return stats


@dataclasses.dataclass(frozen=True)
class Summary:
    """`stats` covers the whole trace. A figure that the trace cannot give is absent."""

    name: str
    traits: Traits
    line_bytes: int
    stats: dict[str, Any]
    per_thread: list[dict[str, Any]]


def _counts(records: NDArray[np.int64], steps: int, traits: Traits) -> dict[str, Any]:
    def count(*kinds: Kind) -> int:
        return int(records[list(kinds)].sum())

    stats: dict[str, Any] = {"instructions": steps} if traits.instructions else {}
    stats |= {"loads": count(Kind.LOAD, Kind.SKIPPABLE_LOAD), "stores": count(Kind.STORE)}
    branches = Kind.BRANCH_TAKEN, Kind.BRANCH_NOT_TAKEN
    if traits.branches:
        stats |= {"branches": count(*branches), "taken_branches": count(Kind.BRANCH_TAKEN)}
    if traits.instructions and steps:
        mixed = [name for name in ("loads", "stores", "branches") if name in stats]
        stats |= {f"mix.{name}": stats[name] / steps for name in mixed}
    occasional = {
        "fetches": count(Kind.FETCH, *branches),
        "writebacks": count(Kind.WRITEBACK),
        "flushes": count(Kind.COPY_BACK, Kind.INVALIDATE),
        "barriers": count(Kind.BARRIER),
        "locks": count(Kind.LOCK),
    }
    return stats | {name: value for name, value in occasional.items() if value}


def summarise(source: Source, line_bytes: int = 64) -> Summary:
    """Read all of a source and describe it. Memory grows with its footprint, not its length."""
    if not 0 < line_bytes <= PAGE_BYTES or line_bytes.bit_count() != 1:
        raise InputError(f"a line is a power of two up to {PAGE_BYTES} bytes, not {line_bytes}")
    source.require_whole()
    footprint = _Footprint(line_bytes)
    records = np.zeros((source.threads, len(Kind)), np.int64)
    steps = [0] * source.threads
    for thread in range(source.threads):
        for block in source.blocks(thread):
            records[thread] += np.bincount(block.kind, minlength=len(Kind))
            steps[thread] += block.total_steps(source.traits)
            footprint.add(thread, block)
    stats = {"threads": source.threads} | _counts(records.sum(axis=0), sum(steps), source.traits)
    per_thread = [_counts(*each, source.traits) for each in zip(records, steps, strict=True)]
    stats |= footprint.stats(source.threads)
    return Summary(source.name, source.traits, line_bytes, stats, per_thread)
