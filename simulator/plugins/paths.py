"""Records in a shorter form: a program's code, and a path through it.

A code block is a run of instructions that always execute together. Its records are kept once,
without the addresses of those that are not fetches. Nothing here checks an index.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator.compiler import Struct, Table, Vector, compiled
from simulator.records import BRANCH_TAKEN, Block, is_fetch

COLUMNS = {"kind": "u1", "address": "<u8", "size": "<u2", "registers": "<u8", "instruction": "u1"}
# A code block's first record, its number of records, and whether it ends in a taken conditional
# branch. The other two follow from those.
FIRST, LENGTH, TAKEN, ACCESSES, INSTRUCTIONS = range(5)
LONGEST_CODE_BLOCK = 2**14
EXPANDED_RECORDS = 2**17


class Columns(Struct):
    """Those of a `Block`, for compiled code."""

    kind: Vector[np.uint8]
    address: Vector[np.uint64]
    size: Vector[np.uint16]
    registers: Vector[np.uint64]
    instruction: Vector[np.uint8]

    @classmethod
    def empty(cls, length: int) -> "Columns":
        return cls(**{name: np.empty(length, dtype) for name, dtype in COLUMNS.items()})

    def block(self) -> Block:
        return Block(**{name: getattr(self, name) for name in COLUMNS})


class CodePath(NamedTuple):
    """Code blocks by number, and the addresses of all their accesses in order. An address of 0 is
    an access that a mask left out."""

    program: int  # the same for paths whose tables differ only in having grown
    code: Columns
    blocks: NDArray[np.int64]
    numbers: NDArray[np.uint32]
    addresses: NDArray[np.uint64]

    def after(self, numbers: int, addresses: int) -> "CodePath":
        return self._replace(numbers=self.numbers[numbers:], addresses=self.addresses[addresses:])

    def expand(self) -> Iterator[Block]:
        path = self
        while len(path.numbers):
            out = Columns.empty(EXPANDED_RECORDS)
            done, used, filled = expand(path.code, path.blocks, path.numbers, path.addresses, out)
            path = path.after(done, used)
            if filled:
                yield out.block()[:filled]


def expanded(pieces: Iterable[Block | CodePath]) -> Iterator[Block]:
    for piece in pieces:
        yield from piece.expand() if isinstance(piece, CodePath) else [piece]


@compiled
def expand(
    code: Columns,
    blocks: Table[np.int64],
    numbers: Vector[np.uint32],
    addresses: Vector[np.uint64],
    out: Columns,
) -> tuple[int, int, int]:
    """Fill `out` with whole code blocks. Count the numbers and addresses used, and the rows."""
    used = filled = 0
    for done in range(len(numbers)):
        number = numbers[done]
        first, length = blocks[number, FIRST], blocks[number, LENGTH]
        if filled + length > len(out.kind):
            return done, used, filled
        for signed in range(first, first + length):
            row, to = np.uint64(signed), np.uint64(filled)  # spares the test for negative indices
            kind, address = code.kind[row], code.address[row]
            if not is_fetch(kind):
                address = addresses[np.uint64(used)]
                used += 1
                if address == 0:
                    continue
            out.kind[to], out.address[to], out.size[to] = kind, address, code.size[row]
            out.registers[to], out.instruction[to] = code.registers[row], code.instruction[row]
            filled += 1
        if blocks[number, TAKEN]:
            out.kind[filled - 1] = BRANCH_TAKEN
    return len(numbers), used, filled
