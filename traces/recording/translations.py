"""From the tool's description of valgrind's translations to records and code blocks."""

import itertools
import re

import numpy as np
from numpy.typing import NDArray

from simulator.plugins import BRANCH_SHIFT, FIELD_MASK, Block, BranchKind, Kind
from simulator.plugins.paths import COLUMNS
from traces.code import Code
from traces.recording.tool.protocol import ENCODING_BYTES, Entry, Sync

# The instructions that tell a spin from work. An exchange is xchg or cmpxchg, after any prefixes.
_TELLING = re.compile(
    rb"(?P<pause>\xf3\x90)|(?P<syscall>\x0f\x05)"
    rb"|(?P<exchange>[\x40-\x4f\x66\xf0\xf2]*(?:[\x86\x87]|\x0f[\xb0\xb1]))"
)
_SYNC_RECORDS = {  # the kind and size of each
    Sync.ACQUIRE: (Kind.ACQUIRE, 0),
    Sync.SHARE: (Kind.ACQUIRE, 1),
    Sync.RELEASE: (Kind.RELEASE, 0),
    Sync.POST: (Kind.POST, 0),
    Sync.WAIT: (Kind.WAIT, 0),
}


class Translations:
    """`code` starts with the blocks of `Sync`, and then so many spare ones."""

    def __init__(self, spare_blocks: int) -> None:
        from traces.recording.x86 import Decoder

        self.code, self._decode = Code(), Decoder()
        self.pcs_of = {name: set[int]() for name in _TELLING.groupindex}
        columns = {name: np.zeros(len(Sync), dtype) for name, dtype in COLUMNS.items()}
        columns["kind"][:], columns["size"][:] = zip(*map(_SYNC_RECORDS.get, Sync), strict=True)
        self.code.add_records(Block(**columns))
        self.code.add_blocks(np.array([(number, 1, 0) for number in Sync], np.int64))
        self.code.add_blocks(np.zeros((spare_blocks, 3), np.int64))

    def add(self, entries: NDArray[np.void]) -> None:
        is_record = entries["kind"] <= Entry.FETCH
        records = self._records(entries[is_record])
        # For each entry, the records before it and the first record of its translation.
        end = np.cumsum(is_record)
        first = np.maximum.accumulate(np.where(entries["kind"] == Entry.BEGIN, end, 0))
        exits = entries["kind"] == Entry.EXIT
        first, end = first[exits], end[exits]
        last = records[end - 1]
        leaves = entries["address"][exits] != last.address + last.size
        taken = leaves & (last.kind == Kind.BRANCH_NOT_TAKEN)
        known = len(self.code.records)
        self.code.add_records(records)
        self.code.add_blocks(np.column_stack([known + first, end - first, taken]))

    def _records(self, entries: NDArray[np.void]) -> Block:
        kind = entries["kind"].astype(np.uint8)
        fetches = kind == Kind.FETCH
        encodings = entries["encoding"][fetches].view(f"V{ENCODING_BYTES}").ravel().tolist()
        values = itertools.chain.from_iterable(map(self._decode, encodings))
        decoded = np.fromiter(values, np.uint64).reshape(-1, 3)
        own, instruction, addressing = decoded[np.cumsum(fetches) - 1].T
        registers = np.where(fetches, own, addressing * (kind == Kind.LOAD))
        instruction = (instruction * fetches).astype(np.uint8)
        conditional = instruction >> BRANCH_SHIFT & FIELD_MASK == BranchKind.CONDITIONAL
        kind[conditional] = Kind.BRANCH_NOT_TAKEN
        pcs = entries["address"][fetches].tolist()
        for pc, found in zip(pcs, map(_TELLING.match, encodings), strict=True):
            if found and found.lastgroup:
                self.pcs_of[found.lastgroup].add(pc)
        size = entries["size"].astype(np.uint16)
        return Block(kind, entries["address"], size, registers=registers, instruction=instruction)
