"""Warm up once, then try several settings: a new run that takes over another's warmed state."""

import copy
from typing import Any

from simulator.compiler import compiled
from simulator.engine.cache import Cache
from simulator.engine.core import Core
from simulator.engine.shortcuts import choose_shortcuts
from simulator.engine.tags import NONE, adopt
from simulator.errors import InputError
from simulator.machine.machine import Machine
from simulator.plugins import Oracle
from simulator.results.counts import time_of_core
from simulator.simulation import Simulation

# The warmed lines would not be valid under other values of these.
FIXED = ["size", "ways", "line", "shared", "inclusion", "write_back", "banks", "index"]
FIXED += ["partition", "checking"]


def fork(warmed: Simulation, changes: dict[str, Any]) -> Simulation:
    old, machine = warmed.machine, warmed.machine.set(changes)
    if not all(source.reads_ahead for source in warmed.sources):
        raise InputError("a live workload cannot be forked; record it, and fork the replay")
    if any(core.position > warmed.phases.warm_end for core in warmed.chip.cores):
        raise InputError(
            "a run can be forked only with every core at the end of warm-up: not later, nor after "
            "a functional warm-up of threads in a recorded order"
        )
    if _fixed(machine) != _fixed(old):
        raise InputError(
            f"a fork cannot change the cores, protocol, paging, or a cache's {', '.join(FIXED)}"
        )
    for name, cache in machine.caches.items():
        warm = old.caches[name].replacement
        if isinstance(cache.replacement.policy, Oracle) or isinstance(warm.policy, Oracle):
            raise InputError(f"{name}'s policy reads the future of a whole run, so it cannot fork")
        if cache.partition and cache.replacement != warm:
            raise InputError(f"a fork cannot change the policy of {name}, which is partitioned")
    options = warmed.options
    start = {"fast_forward": options.fast_forward + options.warmup, "warmup": 0}
    start["functional"] = warmed.functional
    forked = Simulation(warmed.sources, machine, **(dict(options) | start))

    memo: dict[int, Any] = {}  # keeps a shared cache shared
    chip, source = forked.chip, warmed.chip
    chip.directory = copy.deepcopy(source.directory)
    chip.timeline.banks = copy.deepcopy(source.timeline.banks)
    if machine.dram and machine.dram == old.dram:
        chip.timeline.dram = copy.deepcopy(source.timeline.dram)
    if machine.mesh and machine.mesh == old.mesh:
        chip.timeline.mesh.links = copy.deepcopy(source.timeline.mesh.links)
    for core, before in zip(chip.cores, source.cores, strict=True):
        _take_over_core(core, before, machine, old, memo)
        forked.driver.feeds[core.number].pages = copy.deepcopy(
            warmed.driver.feeds[core.number].pages
        )
    choose_shortcuts(chip)
    return forked


def _fixed(machine: Machine) -> list[Any]:
    caches = {
        name: [getattr(cache, key) for key in FIXED] for name, cache in machine.caches.items()
    }
    return [machine.cores, machine.coherence.protocol, machine.memory.page_mapping, caches]


def _take_over_core(
    core: Core, before: Core, machine: Machine, old: Machine, memo: dict[int, Any]
) -> None:
    core.cycle = -(-time_of_core(before) // core.clock.period)
    keys = ["branch_predictor", "predictor_entries", "history_bits"]
    if all(getattr(machine.core, key) == getattr(old.core, key) for key in keys):
        core.predictor = copy.deepcopy(before.predictor)
    if machine.tlb and machine.tlb == old.tlb:
        core.instruction_tlb, core.data_tlb = copy.deepcopy(
            (before.instruction_tlb, before.data_tlb)
        )
    for name, cache, warm in zip(machine.caches, core.caches, before.caches, strict=False):
        settings, warm_settings = machine.caches[name], old.caches[name]
        if settings.replacement == warm_settings.replacement:
            cache.tags = copy.deepcopy(warm.tags, memo)
            cache.lines[:] = warm.lines
        elif core.number == 0 or not cache.shared:
            _refill(cache, warm)
        if cache.prefetches and settings.prefetcher == warm_settings.prefetcher:
            cache.prefetching = copy.deepcopy(warm.prefetching, memo)


@compiled
def _refill(cache: Cache, warm: Cache) -> None:
    """A new policy sees each warm line as a fill."""
    for old in range(len(warm.lines)):
        if warm.tags.lines[old] != NONE:
            space = int(warm.tags.spaces[old]) if warm.tags.several_spaces else warm.space
            slot = adopt(cache.tags, cache.access, warm.tags.lines[old], space)
            for column in range(warm.lines.shape[1]):
                cache.lines[slot, column] = warm.lines[old, column]
