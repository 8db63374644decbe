"""The progress line that long commands show on a terminal."""

import contextlib
import datetime
import sys
import time


class ProgressLine(contextlib.AbstractContextManager["ProgressLine"]):
    """Time counts from the first `show`, when compiling is over. Leaving erases the line."""

    def __init__(self, quiet_seconds: float = 1.5, refresh_seconds: float = 0.25) -> None:
        self.quiet_seconds, self.refresh_seconds = quiet_seconds, refresh_seconds
        self.visible, self.started, self.next_draw = sys.stderr.isatty(), 0.0, 0.0

    def show(self, line: str, share: float, millions: float = 0) -> None:
        """`share` of the work is done, or 0 if that is unknown. `millions` done gives a rate."""
        now = time.monotonic()
        if not self.started:
            self.started, self.next_draw = now, now + self.quiet_seconds
        if now < self.next_draw:
            return
        self.next_draw, elapsed = now + self.refresh_seconds, now - self.started
        if millions:
            line += f", {millions / elapsed:,.0f} M/s"
        if share:
            left = datetime.timedelta(seconds=round(elapsed * (1 - share) / share))
            line += f", {left} left, {share:.0%} done"
        self._draw(line)

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if self.visible:
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
