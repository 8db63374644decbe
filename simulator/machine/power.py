"""The settings of energy and of voltage scaling."""

from simulator.machine.settings import Settings


class EnergySettings(Settings):
    pass


class DvsSettings(Settings):
    pass
