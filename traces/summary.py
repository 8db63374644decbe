"""What is in a trace: counts, mix, footprint and sharing."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator import InputError
from simulator.compiler import VALUE, HashTable, Vector, add_row, compiled, row_of, shift_right
from simulator.plugins import (
    BRANCH_SHIFT,
    FIELD_MASK,
    Block,
    BranchKind,
    Kind,
    Operation,
    Source,
    Traits,
    is_branch,
    is_fetch,
    is_flush,
    is_load,
)

PAGE_BYTES = 4096
# A line's state: the first thread that touched it as data, from 1, above these flags.
CODE, DATA, WRITTEN, SHARED, OWNER_SHIFT = 1, 2, 4, 8, 4
_USES = np.zeros(256, np.int64)
_USES[[*filter(is_fetch, Kind)]] = CODE
_USES[[*filter(is_load, Kind)]] = DATA
_USES[[Kind.STORE, Kind.WRITEBACK]] = DATA | WRITTEN
_LARGEST_ACCESS = 2**16  # lines, at a byte each


@compiled
def _touch(
    table: HashTable,
    line_shift: int,
    thread: int,
    kind: Vector[np.uint8],
    address: Vector[np.int64],
    size: Vector[np.uint16],
) -> int:
    """Returns how many records it took before the table was half full."""
    for row in range(len(kind)):
        if 2 * table.count > len(table.rows):
            return row
        use = _USES[kind[row]]
        first = shift_right(address[row], line_shift)
        within = address[row] - (first << line_shift)
        for offset in range(((within + size[row] - 1) >> line_shift) + 1 if use else 0):
            entry = row_of(table, first + offset, 0)
            state = table.rows[entry, VALUE]
            if not state:
                add_row(table, first + offset, 0)
            if use & DATA and not state & DATA:
                state |= (thread + 1) << OWNER_SHIFT
            elif use & DATA and state >> OWNER_SHIFT != thread + 1:
                state |= SHARED
            table.rows[entry, VALUE] = state | use
    return len(kind)


class _Footprint:
    def __init__(self, line_bytes: int) -> None:
        self.line_bytes = line_bytes
        self.table = HashTable.empty(_LARGEST_ACCESS)  # each line's state

    def add(self, thread: int, block: Block) -> None:
        shift = self.line_bytes.bit_length() - 1
        while len(block):
            self.table.make_room(_LARGEST_ACCESS)
            addresses = block.address.view(np.int64)
            block = block[_touch(self.table, shift, thread, block.kind, addresses, block.size) :]

    def stats(self, threads: int) -> dict[str, int]:
        touched, _, states = self.table.entries()

        def lines(flags: int) -> int:
            return int(np.count_nonzero(states & flags == flags))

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


def _by_instruction(fetches: NDArray[np.int64]) -> dict[str, int]:
    """From the count of fetches with each `instruction` byte."""
    byte = np.arange(len(fetches))
    kind, operation = byte >> BRANCH_SHIFT & FIELD_MASK, byte & FIELD_MASK
    stats = {f"branch_kinds.{k.name.lower()}": fetches[kind == k].sum() for k in BranchKind if k}
    if fetches[operation != Operation.INTEGER].any():  # or else the trace may not know them
        stats |= {f"classes.{o.name.lower()}": fetches[operation == o].sum() for o in Operation}
    return {name: int(count) for name, count in stats.items()}


def _counts(
    records: NDArray[np.int64], fetches: NDArray[np.int64], steps: int, traits: Traits
) -> dict[str, Any]:
    def count(*kinds: Kind) -> int:
        return int(records[list(kinds)].sum())

    stats: dict[str, Any] = {"instructions": steps} if traits.instructions else {}
    stats |= {"loads": count(*filter(is_load, Kind)), "stores": count(Kind.STORE)}
    branches = count(*filter(is_branch, Kind))
    if traits.branches:
        stats |= {"branches": branches, "taken_branches": count(Kind.BRANCH_TAKEN)}
    if traits.registers:
        stats |= _by_instruction(fetches)
    if traits.instructions and steps:
        mixed = [name for name in ("loads", "stores", "branches") if name in stats]
        stats |= {f"mix.{name}": stats[name] / steps for name in mixed}
    occasional = {
        "fetches": count(*filter(is_fetch, Kind)),
        "writebacks": count(Kind.WRITEBACK),
        "flushes": count(*filter(is_flush, Kind)),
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
    fetches = np.zeros((source.threads, 256), np.int64)
    steps = [0] * source.threads
    for thread in range(source.threads):
        for block in source.blocks(thread):
            records[thread] += np.bincount(block.kind, minlength=len(Kind))
            if block.instruction is not None:
                fetched = block.instruction[is_fetch(block.kind)]
                fetches[thread] += np.bincount(fetched, minlength=256)
            steps[thread] += block.total_steps(source.traits)
            footprint.add(thread, block)
    totals = _counts(records.sum(axis=0), fetches.sum(axis=0), sum(steps), source.traits)
    stats = {"threads": source.threads} | totals
    per_thread = [
        _counts(*each, source.traits) for each in zip(records, fetches, steps, strict=True)
    ]
    stats |= footprint.stats(source.threads)
    return Summary(source.name, source.traits, line_bytes, stats, per_thread)
