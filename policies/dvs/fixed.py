"""No scaling."""

from typing import Any, ClassVar

from simulator.plugins import Frequencies, Governor, Hertz, setting


class Fixed(Governor):
    """Every domain stays at one level: by default, that of its part's `frequency`."""

    interval: ClassVar[str | None] = None

    frequencies: dict[str, Hertz] | None = setting(None, "Other frequencies, by domain")

    def start(self, run: Any) -> Frequencies | None:
        return self.frequencies
