"""An oracle's future: a rehearsal of the run records every look-up that its cache will see."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from simulator.analysis.lines import LineTable, entry_of
from simulator.analysis.lookups import Lookups, copies_of, watch_lookups
from simulator.compiler import Struct, Vector, compiled
from simulator.engine.log import Event
from simulator.engine.tags import NONE
from simulator.errors import InputError
from simulator.plugins.replacement import LINE_BITS, LINE_MASK, NEVER, WRITEBACK

if TYPE_CHECKING:
    from simulator.simulation import Simulation


class _Recording(Struct):
    latest: LineTable  # each line's last look-up
    future: Vector[np.int64]
    length: int = 0

    def add(self, lookups: Lookups) -> None:
        more = len(lookups.line)
        self.latest = self.latest.with_room(more)
        if self.length + more > len(self.future):
            self.resize((self.length + more) * 5 // 4)
        _link(self, lookups)

    def resize(self, length: int) -> Vector[np.int64]:
        """In place, so that a long future is never held twice."""
        future = self.future
        future.resize(length, refcheck=False)
        self.future = future  # compiled code must learn where it is now
        return future


@compiled
def _link(recording: _Recording, lookups: Lookups) -> None:
    latest, future = recording.latest, recording.future
    for row in range(len(lookups.line)):
        line, now = lookups.line[row], recording.length + row
        entry = entry_of(latest, line, lookups.space[row])
        # A write-back brings the line in again without a demand miss, so it is not a use.
        if latest.values[entry] != NONE and lookups.kind[row] != WRITEBACK:
            future[latest.values[entry]] = now << LINE_BITS | line & LINE_MASK
        future[now] = NEVER << LINE_BITS | line & LINE_MASK
        latest.values[entry] = now
    recording.length += len(lookups.line)


def _obstacles(simulation: "Simulation", name: str) -> Iterator[str]:
    """Why the cache's look-ups depend on its own decisions, or these alone do not fill it."""
    caches, cores = simulation.machine.caches, simulation.chip.cores
    cache = caches[name]
    if not all(source.reads_ahead for source in simulation.sources):
        yield "a live workload cannot be rehearsed; record it, and replay that"
    if not cache.write_allocate:
        yield "it does not allocate on a write"
    if cache.partition:
        yield "it is partitioned"
    for other, settings in caches.items():
        if settings.prefetcher and (other == name or other[:2] < name[:2]):
            yield f"{other} prefetches"
        if settings.inclusion == "inclusive" and (other == name or other[:2] > name[:2]):
            yield f"{other} is inclusive, so its evictions reach the levels above"
    if cache.inclusion == "exclusive":
        yield "it is exclusive"
    spaces = [core.data.space for core in cores]
    if not cache.shared and len(set(spaces)) < len(spaces):
        yield f"other threads' writes take lines from a private {name}"
    if cache.shared and len(cores) > 1 and not simulation.functional:
        yield "the order of the cores' look-ups depends on timing; run it with --functional"
    if simulation.machine.skip:
        yield "which loads are skipped depends on what misses"


def rehearse(simulation: "Simulation", name: str) -> list[Vector[np.int64]]:
    """The future of each copy of a cache. An oracle above it has its own rehearsal first."""
    caches = simulation.machine.caches
    for obstacle in _obstacles(simulation, name):
        raise InputError(
            f"{name}.replacement = {caches[name].replacement} cannot know its future: {obstacle}"
        )
    plain = {
        other: cache.set({"replacement": "lru", "checking": False})
        for other, cache in caches.items()
        if other == name or other[:2] > name[:2]
    }
    region = ("fast_forward", "warmup", "limit", "ignore_sizes", "seed")
    rehearsal = type(simulation)(
        simulation.sources,
        simulation.machine.model_copy(update=plain),
        functional=simulation.functional or len(simulation.chip.cores) == 1,
        **{key: getattr(simulation.options, key) for key in region},
    )
    recordings = [
        _Recording(latest=LineTable.empty(), future=np.zeros(0, np.int64))
        for _ in range(copies_of(simulation, name))
    ]
    watch_lookups(rehearsal, name, Event.HIT | Event.MISS, lambda n, rows: recordings[n].add(rows))
    rehearsal.run_until(rehearsal.finished)
    return [recording.resize(recording.length) for recording in recordings]
