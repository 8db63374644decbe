"""The contract for sources: traces and workloads hand the engine blocks of records."""

import abc
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from simulator.errors import InputError
from simulator.plugins.paths import CodePath
from simulator.records import Block, Traits, Turns
from simulator.symbols import Symbols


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

    @property
    def symbols(self) -> Symbols | None:
        """Where its PCs are in the source code. A running program's are whole once it has ended."""
        return None

    @abc.abstractmethod
    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        """A thread's records from step `start` on. One that cannot seek uses `skip_steps`."""

    def paths(self, thread: int = 0, start: int = 0) -> Iterator[Block | CodePath]:
        """As `blocks`, for a functional run, which is quicker on a path through the code."""
        return self.blocks(thread, start)

    def order(self) -> Iterator[Turns] | None:
        """How the threads were interleaved, from step 0, if that was recorded."""
        return None

    def for_run(self, machine: Any, seed: int) -> "Source":
        """The source as one run will use it. A live workload decides its threads here."""
        self.require_whole()
        self.require_filtering_known()
        return self

    def again(self) -> "Source | None":
        """What a mix repeats once this has been measured, or None if it must run only once."""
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

    def attach(self, run: Any) -> None:  # noqa: B027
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
