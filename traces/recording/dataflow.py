"""Whether a loop gets anywhere, from what its instructions read and write.

A recording has no values. So each result is named by a hash of its instruction and its inputs, and
a round that leaves all the names as they were has left all the values too.
"""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from simulator.plugins import MOVES_STACK, STACK_POINTER, Block, Kind, is_fetch

ROUNDS = 4  # for a result to reach all that depend on it


class Instruction(NamedTuple):
    """Registers are numbered from -1 down, and bytes of memory by their addresses."""

    pc: int
    moves_stack: bool
    reads: list[int]
    writes: list[int]
    loads: list[int]
    stores: list[int]


def _instructions(loop: Block) -> list[Instruction]:
    """Without the stack pointer, which comes back if the loop repeats its addresses."""
    assert loop.registers is not None and loop.instruction is not None
    registers = loop.registers.view(np.uint8).reshape(-1, 8)
    columns = loop.kind, loop.address, loop.size, loop.instruction, registers
    found: list[Instruction] = []
    for kind, address, size, flags, named in zip(*(c.tolist() for c in columns), strict=True):
        if is_fetch(kind):
            reads, writes = (
                [-number for number in half if number not in (0, STACK_POINTER)]
                for half in (named[:4], named[4:])
            )
            found.append(Instruction(address, bool(flags & MOVES_STACK), reads, writes, [], []))
        elif kind == Kind.LOAD:
            found[-1].loads.extend(range(address, address + size))
        elif kind == Kind.STORE:
            found[-1].stores.extend(range(address, address + size))
    return found


def changes_nothing(loop: Block, exchanges: Container[int]) -> bool:
    """It loads, but each round ends as the last one did: only another thread can end it.

    `exchanges` are the PCs of xchg and cmpxchg, which store a register whatever they load.
    """
    instructions, names = _instructions(loop), dict[int, int]()
    loaded = {place for each in instructions for place in each.loads}
    stored = {place for each in instructions if not each.moves_stack for place in each.stores}
    # A store that it never reads is for other threads, whose lines it takes: that is its work.
    if not loaded or (stored - loaded and not any(each.pc in exchanges for each in instructions)):
        return False
    for _ in range(ROUNDS):
        before = names.copy()
        for pc, moves_stack, reads, writes, loads, stores in instructions:
            operands = tuple(names.get(place, 0) for place in reads)
            inputs = operands + tuple(dict.fromkeys(names.get(place, 0) for place in loads))
            is_copy = moves_stack and len(inputs) == 1  # a push or a pop
            result = inputs[0] if is_copy else hash((pc, inputs))
            names |= dict.fromkeys(writes, result)
            names |= dict.fromkeys(stores, hash((pc, operands)) if pc in exchanges else result)
        if names == before:
            return True
    return False
