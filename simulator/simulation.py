"""The outer loop: SimPy, with the compiled engine as one of its processes."""

import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any

import simpy

from simulator.analysis.attach import attach
from simulator.driver.driver import Driver, Events
from simulator.driver.meters import DramMeter, MeshMeter, Meter
from simulator.driver.options import Options
from simulator.driver.phases import Stops
from simulator.driver.recorders import AccessLog, Intervals
from simulator.driver.report import collect_result, derive_total
from simulator.driver.skips import SkipMeter
from simulator.engine.chip import AT_PAUSE, AT_REST, EXHAUSTED
from simulator.engine.clock import NEVER
from simulator.engine.core import Core
from simulator.engine.log import Event
from simulator.errors import InputError
from simulator.machine.machine import Machine
from simulator.machine.units import parse_count, parse_femtoseconds
from simulator.plugins.source import Source
from simulator.power.attach import attach as attach_power
from simulator.results.counts import Counts, read_core, time_of_core
from simulator.results.result import Result

Process = Generator[simpy.Event, None, None]


class Simulation:
    """A run that can be paused and looked into. Several sources are separate programs.

    `env.now` is in femtoseconds. Pausing changes no statistic. `Options` lists the keywords.
    """

    def __init__(
        self, source: Source | Sequence[Source], machine: Machine | str = "flat4", **options: Any
    ) -> None:
        self.machine = machine if isinstance(machine, Machine) else Machine.load(machine)
        self.options = Options(**options)
        given: list[Any] = list(source) if isinstance(source, (list, tuple)) else [source]
        if not given or not all(isinstance(each, Source) for each in given):
            raise InputError("a run needs a source, such as open_trace(path), or a list of them")
        self.given: list[Source] = given  # before `for_run`, so that they can be run again
        self.sources: list[Source] = [
            each.for_run(self.machine, self.options.seed) for each in given
        ]
        self.driver = Driver(
            self.sources, self.machine, self.options.seed, not self.options.ignore_sizes
        )
        self.chip = self.driver.chip
        self.driver.set_timed(not self.options.functional)
        self.env = simpy.Environment()
        self.measuring = self.env.event()  # warm-up is over
        self.finished = self.env.event()
        self.meters: list[Meter] = []
        self.has_more = True  # some core has yet to reach its end or its limit
        self._stops = Stops(self.driver)
        self._start: Counts | None = None
        self._warm_cores: dict[int, dict[str, Any]] = {}
        self._attach_parts()
        self.driver.open([self.options.fast_forward] * len(self.chip.cores))
        self.env.process(self._drive())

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
        return self.env.timeout(parse_count(cycles) * self.chip.cores[core].clock.period)

    def after_instructions(self, count: int | str, core: int | None = None) -> simpy.Event:
        """Once a core has taken so many more steps, or its last one.

        The default is the lowest-numbered core that is still running.
        """
        live = [
            each
            for each in self.chip.cores
            if not self._is_over(each) and core in (None, each.number)
        ]
        event = self.env.event()
        if live:
            self._stops.wait(live[0], live[0].position + parse_count(count), event)
        return event

    # Running.

    def run(self) -> Result:
        """Run to the end."""
        self.run_until(self.finished)
        return self.result()

    def run_until(self, event: simpy.Event) -> bool:
        """False if the run finished first."""
        try:
            while not (event.processed or self.finished.processed):
                self.env.step()
        except BaseException:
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
            self.driver.come_to_rest()
            self.driver.set_timed(not functional)
            for meter in self.meters:
                meter.after_switch()
            self._stops.resume()

    def skip(self, instructions: int | str) -> None:
        """Pass over so many steps of every core, without simulating them."""
        self.driver.come_to_rest()
        for core, feed in zip(self.chip.cores, self.driver.feeds, strict=True):
            steps = min(parse_count(instructions), self._stops.ends[core.number] - core.position)
            feed.skip(core.position, steps)
            core.position, core.skipped_steps = core.position + steps, core.skipped_steps + steps
        self._stops.resume()

    def watch(
        self, callback: Callable[[Events], None], events: Event, cache: str | None = None
    ) -> None:
        """Receive a cache's events, or every cache's, in batches of columns and in order."""
        self.driver.watch(callback, events, cache)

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
            [self._read(core) for core in self.chip.cores],
            functools.reduce(dict.__or__, counters, {}),
        )

    def measured(self) -> Counts:
        """The counts since warm-up ended."""
        counts = self.counts()
        return counts - (self._start or counts)

    def statistics(self, counts: Counts | None = None) -> dict[str, float]:
        """Of the given counts, or of all that has been measured so far."""
        return derive_total(self, counts or self.measured())

    def result(self) -> Result:
        return collect_result(self)

    # The engine's process.

    def _read(self, core: Core) -> dict[str, Any]:
        return read_core(self.chip, core, list(self.machine.caches))

    @property
    def _end(self) -> int:
        options = self.options
        return (
            NEVER
            if options.limit is None
            else options.fast_forward + options.warmup + options.limit
        )

    def _is_over(self, core: Core) -> bool:
        return self.driver.feeds[core.number].exhausted or core.position >= self._end

    def _drive(self) -> Process:
        if self.options.warmup:
            yield from self._run_phase(self.options.fast_forward + self.options.warmup)
            self.driver.end_warmup()
            yield self.env.timeout(max(self.time - self.env.now, 0))
        start = self.counts()
        self._start = Counts(
            [self._warm_cores.get(n, c) for n, c in enumerate(start.per_core)], start.chip
        )
        yield self.measuring.succeed()
        yield self.env.timeout(0)  # for whoever waited to go first
        yield from self._run_phase(self._end)
        self.has_more = False
        self.driver.close()
        self.finished.succeed()

    def _run_phase(self, end: int) -> Process:
        self._stops.begin_phase(end)
        while True:
            reason = self.driver.advance(pause=int(min(self.env.peek(), NEVER)))
            if reason == AT_REST:
                return
            if reason == AT_PAUSE:
                yield self.env.timeout(self.chip.pause - self.env.now)
                continue
            core = self.chip.cores[self.chip.running]
            self._arrive(core, reason == EXHAUSTED)
            if self._stops.due:
                # Short of the pause, so that a timer fires where it would without this stop.
                reached = min(time_of_core(core), self.chip.horizon, self.chip.pause - 1)
                yield self.env.timeout(max(reached - self.env.now, 0))
                due, self._stops.due = self._stops.due, []
                yield self.env.all_of([event.succeed() for event in due])

    def _arrive(self, core: Core, exhausted: bool) -> None:
        at_end = exhausted or core.position >= self._stops.ends[core.number]
        if at_end and self.chip.ordered and not self._start:
            # Waiting for the others to warm up would break the recorded order.
            self._warm_cores.setdefault(core.number, self._read(core))
            self._stops.set_end(core, self._end)
            at_end = self._is_over(core)
        core.finishing = at_end
        self._stops.arrive(core, self._is_over(core))
        if self._is_over(core):
            self.has_more = not all(map(self._is_over, self.chip.cores))


def simulate(
    source: Source | Sequence[Source], machine: Machine | str = "flat4", **options: Any
) -> Result:
    """Run a source, or several as separate programs, on a machine. `Options` lists the keywords."""
    return Simulation(source, machine, **options).run()
