"""The contract for sources: traces and workloads hand the engine blocks of records."""

import abc
import dataclasses
import enum
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.errors import InputError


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


class Operation(enum.IntEnum):
    """The class of the instructions in a COMPUTE record."""

    INTEGER = 0
    MULTIPLY = 1
    DIVIDE = 2
    FLOAT = 3
    FLOAT_DIVIDE = 4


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
    times: bool = False
    ticks_per_second: int = 0  # of TIME records; 0 means cycles of the machine's memory
    # Already the misses of a cache, so it goes straight to memory. None until the user says.
    filtered: bool | None = False
    sliced: bool = False  # whole only in the slices that sampling chose
    fetches_only: bool = False  # its loads and stores were not recorded, so it cannot be timed

    def steps_by_kind(self) -> NDArray[np.int64]:
        """How many steps a record of each kind starts. A COMPUTE says so itself."""
        starts = np.zeros(256, np.int64)
        starts[[Kind.FETCH, Kind.BRANCH_TAKEN, Kind.BRANCH_NOT_TAKEN]] = 1
        starts[[Kind.LOAD, Kind.STORE, Kind.SKIPPABLE_LOAD]] = not self.fetches
        return starts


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
        starts = traits.steps_by_kind().take(self.kind)
        np.copyto(starts, self.address.view(np.int64), where=self.kind == Kind.COMPUTE.value)
        return starts

    def total_steps(self, traits: Traits) -> int:
        """The sum of `steps`, many times quicker."""
        kinds = np.flatnonzero(traits.steps_by_kind()).tolist()
        plain = sum(np.count_nonzero(self.kind == kind) for kind in kinds)
        return int(plain) + int(self.address[self.kind == Kind.COMPUTE.value].sum())


@dataclasses.dataclass(frozen=True)
class Turns:
    """Part of the order in which threads ran: `thread[i]` takes its next `steps[i]` steps."""

    thread: NDArray[np.int64]
    steps: NDArray[np.int64]


class Source(abc.ABC):
    """One program: threads that share an address space.

    Positions count steps: instructions, or accesses where the source has no instructions. Every
    call of `blocks` starts afresh, so one source serves many runs. Sources can be pickled.
    """

    name: str
    traits: Traits
    threads: int = 1
    seeks: bool = False  # `blocks` reaches any start without reading what lies before it
    reads_ahead: bool = True  # its iterators may be advanced early, on another host thread
    may_be_requests: bool = False  # not known to be filtered, yet DRAM alone may take it

    @abc.abstractmethod
    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        """A thread's records from step `start` on. One that cannot seek uses `skip_steps`."""

    def order(self) -> Iterator[Turns] | None:
        """How the threads were interleaved, from step 0, if that was recorded."""
        return None

    def for_run(self, machine: Any, seed: int) -> "Source":
        """The source as one run will use it. A live workload decides its threads here."""
        self.require_whole()
        self.require_filtering_known()
        return self

    def require_filtering_known(self) -> None:
        """Refuse a trace whose result depends on something that only the user can say."""
        if self.traits.filtered is None:
            raise InputError(
                f"{self.name} may hold a cache's misses or a program's accesses; say --filtered to "
                "send it straight to memory, or --no-filtered to put it through the caches "
                "(in Python, filtered=True or False)"
            )

    def require_whole(self) -> None:
        """Refuse saved slices: the gaps between them lack most of their accesses."""
        if self.traits.sliced:
            raise InputError(
                f"{self.name} holds only slices of a run; give it to `archsim sample` or "
                "`archsim sweep --sample` as it is, or use the whole trace"
            )

    def attach(self, simulation: Any) -> None:  # noqa: B027
        """Called on the result of `for_run`, once the chip is built and before `blocks`."""

    def files(self) -> list[Path]:
        """The files that it reads, which no output may replace."""
        return []

    def progress(self) -> float | None:
        """Roughly the share that the latest pass has read, if known."""
        return None

    def outcomes(self) -> Mapping[str, Any]:
        """The workload's own results of the latest run, as JSON values."""
        return {}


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
