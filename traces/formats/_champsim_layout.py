"""Where things are in a ChampSim record."""

from typing import NamedTuple

SOURCES = 4  # source registers, and load addresses
IS_BRANCH, TAKEN, REGISTERS = 8, 9, 10  # byte offsets; the PC is at 0


class Layout(NamedTuple):
    record_bytes: int
    destinations: int  # registers, and store addresses
    stores: int  # the offset of the store addresses, which the load addresses follow
