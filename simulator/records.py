"""What a source hands over: blocks of records, and what it knows about them."""

import dataclasses
import enum
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray


class Kind(enum.IntEnum):
    """What a record is. Stored traces hold these numbers, so they never change."""

    LOAD = 0
    STORE = 1
    FETCH = 2  # an instruction: address is its PC, size its length
    BRANCH_TAKEN = 3  # a FETCH that is a conditional branch
    BRANCH_NOT_TAKEN = 4
    SKIPPABLE_LOAD = 5
    COMPUTE = 6  # instructions that are not fetched: address is how many, size their Operation
    WRITEBACK = 7  # a dirty eviction in a filtered trace: a memory write, not a program's store
    COPY_BACK = 8  # clean the line at address in every cache, or all lines if size is 0
    INVALIDATE = 9  # drop it, or all of them, without writing back
    TIME = 10  # what follows starts no earlier than tick `address`
    BARRIER = 11  # address names the barrier, size is how many threads meet there
    LOCK = 12  # address names the lock, size is this acquisition's turn modulo 2**16
    UNLOCK = 13
    ACQUIRE = 14  # address names a mutex, which is taken in any order; size is 1 to share it
    RELEASE = 15
    POST = 16  # its thread has reached the mark in address
    WAIT = 17  # until the mark in address, or a later one of that thread, has been posted


# A mark is a place in a thread: the thread's number above this many bits, and its steps below.
MARK_SHIFT = 48


# As plain numbers, which numpy compares much faster.
LOAD, STORE, FETCH, BRANCH_TAKEN, BRANCH_NOT_TAKEN, SKIPPABLE_LOAD, COMPUTE = map(
    int, list(Kind)[:7]
)
WRITEBACK, COPY_BACK, INVALIDATE, TIME, BARRIER, LOCK, UNLOCK = map(int, list(Kind)[7:14])
ACQUIRE, RELEASE, POST, WAIT = map(int, list(Kind)[14:])

# Each of these tests takes one kind or an array of them, in Python or in compiled code.


@register_jitable
def is_load(kind: Any) -> Any:
    return (kind == LOAD) | (kind == SKIPPABLE_LOAD)


@register_jitable
def is_access(kind: Any) -> Any:
    """A program's own load or store."""
    return is_load(kind) | (kind == STORE)


@register_jitable
def is_branch(kind: Any) -> Any:
    return (kind == BRANCH_TAKEN) | (kind == BRANCH_NOT_TAKEN)


@register_jitable
def is_fetch(kind: Any) -> Any:
    return (kind == FETCH) | is_branch(kind)


@register_jitable
def is_flush(kind: Any) -> Any:
    return (kind == COPY_BACK) | (kind == INVALIDATE)


@register_jitable
def is_sync(kind: Any) -> Any:
    return (kind >= BARRIER) & (kind <= WAIT)


@register_jitable
def has_address(kind: Any) -> Any:
    """Whether its `address` is a place in memory, and not a count, time or name."""
    return is_access(kind) | is_fetch(kind) | is_flush(kind) | (kind == WRITEBACK)


@register_jitable
def is_step(kind: Any, fetches: bool) -> Any:
    """Whether a record is one step, in a source with or without fetches. A COMPUTE is many."""
    return is_fetch(kind) if fetches else is_fetch(kind) | is_access(kind)


class Operation(enum.IntEnum):
    """The class of an instruction, or of those in a COMPUTE record."""

    INTEGER = 0
    MULTIPLY = 1
    DIVIDE = 2
    FLOAT = 3
    FLOAT_DIVIDE = 4


class BranchKind(enum.IntEnum):
    NONE = 0
    CONDITIONAL = 1
    JUMP = 2
    INDIRECT_JUMP = 3
    CALL = 4
    INDIRECT_CALL = 5
    RETURN = 6


# A fetch's `instruction` byte has its Operation in the low bits, and its BranchKind above them.
# MOVES_STACK marks a push, pop, call, return or other fixed change to the stack pointer.
# FENCE marks an atomic or a fence, which waits for every instruction and store before it.
BRANCH_SHIFT, FIELD_MASK, MOVES_STACK, FENCE = 3, 7, 1 << 6, 1 << 7

# Registers are numbered from 1 to 255, and these three as in ChampSim's traces.
STACK_POINTER, FLAGS, PC = 6, 25, 26


@dataclasses.dataclass(frozen=True)
class Traits:
    """What a source knows. A figure that needs something else is left out of the result."""

    # Instructions are FETCH records, and each owns the accesses after it. Otherwise every load
    # and store is a step of its own, at the PC in the `pc` column if there is one.
    fetches: bool = False
    instructions: bool = False  # its steps are all of the program's instructions
    pcs: bool = False
    sizes: bool = False  # if not, the size column holds 1
    branches: bool = False
    dependences: bool = False
    # Fetches have the `registers` and `instruction` columns, which then give the dependences. The
    # target of a branch is the next fetch.
    registers: bool = False
    address_registers: bool = False  # loads have `registers` too, and wait for only those
    times: bool = False
    ticks_per_second: int = 0  # of TIME records; 0 means cycles of the machine's memory
    # Already the misses of a cache, so it goes straight to memory. None until the user says.
    filtered: bool | None = False
    sliced: bool = False  # whole only in the slices that sampling chose
    fetches_only: bool = False  # its loads and stores were not recorded, so it cannot be timed
    # Its threads were recorded one at a time, so their order only says how they share a core.
    serialised: bool = False


@dataclasses.dataclass(frozen=True)
class Block:
    """Consecutive records of one thread, as contiguous columns of equal length.

    A block may end anywhere, even inside an instruction. Its arrays must stay unchanged while
    anything refers to them: the simulator reads a few blocks ahead.
    """

    kind: NDArray[np.uint8]
    address: NDArray[np.uint64]
    size: NDArray[np.uint16]
    pc: NDArray[np.uint64] | None = None
    # How many loads back is the one whose value this load, store or branch needs; 0 for none.
    dependence: NDArray[np.uint8] | None = None
    # Eight register numbers, 0 for none: the low four bytes are read, and the high four written.
    registers: NDArray[np.uint64] | None = None
    instruction: NDArray[np.uint8] | None = None

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Block":
        columns: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        return Block(**columns)

    def columns(self) -> dict[str, NDArray[Any]]:
        """The columns that are present, by name."""
        return {name: column for name, column in vars(self).items() if column is not None}

    def steps(self, traits: Traits) -> NDArray[np.int64]:
        """How many steps each record starts."""
        starts = is_step(self.kind, traits.fetches).astype(np.int64)
        np.copyto(starts, self.address.view(np.int64), where=self.kind == COMPUTE)
        return starts

    def total_steps(self, traits: Traits) -> int:
        """The sum of `steps`, many times quicker."""
        counted = np.count_nonzero(is_step(self.kind, traits.fetches))
        return int(counted) + int(self.address[self.kind == COMPUTE].sum())


@dataclasses.dataclass(frozen=True)
class Turns:
    """Part of the order in which threads ran: `thread[i]` takes its next `steps[i]` steps."""

    thread: NDArray[np.int64]
    steps: NDArray[np.int64]


def skip_steps(blocks: Iterable[Block], traits: Traits, count: int) -> Iterator[Block]:
    """Drop the first `count` steps, with the records that belong to them."""
    remaining = iter(blocks)
    for block in remaining if count else ():
        if (steps := block.total_steps(traits)) <= count:
            count -= steps
            continue
        ends = np.cumsum(block.steps(traits))
        first = int(np.searchsorted(ends, count, side="right"))
        rest = block[first:]
        if rest.kind[0] == Kind.COMPUTE:
            rest = dataclasses.replace(rest, address=rest.address.copy())
            rest.address[0] = ends[first] - count
        yield rest
        break
    yield from remaining
