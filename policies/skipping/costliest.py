from simulator import Machine
from simulator.plugins import MarkedLoad, Skipping, register, setting


class Costliest(Skipping):
    """The marked loads of the highest estimated latency, wherever their data is.

    The bar starts at the longest latency seen, and falls as unspent skips pile up. So it settles
    where just the ratio's share of loads clears it.
    """

    slope: float = setting(1.0, "Cycles by which each unspent skip lowers the bar", gt=0)
    longest = register()

    def wants(self, load: MarkedLoad) -> bool:
        self.longest = max(self.longest, load.latency)
        return not load.hits_l1 and load.latency >= self.longest - self.slope * max(load.spare, 0)

    def unsuited(self, machine: Machine) -> str | None:
        by_share = machine.skip and machine.skip.share_of == "marked"
        return None if by_share else "it needs skip.share_of = marked"
