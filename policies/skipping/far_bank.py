from simulator.plugins import MarkedLoad, Skipping, setting


class FarBank(Skipping):
    """Marked loads that must cross the mesh to a distant bank, even if they would hit there."""

    needs = ("mesh",)

    hops: int = setting(5, "The least distance from core to bank", ge=1)

    def wants(self, load: MarkedLoad) -> bool:
        return load.bank_hops >= self.hops
