"""Random replacement."""

from simulator.plugins import Access, Replacement


class Random(Replacement):
    """Evicts any line with equal chance."""

    ignores_repeated_hits = True

    def victim(self, access: Access) -> int:
        return self.random(self.ways)
