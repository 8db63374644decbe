"""A run as observers and governors see it: they read it, watch it, and wait for its events."""

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import simpy

from simulator.driver.driver import Driver
from simulator.driver.options import Options
from simulator.driver.phases import Phases, Process
from simulator.driver.watchers import Events
from simulator.engine.core.state import Core
from simulator.engine.log import Event
from simulator.errors import InputError, unknown_name
from simulator.machine.machine import Machine
from simulator.plugins.policy import read_tables
from simulator.plugins.source import Source
from simulator.results.counts import Counts, read_core, slowest_time
from simulator.results.statistics import derive
from simulator.settings.units import parse_count, parse_femtoseconds


class Run:
    """Its parts refer back to it weakly, so dropping it frees the chip at once."""

    def __init__(self, given: list[Source], machine: Machine, options: Options) -> None:
        self.machine, self.options = machine, options
        self.given = given  # before `for_run`, so that they can be run again
        self.sources = [each.for_run(machine, options.seed) for each in given]
        self.driver = Driver(self.sources, machine, options.seed, not options.ignore_sizes)
        self.driver.set_timed(not options.functional)
        self.phases = Phases(self.driver, options, weakref.proxy(self))
        self.chip, self.env = self.driver.chip, self.phases.env
        self.measuring, self.finished = self.phases.measuring, self.phases.finished
        self.meters: list[Meter] = []
        self._processes = weakref.WeakSet[Process]()

    def __del__(self) -> None:
        # SimPy keeps a waiting process in a cycle with its event, and so all that it refers to.
        for process in list(getattr(self, "_processes", ())):
            process.close()

    def process(self, process: Process) -> None:
        """As `env.process`, for a process that is to end when the simulation is dropped."""
        self._processes.add(process)
        self.env.process(process)

    # Events that a process can wait for.

    def after(self, duration: str) -> simpy.Event:
        """Once every core has run for a further time, such as "10us"."""
        return self.env.timeout(parse_femtoseconds(duration))

    def after_cycles(self, cycles: int | str, core: int = 0) -> simpy.Event:
        """The same, in cycles of a core's clock as it is now."""
        return self.env.timeout(parse_count(cycles) * self._core(core).clock.period)

    def after_instructions(self, count: int | str, core: int | None = None) -> simpy.Event:
        """Once a core has taken so many more steps, or its last one.

        The default is the lowest-numbered core that is still running.
        """
        cores = self.chip.cores if core is None else [self._core(core)]
        live = [each for each in cores if not self.phases.is_over(each)]
        event = self.env.event()
        if live:
            self.phases.wait(live[0], live[0].position + parse_count(count), event)
        return event

    def _core(self, number: int) -> Core:
        if not 0 <= number < len(self.chip.cores):
            raise InputError(f"core {number} has no thread; this run uses {len(self.chip.cores)}")
        return self.chip.cores[number]

    def watch(
        self, callback: Callable[[Events], None], events: Event, cache: str | None = None
    ) -> None:
        """Receive a cache's events, or every cache's, in batches of columns and in order."""
        self.driver.watchers.add(callback, events, cache)

    # Reading.

    @property
    def has_more(self) -> bool:
        """Whether some core has yet to reach its end or its limit."""
        return not (self.finished.triggered or all(map(self.phases.is_over, self.chip.cores)))

    @property
    def time(self) -> int:
        """In femtoseconds."""
        return slowest_time(self.chip)

    def is_timed(self, total: dict[str, Any]) -> bool:
        return self.chip.timed or total["cycles"] > 0

    def tables(self, key: str, core: int = 0) -> dict[str, Any]:
        """Copies of what a core's policy declares, by its setting, such as "l2.prefetcher"."""
        hooks = [hook for name, hook in self.driver.hooks if name == key]
        if not hooks:
            raise unknown_name("running policy", key, dict(self.driver.hooks))
        copies = list({id(hook.policy): hook.policy for hook in hooks}.values())
        return read_tables(copies[min(self._core(core).number, len(copies) - 1)])

    def counts(self) -> Counts:
        """Raw totals since the start. Subtract two, and give the difference to `statistics`."""
        counters = [meter.counters() for meter in self.meters]
        return Counts(
            list(map(self.core_counts, self.chip.cores)),
            functools.reduce(dict.__or__, counters, {}),
        )

    def core_counts(self, core: Core) -> dict[str, Any]:
        """They stand still once a core of a mix has been measured."""
        if closed := self.phases.mix.measured.get(core.number):
            return closed
        own = read_core(self.chip, core, list(self.machine.caches))
        return functools.reduce(dict.__or__, (m.core_counters(core) for m in self.meters), own)

    def close_counts(self, core: Core) -> dict[str, Any]:
        for meter in self.meters:
            meter.after_measuring(core)
        return self.core_counts(core)

    def measured(self) -> Counts:
        """The counts since warm-up ended."""
        counts = self.counts()
        return counts - (self.phases.start or counts)

    def statistics(self, counts: Counts | None = None) -> dict[str, float]:
        """Of the given counts, or of all that has been measured so far."""
        total = (counts or self.measured()).total()
        total["threads"] = sum(source.threads for source in self.sources)
        stats = derive(total, self.machine, [s.traits for s in self.sources], self.is_timed(total))
        for meter in self.meters:
            stats |= meter.statistics(total, stats)
        return stats


class Meter:
    """An observer that adds to a run's result. Append it to `Run.meters` before the run starts."""

    def __init__(self, run: Run) -> None:
        self.run: Run = weakref.proxy(run)

    def notes(self) -> Iterable[str]:
        """Sentences for `Result.notes`."""
        return ()

    def after_switch(self) -> None:
        """The run is at rest, and has just gone from timed to functional, or back."""

    def after_measuring(self, core: Core) -> None:
        """A core of a mix has finished its region. What it does from now on is not to count."""

    def take_over(self, warmed: Run) -> None:
        """The run is a fork of another."""

    def counters(self) -> dict[str, Any]:
        """Running totals, as numbers or arrays. A region's are the difference of two readings."""
        return {}

    def core_counters(self, core: Core) -> dict[str, Any]:
        """The same, for what belongs to one core. They are summed over the cores."""
        return {}

    def statistics(self, counts: dict[str, Any], stats: dict[str, float]) -> dict[str, float]:
        """More statistics, from a region's total counts and the statistics so far."""
        return {}

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        """JSON values for `Result.details`."""
        return {}
