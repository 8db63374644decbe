"""The state of barriers and locks."""

from simulator.compiler import Struct


class Sync(Struct):
    waiting: int = 0


def build_sync(cores: int) -> Sync:
    return Sync()
