"""A voltage supply, and the energy that its parts have drawn from it."""

from collections.abc import Sequence
from typing import NamedTuple

from simulator.power.parts import Part
from simulator.settings.units import FEMTOSECONDS

# Energy is a whole number of tiny quanta, so that a region's is exact whatever came before it.
QUANTA = 10**30  # in a joule


class Energy(NamedTuple):
    dynamic: int = 0
    clock: int = 0
    leakage: int = 0


class Supply:
    """Call `settle` just before any change to the voltage, a clock or `counting`."""

    def __init__(self, parts: Sequence[Part], volts: float, counting: bool) -> None:
        self.parts, self.volts, self.counting = parts, volts, counting
        self._since = 0
        self._events = [0] * len(parts)
        self._settled = [Energy()] * len(parts)

    def drawn(self, time: int) -> list[Energy]:
        """By each part, from the start of the run."""
        return self._drawn(time, self._count_events()) if self.counting else self._settled

    def settle(self, time: int) -> None:
        events = self._count_events()
        self._settled = self._drawn(time, events) if self.counting else self._settled
        self._since, self._events = time, events

    def _count_events(self) -> list[int]:
        return [part.events() for part in self.parts]

    def _drawn(self, time: int, events: list[int]) -> list[Energy]:
        """The leakage current is taken to be the same at every voltage."""
        elapsed = time - self._since
        switching, leaking = QUANTA * self.volts**2, QUANTA * self.volts / FEMTOSECONDS
        drawn = []
        for part, old, now, then in zip(
            self.parts, self._settled, events, self._events, strict=True
        ):
            clocking = switching / part.clock.period if part.clock else 0
            drawn.append(
                Energy(
                    old.dynamic + round(part.event_joules * switching) * (now - then),
                    old.clock + round(part.cycle_joules * clocking) * elapsed,
                    old.leakage + round(part.leakage_watts * leaking) * elapsed,
                )
            )
        return drawn
