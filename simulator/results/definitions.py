"""The definition of a statistic. The docs list them from these."""

from typing import NamedTuple


class Statistic(NamedTuple):
    name: str  # `C` stands for any cache, and `N` for a number
    meaning: str
