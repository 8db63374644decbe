"""No defence: the baseline for the others."""

from simulator.plugins import Mitigation


class Monitor(Mitigation):
    """Changes nothing, but has the result say how hard rows were hammered."""
