"""A cache's events as analyses need them: as lines, and apart for each copy of the cache."""

import weakref
from collections.abc import Callable

import numpy as np

from simulator.compiler import Struct, Vector
from simulator.driver.run import Run
from simulator.driver.watchers import Events
from simulator.engine.log import Event


class Lookups(Struct):
    """A batch of events, in order."""

    event: Vector[np.int64]
    line: Vector[np.int64]
    asid: Vector[np.int64]
    core: Vector[np.int64]
    position: Vector[np.int64]
    kind: Vector[np.int64]
    pc: Vector[np.int64]
    measured: Vector[np.bool_]  # False outside the measured region of the core that caused it


def copies_of(run: Run, cache: str) -> int:
    """One if the cache is shared; otherwise copy `n` is core `n`'s."""
    return 1 if run.machine.caches[cache].shared else len(run.chip.cores)


def watch_lookups(
    run: Run, cache: str, events: Event, receive: Callable[[int, Lookups], None]
) -> None:
    """Call `receive(copy, lookups)` as the run goes on."""
    copies = copies_of(run, cache)
    line_shift = np.uint64(run.machine.caches[cache].line.bit_length() - 1)
    asids = np.array([core.asid for core in run.chip.cores])
    phases = weakref.proxy(run.phases)  # which holds the watchers

    def describe(rows: Events) -> Lookups:
        return Lookups(
            event=rows["event"],
            line=(rows["address"].view(np.uint64) >> line_shift).view(np.int64),
            asid=asids[rows["core"]],
            core=rows["core"],
            position=rows["position"],
            kind=rows["kind"],
            pc=rows["pc"],
            measured=phases.are_measured(rows),
        )

    def split(rows: Events) -> None:
        if copies == 1:
            return receive(0, describe(rows))
        for core in np.flatnonzero(np.bincount(rows["core"])):
            own = np.flatnonzero(rows["core"] == core)
            receive(int(core), describe({name: column[own] for name, column in rows.items()}))

    run.watch(split, events, cache)
