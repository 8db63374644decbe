"""First come, first served."""

from typing import ClassVar

from simulator.plugins import Scheduler


class Fcfs(Scheduler):
    """Reads and writes issue in order. Other banks may still open their rows ahead."""

    in_order: ClassVar[bool] = True
