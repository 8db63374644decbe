"""Hands the engine's log of events to the Python functions that asked for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator.compiler import Rows
from simulator.compiler.structs import layout
from simulator.engine.chip import Chip
from simulator.engine.fastpath.choice import choose_fast_paths
from simulator.engine.log import DRAIN_AT, HEADROOM, Event, Logged
from simulator.errors import unknown_name

Events = dict[str, NDArray[np.int64]]  # the fields of `Logged`, as columns


class _Watcher(NamedTuple):
    events: int
    level: int | None
    callback: Callable[[Events], None]


class Watchers:
    def __init__(self, chip: Chip, cache_names: list[str]) -> None:
        self.chip, self.cache_names = chip, cache_names
        self._watchers: list[_Watcher] = []

    def add(self, callback: Callable[[Events], None], events: Event, cache: str | None) -> None:
        chip, names = self.chip, self.cache_names
        if cache is not None and cache not in names:
            raise unknown_name("cache", cache, names)
        level = None if cache is None else names.index(cache)
        self.drain()
        if not self._watchers:
            chip.log.rows = Rows(Logged, DRAIN_AT + HEADROOM)
            chip.log.unfinished = Rows(Logged, 1 + len(chip.timeline.continuations))
        self._watchers.append(_Watcher(events, level, callback))
        for core in chip.cores:
            for view in core.caches:
                view.watched |= events if level in (None, view.level) else 0
        choose_fast_paths(chip)

    def drain(self) -> None:
        log = self.chip.log
        if not log.count:
            return
        rows = {name: log.rows.column(name)[: log.count] for name in layout(Logged)}
        for watcher in self._watchers:
            wanted = rows["event"] & watcher.events != 0
            if watcher.level is not None:
                wanted &= rows["level"] == watcher.level
            watcher.callback({name: column[wanted] for name, column in rows.items()})
        log.count = 0
