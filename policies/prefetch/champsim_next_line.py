"""Next-line prefetching as ChampSim's `next_line` does it."""

from simulator.plugins import Lookup, Prefetcher


class ChampsimNextLine(Prefetcher):
    """Fetches the next line at every look-up that is not for a store, hit or miss."""

    def on_access(self, access: Lookup) -> None:
        if not access.for_store:
            self.prefetch(access.line + 1)
