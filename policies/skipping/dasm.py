from simulator.plugins import MarkedLoad, Skipping


class Dasm(Skipping):
    """Marked loads that miss the last level: Kislal, Kandemir and Kotra's skipping module."""

    def wants(self, load: MarkedLoad) -> bool:
        return load.off_chip
