from simulator.plugins import MarkedLoad, Skipping, setting


class Random(Skipping):
    """Any marked load, whatever it would cost."""

    whole_line: bool = setting(False, "Skip the rest of a chosen line too, until it is in L1")

    def wants(self, load: MarkedLoad) -> bool:
        return True
