"""The state of miss skipping."""

from simulator.compiler import Struct
from simulator.machine.machine import Machine


class Skipper(Struct):
    marked: int = 0


def build_skipper(machine: Machine, seed: int) -> Skipper:
    return Skipper()
