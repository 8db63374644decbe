"""The contracts for policies and sources, and look-up by name."""

from simulator.machine.settings import Settings, setting
from simulator.machine.units import Bytes, Count, Duration, Hertz
from simulator.plugins.lookup import look_up, registered
from simulator.plugins.source import Block, Kind, Operation, Source, Traits, Turns, skip_steps

__all__ = [
    "Block",
    "Bytes",
    "Count",
    "Duration",
    "Hertz",
    "Kind",
    "Operation",
    "Settings",
    "Source",
    "Traits",
    "Turns",
    "look_up",
    "registered",
    "setting",
    "skip_steps",
]
