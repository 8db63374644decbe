from simulator.plugins import MarkedLoad, Skipping


class NONE(Skipping):
    """Skips nothing: the baseline, in a sweep over policies."""

    def wants(self, load: MarkedLoad) -> bool:
        return False
