"""An oracle's future: a rehearsal of the run records every look-up that its cache will see."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from simulator.analysis.events import Lookups, copies_of, watch_lookups
from simulator.analysis.policies import running_policies
from simulator.compiler import VALUE, HashTable, Struct, Vector, add_row, compiled
from simulator.driver.run import Run
from simulator.engine.log import Event
from simulator.errors import InputError
from simulator.plugins.replacement import LINE_BITS, LINE_MASK, NEVER, WRITEBACK, Oracle


class _Recording(Struct):
    latest: HashTable  # the number of each line's last look-up, plus one
    future: Vector[np.int64]
    length: int = 0

    def add(self, lookups: Lookups) -> None:
        more = len(lookups.line)
        self.latest.make_room(more)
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
        entry = add_row(latest, line, lookups.asid[row])
        # A write-back brings the line in again without a demand miss, so it is not a use.
        if latest.rows[entry, VALUE] and lookups.kind[row] != WRITEBACK:
            future[latest.rows[entry, VALUE] - 1] = now << LINE_BITS | line & LINE_MASK
        future[now] = NEVER << LINE_BITS | line & LINE_MASK
        latest.rows[entry, VALUE] = now + 1
    recording.length += len(lookups.line)


def _obstacles(run: Run, name: str) -> Iterator[str]:
    """Why the cache's look-ups depend on its own decisions, or these alone do not fill it."""
    caches, cores = run.machine.caches, run.chip.cores
    cache = caches[name]
    if not all(source.reads_ahead for source in run.sources):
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
    asids = [core.asid for core in cores]
    if not cache.shared and len(set(asids)) < len(asids):
        yield f"other threads' writes take lines from a private {name}"
    if cache.shared and len(cores) > 1 and run.chip.timed:
        yield "the order of the cores' look-ups depends on timing; run it with --functional"
    if run.machine.skip:
        yield "which loads are skipped depends on what misses"


def tell_oracles(run: Run, new_run: Callable[..., Any]) -> None:
    """Give each oracle its future. `new_run` takes the arguments of `Simulation`."""
    for name in run.machine.caches:
        policies = [copy["policy"][0] for copy in running_policies(run, name)]
        if issubclass(policies[0]._policy, Oracle):
            for policy, future in zip(policies, _rehearse(run, name, new_run), strict=True):
                policy.future = future.view(type(policy.future))


def _rehearse(run: Run, name: str, new_run: Callable[..., Any]) -> list[Vector[np.int64]]:
    """The future of each copy of a cache. An oracle above it has its own rehearsal first."""
    caches = run.machine.caches
    for obstacle in _obstacles(run, name):
        raise InputError(
            f"{name}.replacement = {caches[name].replacement} cannot know its future: {obstacle}"
        )
    plain = {
        other: cache.set({"replacement": "lru", "checking": False})
        for other, cache in caches.items()
        if other == name or other[:2] > name[:2]
    }
    region = ("fast_forward", "warmup", "limit", "ignore_sizes", "seed")
    rehearsal = new_run(
        run.sources,
        run.machine.model_copy(update=plain),
        functional=not run.chip.timed or len(run.chip.cores) == 1,
        **{key: getattr(run.options, key) for key in region},
    )
    recordings = [
        _Recording(latest=HashTable.empty(), future=np.zeros(0, np.int64))
        for _ in range(copies_of(run, name))
    ]
    watch_lookups(rehearsal, name, Event.HIT | Event.MISS, lambda n, rows: recordings[n].add(rows))
    rehearsal.run_until(rehearsal.finished)
    return [recording.resize(recording.length) for recording in recordings]
