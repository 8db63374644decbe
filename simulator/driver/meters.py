"""Meters: the parts of a result that belong to the whole chip rather than to a core."""

from typing import Any

from simulator.driver.run import Meter
from simulator.results import dram, mesh


class DramMeter(Meter):
    """Bus cycles are counted only while the run is timed, so bandwidth leaves out the rest."""

    timed_before: Any = 0
    at_switch: Any = 0

    def after_switch(self) -> None:
        now = self._read()["bus_cycles"]
        self.timed_before += (now - self.at_switch) * (not self.run.chip.timed)
        self.at_switch = now

    def counters(self) -> dict[str, Any]:
        counts = self._read()
        since = (counts["bus_cycles"] - self.at_switch) * self.run.chip.timed
        return counts | {"bus_cycles": self.timed_before + since}

    def _read(self) -> dict[str, Any]:
        return dram.counters(self.run.chip.memory.dram, self.run.time)

    def statistics(self, counts: dict[str, Any], stats: dict[str, float]) -> dict[str, float]:
        settings = self.run.machine.dram
        assert settings
        return dram.statistics(counts, settings) if "cycles" in stats else {}


class MeshMeter(Meter):
    def counters(self) -> dict[str, Any]:
        network = self.run.chip.mesh
        return mesh.counters(network) | {"mesh.link_flits": mesh.link_flits(network)}

    def statistics(self, counts: dict[str, Any], stats: dict[str, float]) -> dict[str, float]:
        return mesh.statistics(counts) if "cycles" in stats else {}

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        return {"mesh.link_flits": counts["mesh.link_flits"].tolist()} if counts["cycles"] else {}
