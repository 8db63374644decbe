"""The outer loop: SimPy, with the compiled engine as one of its processes."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import simpy

from simulator.analysis.attach import attach
from simulator.driver.driver import Driver
from simulator.driver.meters import DramMeter, MeshMeter, Meter
from simulator.driver.options import Options
from simulator.driver.phases import Phases, Process
from simulator.driver.recorders import AccessLog, Intervals
from simulator.driver.report import collect_result, derive_total
from simulator.driver.skips import SkipMeter
from simulator.driver.watchers import Events
from simulator.engine.core import Core
from simulator.engine.log import Event
from simulator.errors import InputError
from simulator.machine.machine import Machine
from simulator.machine.units import parse_count, parse_femtoseconds
from simulator.plugins.source import Source
from simulator.power.attach import attach as attach_power
from simulator.results.counts import Counts, read_core, time_of_core
from simulator.results.result import Result


class Simulation:
    """A run that can be paused and looked into. Several sources are separate programs.

    `env.now` is in femtoseconds. Pausing changes no statistic. `Options` lists the keywords.
    It owns its parts, and they refer back to it weakly, so dropping it frees the chip at once.
    """

    def __init__(
        self, source: Source | Sequence[Source], machine: Machine | str = "flat4", **options: Any
    ) -> None:
        self._processes = weakref.WeakSet[Process]()
        self.machine = machine if isinstance(machine, Machine) else Machine.load(str(machine))
        self.options = Options(**options)
        given: list[Any] = list(source) if isinstance(source, (list, tuple)) else [source]
        if not given or not all(isinstance(each, Source) for each in given):
            raise InputError("a run needs a source, such as open_trace(path), or a list of them")
        self.given: list[Source] = given  # before `for_run`, so that they can be run again
        self.sources: list[Source] = [
            each.for_run(self.machine, self.options.seed) for each in given
        ]
        self._check_mode(self.options.functional)
        self.driver = Driver(
            self.sources, self.machine, self.options.seed, not self.options.ignore_sizes
        )
        self.chip = self.driver.chip
        self.driver.set_timed(not self.options.functional)
        self.env = simpy.Environment()
        self.measuring = self.env.event()  # warm-up is over
        self.finished = self.env.event()
        self.meters: list[Meter] = []
        self.phases = Phases(self)
        self._aborted = False
        self._attach_parts()
        self.driver.open([self.options.fast_forward] * len(self.chip.cores))
        self.process(self.phases.drive())

    def __del__(self) -> None:
        # SimPy keeps a waiting process in a cycle with its event, and so all that it refers to.
        for process in list(self._processes):
            process.close()

    def process(self, process: Process) -> None:
        """As `env.process`, for a process that is to end when the simulation is dropped."""
        self._processes.add(process)
        self.env.process(process)

    def _check_mode(self, functional: bool) -> None:
        for source in self.sources:
            if source.traits.fetches_only and not functional:
                raise InputError(
                    f"{source.name} was recorded without its loads and stores, so it cannot be "
                    "timed; count its instruction misses with --functional"
                )

    def _attach_parts(self) -> None:
        self.meters += [DramMeter(self)] if self.machine.dram else []
        self.meters += [MeshMeter(self)] if self.machine.mesh else []
        self.meters.append(SkipMeter(self))
        attach_power(self)
        if self.options.interval:
            self.meters.append(Intervals(self, self.options.interval))
        if self.options.log_accesses:
            self.meters.append(AccessLog(self, self.options.log_accesses))
        attach(self)
        for source in self.sources:
            source.attach(self)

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

    # Running.

    @property
    def has_more(self) -> bool:
        """Whether some core has yet to reach its end or its limit."""
        return not (self.finished.triggered or all(map(self.phases.is_over, self.chip.cores)))

    def run(self) -> Result:
        """Run to the end."""
        self.run_until(self.finished)
        return self.result()

    def run_until(self, event: simpy.Event) -> bool:
        """False if the run finished first."""
        if self._aborted:
            raise InputError("this run was stopped by an exception, and cannot go on")
        try:
            while not (event.processed or self.finished.processed):
                self.env.step()
        except BaseException:
            self._aborted = True
            self.driver.close()
            raise
        return event.processed

    def run_for(self, instructions: int | str) -> bool:
        """Take so many more steps. False once there are no more."""
        return self.run_until(self.after_instructions(instructions)) and self.has_more

    def warm(self) -> "Simulation":
        """Run to the end of warm-up."""
        self.run_until(self.measuring)
        return self

    def fork(self, changes: dict[str, Any] | None = None) -> "Simulation":
        """A new run from this one's warmed state, with some settings changed."""
        from simulator.driver.fork import fork

        return fork(self.warm(), changes or {})

    @property
    def functional(self) -> bool:
        """Setting it lets everything in flight finish, then goes on in the other mode."""
        return not self.chip.timed

    @functional.setter
    def functional(self, functional: bool) -> None:
        if functional != self.functional:
            self._check_mode(functional)
            self.driver.come_to_rest()
            self.driver.set_timed(not functional)
            for meter in self.meters:
                meter.after_switch()
            self.phases.resume()

    def skip(self, instructions: int | str) -> None:
        """Pass over so many steps of every core, without simulating them.

        They count towards warm-up or the limit, and the skip stops where that ends.
        """
        if not self.chip.ordered:  # in which case nothing is in flight
            self.driver.come_to_rest()
        for core, feed in zip(self.chip.cores, self.driver.feeds, strict=True):
            steps = min(parse_count(instructions), self.phases.ends[core.number] - core.position)
            feed.skip(core.position, steps)
            core.position, core.skipped_steps = core.position + steps, core.skipped_steps + steps
        self.phases.resume()

    def watch(
        self, callback: Callable[[Events], None], events: Event, cache: str | None = None
    ) -> None:
        """Receive a cache's events, or every cache's, in batches of columns and in order."""
        self.driver.watchers.add(callback, events, cache)

    # Reading.

    @property
    def time(self) -> int:
        """How far the slowest running core has got, or the last to stop, in femtoseconds."""
        running = [time_of_core(core) for core in self.chip.cores if not core.stopped]
        return min(running) if running else max(map(time_of_core, self.chip.cores))

    def counts(self) -> Counts:
        """Raw totals since the start. Subtract two, and give the difference to `statistics`."""
        counters = [meter.counters() for meter in self.meters]
        return Counts(
            [read_core(self.chip, core, list(self.machine.caches)) for core in self.chip.cores],
            functools.reduce(dict.__or__, counters, {}),
        )

    def measured(self) -> Counts:
        """The counts since warm-up ended."""
        counts = self.counts()
        return counts - (self.phases.start or counts)

    def statistics(self, counts: Counts | None = None) -> dict[str, float]:
        """Of the given counts, or of all that has been measured so far."""
        return derive_total(self, counts or self.measured())

    def result(self, counts: Counts | None = None) -> Result:
        """Of the given counts, or of all that has been measured so far."""
        return collect_result(self, counts or self.measured())


def simulate(
    source: Source | Sequence[Source], machine: Machine | str = "flat4", **options: Any
) -> Result:
    """Run a source, or several as separate programs, on a machine. `Options` lists the keywords."""
    return Simulation(source, machine, **options).run()
