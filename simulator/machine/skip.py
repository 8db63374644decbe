"""The settings of miss skipping."""

from simulator.machine.settings import Settings


class SkipSettings(Settings):
    pass
