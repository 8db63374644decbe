"""Tagged next-line prefetching (Smith, Computing Surveys, 1982)."""

from simulator.plugins import Lookup, Prefetcher, setting


class NextLine(Prefetcher):
    """Fetches the lines after one that missed, or after a prefetched one at its first use."""

    degree: int = setting(1, "Lines asked for at a time", ge=1, le=32)

    def on_access(self, access: Lookup) -> None:
        if access.prefetched or not access.hit:
            for ahead in range(1, self.degree + 1):
                self.prefetch(access.line + ahead)
