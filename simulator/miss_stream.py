"""What one level sends below it, as a source that can be saved or replayed."""

import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from simulator.driver.watchers import Events
from simulator.engine.log import Event
from simulator.engine.memory import PROGRAM_STRIDE
from simulator.errors import InputError
from simulator.plugins.replacement import WRITE, WRITEBACK
from simulator.plugins.source import Source
from simulator.records import Block, Kind, Traits, skip_steps
from simulator.simulation import Simulation

STEPS_AT_ONCE = 2**17


class MissStream(Source):
    """Reading it drives the simulation, once. All cores' requests form one thread.

    It holds the measured region's fills, writes and write-backs, each with the cycle in which its
    core issued the access that caused it, if the run is timed.
    """

    reads_ahead = False

    def __init__(self, simulation: Simulation, cache: str) -> None:
        self.simulation, self._batches = simulation, list[Events]()
        self.name = f"{cache} misses of {' + '.join(source.name for source in simulation.sources)}"
        self.traits = Traits(
            pcs=all(source.traits.pcs for source in simulation.sources),
            sizes=True,
            times=not simulation.functional,
            ticks_per_second=simulation.machine.core.frequency,
            filtered=True,
        )
        batches, phases = self._batches, weakref.proxy(simulation.phases)  # which holds watchers

        def keep(sent: Events) -> None:
            measured = phases.are_measured(sent)
            batches.append({name: column[measured] for name, column in sent.items()})

        simulation.watch(keep, Event.SENT, cache)

    def files(self) -> list[Path]:
        return [path for source in self.simulation.sources for path in source.files()]

    def again(self) -> None:
        return None

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        if self.simulation.finished.triggered:
            raise InputError(f"{self.name} can be read only once; save it to a file first")
        return skip_steps(self._run(), self.traits, start)

    def _run(self) -> Iterator[Block]:
        while not self.simulation.finished.processed:
            self.simulation.run_for(STEPS_AT_ONCE)
            while self._batches:
                yield self._block(self._batches.pop(0))

    def _block(self, sent: Events) -> Block:
        asids = np.array([core.asid for core in self.simulation.chip.cores])
        kinds = np.select(
            [sent["kind"] == WRITE, sent["kind"] == WRITEBACK],
            [Kind.STORE, Kind.WRITEBACK],
            Kind.LOAD,
        )
        columns: dict[str, Any] = {
            "kind": kinds.astype(np.uint8),
            "address": (sent["address"] + asids[sent["core"]] * PROGRAM_STRIDE).view(np.uint64),
            "size": sent["size"].astype(np.uint16),
        } | ({"pc": sent["pc"].view(np.uint64)} if self.traits.pcs else {})
        if self.traits.times:
            columns = {name: column.repeat(2) for name, column in columns.items()}
            columns["kind"][::2], columns["address"][::2] = Kind.TIME, sent["cycle"]
        return Block(**columns)
