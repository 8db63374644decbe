"""The mesh. A packet books each link of its XY route at once, and learns when it arrives.

Buffers and virtual channels hold no state. They set how long a packet keeps a link from others.
"""

from typing import Final, NamedTuple

import numpy as np

from simulator.compiler import Struct, Vector, compiled, inlined, unlikely
from simulator.engine.clock import Clock, cycle_at, time_of
from simulator.engine.network.calendar import Calendar, build_calendar, reserve
from simulator.engine.timeline import TRAVEL, Timeline, continuation_of, defer, is_known
from simulator.machine.mesh import MeshSettings

# The links of a node: out to each neighbour (row 0 is north), out of the mesh, and into it.
PORTS = ("east", "west", "south", "north", "eject", "inject")
EAST, WEST, SOUTH, NORTH, EJECT, INJECT = range(len(PORTS))

SWITCH_STAGES = 2  # switch allocation and traversal; the stages before them are for heads alone
CREDIT_CYCLES = 2  # to send a credit and to count it, beside its time on the link
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly over 0 to 1, with no period


class Router(Struct):
    """The pipeline and flow control that every node shares."""

    hop_cycles: Final[int]
    head_stages: Final[int]  # routing and virtual-channel allocation
    credit_loop: Final[int]  # cycles from sending a body flit to having its buffer slot back
    buffer_flits: Final[int]
    per_channel: Final[float]  # 1 / virtual channels
    per_slot: Final[float]  # 1 / buffer depth


class Mesh(Struct):
    """Link `port * nodes + node` belongs to that node."""

    clock: Clock
    router: Router
    links: Calendar
    nodes: Final[int]
    columns: Final[int]
    flit_bytes: Final[int]
    row_of: Vector[np.int64]
    column_of: Vector[np.int64]
    link_flits: Vector[np.int64]
    rounding: float = 0.5  # rounds a hold of 1.5 cycles to 1 and to 2 in turn
    packets: int = 0
    total_hops: int = 0
    total_latency: int = 0


class Holds(NamedTuple):
    """The cycles for which a packet books each kind of link."""

    inject: int
    between: int
    eject: int


def build_mesh(settings: MeshSettings, clock: Clock) -> Mesh:
    switch_stages = min(settings.router_stages, SWITCH_STAGES)
    router = Router(
        hop_cycles=settings.router_stages + settings.link_cycles,
        head_stages=settings.router_stages - switch_stages,
        credit_loop=switch_stages + 2 * settings.link_cycles + CREDIT_CYCLES,
        buffer_flits=settings.buffer_flits,
        per_channel=1 / settings.virtual_channels,
        per_slot=1 / settings.buffer_flits,
    )
    row_of, column_of = np.divmod(np.arange(settings.nodes), settings.columns)
    return Mesh(
        clock=clock,
        router=router,
        links=build_calendar(len(PORTS) * settings.nodes),
        nodes=settings.nodes,
        columns=settings.columns,
        flit_bytes=settings.flit_bytes,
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
def travel(timeline: Timeline, mesh: Mesh, time: int, route: tuple[int, int], payload: int) -> int:
    """As `send`, from the route's first node to its second, at a time that may be pending."""
    if is_known(time):
        return send(mesh, route[0], route[1], payload, time)
    arrival = defer(timeline, time, TRAVEL, route[1], payload)
    continuation_of(timeline, arrival).source = route[0]
    return arrival


@inlined
def deliver(mesh: Mesh, source: int, destination: int, flits: int, created: int) -> int:
    """As `send`, in flits and the mesh's own cycles."""
    router, links, counts = mesh.router, mesh.links, mesh.link_flits
    nodes, hop = mesh.nodes, router.hop_cycles
    # After each bufferful, a long packet waits for a credit.
    refills = (flits - 1) // router.buffer_flits if unlikely(flits > router.buffer_flits) else 0
    span = flits + refills * max(router.credit_loop - router.buffer_flits, 0)
    holds = _holds(mesh, flits, span)

    entrance = INJECT * nodes + source
    counts[entrance] += flits
    cycle = injected = reserve(links, entrance, created, holds.inject)

    # Along the row and then the column, in one loop: the host mispredicts each loop's end.
    across = mesh.column_of[destination] - mesh.column_of[source]
    down = mesh.row_of[destination] - mesh.row_of[source]
    row_link = (EAST if across > 0 else WEST) * nodes + source
    column_link = (SOUTH if down > 0 else NORTH) * nodes + source + across
    row_step, column_step = np.sign(across), np.sign(down) * mesh.columns
    turn, distance = abs(across), abs(across) + abs(down)
    blocked = 0  # the head's waits while the tail is still at the source
    for step in range(distance):
        in_row, in_column = row_link + step * row_step, column_link + (step - turn) * column_step
        link = in_row if step < turn else in_column
        counts[link] += flits
        ready = cycle + hop
        cycle = reserve(links, link, ready, holds.between)
        blocked += cycle - ready if step < refills else 0

    link, ready = EJECT * nodes + destination, cycle + hop
    counts[link] += flits
    cycle = reserve(links, link, ready, holds.eject)
    blocked += cycle - ready if distance < refills else 0
    if unlikely(blocked > 0):
        reserve(links, entrance, injected + holds.inject, blocked)

    arrival = cycle + span + 1
    mesh.packets += 1
    mesh.total_hops += distance
    mesh.total_latency += arrival - created
    return arrival


@inlined
def _holds(mesh: Mesh, flits: int, span: int) -> Holds:
    """A link is held for a packet's flits, or its share of the virtual channels if that is more.

    `span` is the cycles from its head to its tail.
    """
    router = mesh.router
    rounding = mesh.rounding + GOLDEN_RATIO
    mesh.rounding = rounding = rounding - int(rounding)

    # A channel is taken until the next head has been routed, and its slots until credits return.
    turnaround = span + router.head_stages
    slots = flits * router.per_slot
    inject = max(turnaround, slots * router.credit_loop)
    between = max(turnaround, slots * (router.credit_loop + router.head_stages))
    eject = span + min(router.head_stages, 1)  # allocated a channel, but routed no further
    return Holds(
        max(span, int(inject * router.per_channel + rounding)),  # a node sends one at a time
        max(flits, int(between * router.per_channel + rounding)),
        max(flits, int(eject * router.per_channel + rounding)),
    )
