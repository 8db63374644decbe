from simulator.plugins import MarkedLoad, Skipping, setting


class L1Hit(Skipping):
    """Marked loads that hit in L1: the worst case, with nothing to save."""

    whole_line: bool = setting(False, "Choose only at a line's first marked load")

    def wants(self, load: MarkedLoad) -> bool:
        return load.hits_l1
