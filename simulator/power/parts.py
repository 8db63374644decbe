"""The parts of a machine that use energy, and the events that each pays for."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from simulator.driver.run import Run
from simulator.engine.cache.state import Cache
from simulator.engine.chip import Chip
from simulator.engine.clock import Clock
from simulator.engine.core.state import Core
from simulator.machine.machine import Machine
from simulator.power.figures import cache_figures, router_figures
from simulator.results import dram, mesh
from simulator.results.counts import cache_lookups, memory_requests, steps_taken

FEMTO, PICO, NANO, MILLI = 1e-15, 1e-12, 1e-9, 1e-3


class Part(NamedTuple):
    """Its figures are at 1 V."""

    name: str
    leakage_watts: float
    clock: Clock | None = None
    cycle_joules: float = 0.0
    event_joules: float = 0.0
    events: Callable[[], int] = int  # so far


def chip_parts(machine: Machine, chip: Chip) -> Iterator[Part]:
    """A core that has no thread is never clocked: it and its caches only leak."""
    energy, idle_cores = machine.energy, machine.cores - len(chip.cores)
    leaking = energy.leakage_scale * MILLI
    watts = energy.core_leakage_mw * leaking
    per_cycle, per_event = energy.cycle_pj * PICO, energy.instruction_pj * PICO
    yield Part("core", watts * idle_cores)
    for core in chip.cores:
        yield Part(
            "core", watts, core.clock, per_cycle, per_event, functools.partial(steps_taken, core)
        )

    for level, (name, settings) in enumerate(machine.caches.items()):
        figures = cache_figures(machine, name)
        watts, per_event = figures.leakage_mw * leaking, figures.event_pj * PICO
        per_cycle = per_event * energy.idle_share * settings.banks
        views = [(core, core.caches[level]) for core in chip.cores]
        yield Part(name, 0 if settings.shared else watts * idle_cores)
        for users in [views] if settings.shared else [[view] for view in views]:
            events = functools.partial(_accesses, users)
            yield Part(name, watts, users[0][1].clock, per_cycle, per_event, events)

    if machine.mesh:
        figures, routers, network = router_figures(machine), machine.mesh.nodes, chip.mesh
        yield Part(
            "mesh",
            leakage_watts=figures.leakage_mw * leaking * routers,
            clock=network.clock,
            cycle_joules=figures.event_pj * PICO * energy.idle_share * routers,
            event_joules=figures.event_pj * PICO,
            events=lambda: mesh.counters(network)["mesh.router_flits"],
        )


def memory_parts(machine: Machine, chip: Chip) -> Iterator[Part]:
    """Of fixed-latency memory. It has a supply of its own, so its figures are never scaled."""
    energy, per_line = machine.energy, NANO * (1 << chip.memory.line_shift) / 64

    def requests(direction: int) -> int:
        return sum(memory_requests(core)[direction] for core in chip.cores)

    yield Part("memory", energy.memory_standby_mw * MILLI)
    for direction, nanojoules in enumerate([energy.memory_read_nj, energy.memory_write_nj]):
        events = functools.partial(requests, direction)
        yield Part("memory", 0, event_joules=nanojoules * per_line, events=events)


def dram_part(run: Run) -> Part:
    """What the DRAM's own model gives, with a femtojoule as the event."""

    def femtojoules() -> int:
        assert run.machine.dram
        counts = dram.counters(run.chip.memory.dram, run.time)
        return round(dram.statistics(counts, run.machine.dram)["dram.joules"] / FEMTO)

    return Part("memory", 0, event_joules=FEMTO, events=femtojoules)


def _accesses(views: list[tuple[Core, Cache]]) -> int:
    """Each look-up, the fill after each miss, and the reading of each dirty victim."""
    return sum(
        sum(cache_lookups(core, cache))
        + sum(cache.counts.misses.tolist())
        + cache.counts.writebacks
        for core, cache in views
    )
