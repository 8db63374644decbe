"""Meters: the parts of a result that belong to the whole chip rather than to a core."""

import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from simulator.results import dram, mesh

if TYPE_CHECKING:
    from simulator.simulation import Simulation


class Meter:
    """Append one to `Simulation.meters` before the run starts."""

    def __init__(self, simulation: "Simulation") -> None:
        self.simulation: Simulation = weakref.proxy(simulation)

    def notes(self) -> Iterable[str]:
        """Sentences for `Result.notes`."""
        return ()

    def after_switch(self) -> None:
        """The run is at rest, and has just gone from timed to functional, or back."""

    def counters(self) -> dict[str, Any]:
        """Running totals, as numbers or arrays. A region's are the difference of two readings."""
        return {}

    def statistics(self, counts: dict[str, Any], stats: dict[str, float]) -> dict[str, float]:
        """More statistics, from a region's total counts and the statistics so far."""
        return {}

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        """JSON values for `Result.details`."""
        return {}


class DramMeter(Meter):
    """Its buses' time stands still in a functional stretch."""

    timed_before: Any = 0
    at_switch: Any = 0

    def after_switch(self) -> None:
        now = self._read()["bus_cycles"]
        self.timed_before += (now - self.at_switch) * self.simulation.functional
        self.at_switch = now

    def counters(self) -> dict[str, Any]:
        counts = self._read()
        since = (counts["bus_cycles"] - self.at_switch) * (not self.simulation.functional)
        return counts | {"bus_cycles": self.timed_before + since}

    def _read(self) -> dict[str, Any]:
        return dram.counters(self.simulation.chip.timeline.dram, self.simulation.time)

    def statistics(self, counts: dict[str, Any], stats: dict[str, float]) -> dict[str, float]:
        settings = self.simulation.machine.dram
        assert settings
        return dram.statistics(counts, settings) if "cycles" in stats else {}


class MeshMeter(Meter):
    def counters(self) -> dict[str, Any]:
        network = self.simulation.chip.timeline.mesh
        return mesh.counters(network) | {"mesh.link_flits": mesh.link_flits(network)}

    def statistics(self, counts: dict[str, Any], stats: dict[str, float]) -> dict[str, float]:
        return mesh.statistics(counts) if "cycles" in stats else {}

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        return {"mesh.link_flits": counts["mesh.link_flits"].tolist()} if counts["cycles"] else {}
