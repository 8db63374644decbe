"""Where things are in a ChampSim record, and what its registers say about it."""

from typing import NamedTuple

import numpy as np

from simulator.compiler import inlined
from simulator.plugins import BRANCH_SHIFT, FLAGS, MOVES_STACK, PC, STACK_POINTER, BranchKind

SOURCES = 4  # source registers, and load addresses
IS_BRANCH, TAKEN, REGISTERS = 8, 9, 10  # byte offsets; the PC is at 0


class Layout(NamedTuple):
    record_bytes: int
    destinations: int  # registers, and store addresses
    stores: int  # the offset of the store addresses, which the load addresses follow


# What each register number is, as a bit, so that an instruction's registers can be or-ed.
IS_STACK, IS_FLAGS, IS_PC, IS_OTHER = 1, 2, 4, 8
ROLES = np.full(256, IS_OTHER, np.uint8)
ROLES[[0, STACK_POINTER, FLAGS, PC]] = 0, IS_STACK, IS_FLAGS, IS_PC


def _branch_kind(reads: int, writes: int) -> BranchKind:
    """ChampSim's rule, as the record's own flag misses some branches."""
    if not writes & IS_PC:
        return BranchKind.NONE
    if reads in (0, IS_PC):
        return BranchKind.JUMP
    if reads == IS_OTHER:
        return BranchKind.INDIRECT_JUMP
    if writes & IS_STACK and reads & IS_STACK:
        if not reads & IS_PC:
            return BranchKind.RETURN
        if not reads & IS_FLAGS:
            return BranchKind.INDIRECT_CALL if reads & IS_OTHER else BranchKind.CALL
    return BranchKind.CONDITIONAL  # and all else whose direction ChampSim takes from the record


def _instruction(reads: int, writes: int, accesses_or_flagged: int) -> int:
    """Only plain arithmetic with another register moves the stack by an unknown amount."""
    fixed = accesses_or_flagged or writes & IS_PC or not reads & IS_OTHER
    moves_stack = MOVES_STACK if writes & IS_STACK and fixed else 0
    return _branch_kind(reads, writes) << BRANCH_SHIFT | moves_stack


_SHAPE = (16, 16, 2)
_INSTRUCTIONS = np.array([_instruction(*at) for at in np.ndindex(_SHAPE)], np.uint8).reshape(_SHAPE)


@inlined
def roles_of(registers: int) -> int:
    """Of the four registers in the low bytes."""
    low = ROLES[registers & 255] | ROLES[registers >> 8 & 255]
    return low | ROLES[registers >> 16 & 255] | ROLES[registers >> 24 & 255]


@inlined
def classify(read: int, written: int, accesses_or_flagged: int) -> int:
    """A record's `instruction` byte. `read` and `written` hold a register in each low byte."""
    return _INSTRUCTIONS[roles_of(read), roles_of(written), accesses_or_flagged]
