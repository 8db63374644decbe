from simulator.plugins import MarkedLoad, Skipping


class RowBuffer(Skipping):
    """Marked loads that miss the last level and DRAM's row buffer too."""

    needs = ("dram",)

    def wants(self, load: MarkedLoad) -> bool:
        return load.off_chip and not load.row_is_open
