"""Least recently used."""

from policies.replacement.fifo import Fifo
from simulator.plugins import Access


class Lru(Fifo):
    """Evicts the line that was used longest ago."""

    def on_hit(self, access: Access) -> None:
        self.make_newest(access.set, access.way)
