"""Synthetic traffic for the mesh."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from numpy.typing import NDArray

from simulator.errors import InputError
from simulator.machine.mesh import MeshSettings
from simulator.settings.groups import Settings, setting
from simulator.standalone.packets import MOST_FLITS, Packets

CHUNK_PACKETS = 8192
LEAST_RATE = 1e-6

Pattern = Literal["uniform", "transpose", "hotspot", "complement"]
Length = Annotated[int, pydantic.Field(ge=1, le=MOST_FLITS)]


class Traffic(Settings):
    """In every cycle, each node makes a packet with the same chance."""

    pattern: Annotated[Pattern, pydantic.BeforeValidator(lambda name: str(name).lower())] = setting(
        "uniform", "How destinations are chosen"
    )
    rate: float = setting(0.1, "Flits offered per node per cycle", ge=LEAST_RATE, le=1)
    flits: tuple[Length, ...] = setting((1, 5), "Packet lengths, equally likely", min_length=1)
    hotspot: int | None = setting(None, "The hot node; by default, the middle of row 1", ge=0)
    hotspot_share: float = setting(0.1, "The share of packets aimed at it", ge=0, le=1)
    seed: int = setting(0, "Seeds the times, destinations and lengths", ge=0)

    @pydantic.model_validator(mode="after")
    def _check_hotspot(self) -> Self:
        if self.pattern != "hotspot" and self.model_fields_set & {"hotspot", "hotspot_share"}:
            raise ValueError(f"a hotspot would have no effect on {self.pattern} traffic")
        return self

    def at(self, rate: float) -> "Traffic":
        """The same traffic at another rate."""
        return Traffic(rate=rate, **self.model_dump(exclude_unset=True, exclude={"rate"}))

    def describe(self, mesh: MeshSettings) -> dict[str, Any]:
        """The settings in effect, as JSON values."""
        if self.pattern == "hotspot":
            return self.model_dump(mode="json") | {"hotspot": self._hot_node(mesh)}
        return self.model_dump(mode="json", exclude={"hotspot", "hotspot_share"})

    def packets(self, mesh: MeshSettings) -> Iterator[Packets]:
        """Chunks of packets, without end."""
        random = np.random.default_rng(self.seed)
        lengths = np.array(self.flits)
        chance = self.rate / lengths.mean()
        # Rounded down, an exponential variate is a geometric one, and much quicker to draw.
        scale = -1 / math.log1p(-chance) if chance < 1 else 0
        last = -1
        while True:
            # A slot is a node in a cycle. Drawing the gaps makes idle slots cost nothing.
            gaps = random.exponential(scale, CHUNK_PACKETS).astype(np.int64) + 1
            slots = last + gaps.cumsum()
            last = int(slots[-1])
            cycles = slots // mesh.nodes
            sources = slots - cycles * mesh.nodes
            destinations = self._destinations(sources, mesh, random)
            flits = lengths[random.integers(len(lengths), size=CHUNK_PACKETS)]
            yield np.column_stack([cycles, sources, destinations, flits])

    def _destinations(
        self, sources: NDArray[np.int64], mesh: MeshSettings, random: np.random.Generator
    ) -> NDArray[np.int64]:
        if self.pattern == "transpose":
            rows, columns = np.divmod(sources, mesh.columns)
            return columns * mesh.rows + rows
        if self.pattern == "complement":
            return mesh.nodes - 1 - sources
        destinations = random.integers(mesh.nodes, size=len(sources))
        if self.pattern == "hotspot":
            destinations[random.random(len(sources)) < self.hotspot_share] = self._hot_node(mesh)
        return destinations

    def _hot_node(self, mesh: MeshSettings) -> int:
        if self.hotspot is None:
            return min(1, mesh.rows - 1) * mesh.columns + (mesh.columns - 1) // 2
        if self.hotspot >= mesh.nodes:
            raise InputError(f"hotspot must be a node, 0 to {mesh.nodes - 1}, not {self.hotspot}")
        return self.hotspot
