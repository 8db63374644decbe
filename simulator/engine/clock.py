"""Time is an integer count of femtoseconds. A component counts its own clock's cycles."""

from typing import Final

from simulator.compiler import NONE, Struct, inlined
from simulator.settings.units import FEMTOSECONDS

NEVER = 2**63 - 1


class Clock(Struct):
    """Cycle `first_cycle` begins at time `first_edge`, and each later one a period on."""

    period: int
    number: Final[int] = NONE  # among the chip's, for a continuation to name it by
    first_edge: int = 0
    first_cycle: int = 0
    synchroniser: int = 0  # cycles that a signal from another clock's domain takes to enter
    untimed: int = 0  # how much longer a core's untimed cycles took than `period` now implies


def period_of(hertz: float) -> int:
    return round(FEMTOSECONDS / hertz)


def change_period(clock: Clock, cycle: int, period: int) -> None:
    """From a cycle on. That cycle begins when it would have."""
    clock.first_edge += (cycle - clock.first_cycle) * clock.period
    clock.first_cycle, clock.period = cycle, period


@inlined
def time_of(clock: Clock, cycle: int) -> int:
    """When a cycle begins."""
    return clock.first_edge + (cycle - clock.first_cycle) * clock.period


@inlined
def cycle_at(clock: Clock, time: int) -> int:
    """The first cycle that begins at or after a time."""
    return clock.first_cycle - (clock.first_edge - time) // clock.period
