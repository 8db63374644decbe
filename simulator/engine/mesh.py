"""The mesh. A packet books each link of its XY route at once, and learns when it arrives."""

from typing import Final

import numpy as np

from simulator.compiler import Struct, Vector, compiled, inlined
from simulator.engine.calendar import Calendar, build_calendar, reserve
from simulator.engine.clock import Clock, cycle_at, time_of
from simulator.machine.mesh import MeshSettings

# The links of a node: out to each neighbour (row 0 is north), out of the mesh, and into it.
PORTS = ("east", "west", "south", "north", "eject", "inject")
EAST, WEST, SOUTH, NORTH, EJECT, INJECT = range(len(PORTS))


class Mesh(Struct):
    """Link `port * nodes + node` leaves that node."""

    clock: Clock
    links: Calendar
    nodes: Final[int]
    columns: Final[int]
    hop_cycles: Final[int]
    flit_bytes: Final[int]
    gap: Final[int]
    row_of: Vector[np.int64]
    column_of: Vector[np.int64]
    link_flits: Vector[np.int64]
    packets: int = 0
    total_hops: int = 0
    total_latency: int = 0


def build_mesh(settings: MeshSettings, clock: Clock) -> Mesh:
    row_of, column_of = np.divmod(np.arange(settings.nodes), settings.columns)
    return Mesh(
        clock=clock,
        links=build_calendar(len(PORTS) * settings.nodes),
        nodes=settings.nodes,
        columns=settings.columns,
        hop_cycles=settings.router_stages + settings.link_cycles,
        flit_bytes=settings.flit_bytes,
        gap=2 if settings.virtual_channels == 1 else 0,
        row_of=row_of,
        column_of=column_of,
        link_flits=np.zeros(len(PORTS) * settings.nodes, np.int64),
    )


@inlined
def hops(mesh: Mesh, source: int, destination: int) -> int:
    """The links between routers on a route."""
    across = mesh.column_of[destination] - mesh.column_of[source]
    return abs(across) + abs(mesh.row_of[destination] - mesh.row_of[source])


@compiled
def send(mesh: Mesh, source: int, destination: int, payload_bytes: int, time: int) -> int:
    """When the tail arrives of a packet made at `time`: a head flit, then its payload."""
    flits = 1 + (payload_bytes + mesh.flit_bytes - 1) // mesh.flit_bytes
    arrival = deliver(mesh, source, destination, flits, cycle_at(mesh.clock, time))
    return time_of(mesh.clock, arrival)


@inlined
def deliver(mesh: Mesh, source: int, destination: int, flits: int, created: int) -> int:
    """As `send`, in flits and the mesh's own cycles."""
    across = mesh.column_of[destination] - mesh.column_of[source]
    down = mesh.row_of[destination] - mesh.row_of[source]
    length = flits + mesh.gap
    cycle = _cross(mesh, INJECT * mesh.nodes + source, flits, length, created)
    link = (EAST if across > 0 else WEST) * mesh.nodes + source
    for _ in range(abs(across)):
        cycle = _cross(mesh, link, flits, length, cycle + mesh.hop_cycles)
        link += 1 if across > 0 else -1
    link = (SOUTH if down > 0 else NORTH) * mesh.nodes + source + across
    for _ in range(abs(down)):
        cycle = _cross(mesh, link, flits, length, cycle + mesh.hop_cycles)
        link += mesh.columns if down > 0 else -mesh.columns
    link = EJECT * mesh.nodes + destination
    cycle = _cross(mesh, link, flits, flits + mesh.gap // 2, cycle + mesh.hop_cycles)
    arrival = cycle + flits + 1
    mesh.packets += 1
    mesh.total_hops += abs(across) + abs(down)
    mesh.total_latency += arrival - created
    return arrival


@inlined
def _cross(mesh: Mesh, link: int, flits: int, length: int, cycle: int) -> int:
    mesh.link_flits[link] += flits
    return reserve(mesh.links, link, cycle, length)
