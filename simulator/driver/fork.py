"""Warm up once, then try several settings: a new run that takes over another's warmed state.

All state is copied, apart from the parts whose settings change. Those start cold.
"""

import copy
from collections.abc import Iterator
from typing import Any

from simulator.analysis.causes import MissCauses
from simulator.compiler import compiled
from simulator.compiler.structs import copy_state
from simulator.engine.cache import PREFETCHED, Cache
from simulator.engine.chip import Chip
from simulator.engine.clock import NEVER
from simulator.engine.core import REMEMBERED_LOADS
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
    _check(warmed, machine)
    options = dict(warmed.options) | {"functional": warmed.functional}
    forked = Simulation(warmed.sources, machine, **options)
    _take_over(forked.chip, warmed.chip, machine, old)
    forked.driver.take_over(warmed.driver)
    forked.phases.take_over(warmed.phases)
    causes = ([m for m in run.meters if isinstance(m, MissCauses)] for run in (forked, warmed))
    for new, warm in zip(*causes, strict=True):
        new.twins = copy.deepcopy(warm.twins)
    return forked


def _check(warmed: Simulation, machine: Machine) -> None:
    old = warmed.machine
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


def _fixed(machine: Machine) -> list[Any]:
    caches = {
        name: [getattr(cache, key) for key in FIXED] for name, cache in machine.caches.items()
    }
    return [machine.cores, machine.coherence.protocol, machine.memory.page_mapping, caches]


def _take_over(chip: Chip, warm: Chip, machine: Machine, old: Machine) -> None:
    cold = [*_not_state(chip), *_changed_parts(chip, warm, machine, old)]
    copy_state(chip, warm, cold)
    chip.timeline.free, chip.timeline.fresh, chip.next_turn = NONE, 0, 0

    def copy_cells(first: int, warm_first: int, count: int) -> None:
        chip.timeline.cells[first:][:count] = warm.timeline.cells[warm_first:][:count]

    for core, before in zip(chip.cores, warm.cores, strict=True):
        core.cycle = -(-time_of_core(before) // core.clock.period)
        core.turn_end = 0
        if core.clock.period != before.clock.period:
            core.divider_free = 0
        if core.tick != before.tick:
            core.tick_origin = NEVER
        copy_cells(core.first_value, before.first_value, REMEMBERED_LOADS)
        for cache, source in zip(core.caches[:-1], before.caches, strict=False):
            if cache.shared and core.number > 0:
                continue
            if any(part is cache.tags for part in cold):
                _refill(cache, source)
            else:
                copy_cells(cache.first_arrival, source.first_arrival, len(cache.lines))
            if cache.mshrs == source.mshrs:
                copy_cells(cache.first_mshr, source.first_mshr, cache.mshrs * cache.banks)
            cache.lines[:, PREFETCHED] = False
    choose_shortcuts(chip)


def _not_state(chip: Chip) -> Iterator[object]:
    """Settings, and what is empty with the chip at rest. No clock changes during warm-up."""
    timeline = chip.timeline
    yield from (timeline.cells, timeline.steps, timeline.clocks, chip.log)
    yield from (chip.turn_cores, chip.turn_steps, *timeline.clocks)
    for core in chip.cores:
        yield from (core.records, core.operation_latency, core.loads.slow, core.stores.slow)
        for cache in (core.data, core.instructions, *core.caches):
            yield from (cache.clock, cache.bank_nodes)


def _changed_parts(chip: Chip, warm: Chip, machine: Machine, old: Machine) -> Iterator[object]:
    timeline = chip.timeline
    if machine.dram != old.dram:
        yield timeline.dram
    elif machine.dram:
        timeline.dram = copy.deepcopy(warm.timeline.dram)  # its pool is sized for the old cores
        yield timeline.dram
    if machine.mesh != old.mesh or (
        machine.mesh and timeline.mesh.clock.period != warm.timeline.mesh.clock.period
    ):
        yield timeline.mesh
    if machine.skip != old.skip:
        yield chip.skipper
    keys = ["branch_predictor", "predictor_entries", "history_bits"]
    for core, before in zip(chip.cores, warm.cores, strict=True):
        if any(getattr(machine.core, key) != getattr(old.core, key) for key in keys):
            yield core.predictor
        if machine.tlb != old.tlb:
            yield from (core.instruction_tlb, core.data_tlb)
        for name, cache, source in zip(machine.caches, core.caches, before.caches, strict=False):
            settings, warm_settings = machine.caches[name], old.caches[name]
            if settings.replacement != warm_settings.replacement or _edited(
                cache.tags.first_share.place, source.tags.first_share.place
            ):
                yield cache.tags
            if settings.prefetcher != warm_settings.prefetcher or (
                cache.prefetches
                and _edited(cache.prefetching.on_access, source.prefetching.on_access)
            ):
                yield cache.prefetching
            if settings.mshrs != warm_settings.mshrs:
                yield cache.next_mshr
            if cache.shared and cache.clock.period != source.clock.period:
                yield timeline.banks


def _edited(hook: Any, warm: Any) -> bool:
    """Whether a policy's file has changed since the warm-up read it."""
    return hook.policy._numba_type_ != warm.policy._numba_type_


@compiled
def _refill(cache: Cache, warm: Cache) -> None:
    """A new policy sees each warm line as a fill."""
    for old in range(len(warm.lines)):
        if warm.tags.lines[old] != NONE:
            space = int(warm.tags.spaces[old]) if warm.tags.several_spaces else warm.space
            slot = adopt(cache.tags, cache.access, warm.tags.lines[old], space)
            for column in range(warm.lines.shape[1]):
                cache.lines[slot, column] = warm.lines[old, column]
