from simulator.plugins import MarkedLoad, Skipping, setting


class FarController(Skipping):
    """Marked loads that miss the last level and go on to a distant memory controller."""

    needs = ("mesh",)

    hops: int = setting(6, "The least distance from the last cache to the controller", ge=1)

    def wants(self, load: MarkedLoad) -> bool:
        return load.off_chip and load.controller_hops >= self.hops
