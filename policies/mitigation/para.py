"""Probabilistic adjacent row activation (Kim et al., ISCA 2014)."""

from simulator.plugins import Activation, Mitigation, setting

DRAWS = 2**32


class Para(Mitigation):
    """Now and then, an activation refreshes one of the row's two neighbours."""

    probability: float = setting(0.001, "The chance that an activation does so", gt=0, le=1)

    def on_activate(self, activation: Activation) -> None:
        if self.random(DRAWS) < self.probability * DRAWS:
            self.refresh(activation.row + 2 * self.random(2) - 1)
