"""Threads that share no data can still share a cache line."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from simulator.plugins import Count, setting
from simulator.threads import Program, Thread, Workload, compute

WORDS_PER_LINE = 8


@njit
def count(thread: Thread, counters: NDArray[np.int64], increments: int) -> None:
    for _ in range(increments):
        counters[thread.number, 0] += 1
        compute(thread, integer=3)  # the addition, and the loop's count and branch


class FalseSharing(Workload):
    """Each thread increments its own counter, on a shared line unless padded."""

    increments: Count = setting(100_000, "Increments by each thread")
    padded: bool = setting(False, "Give each counter a 64-byte line of its own")

    def prepare(self, program: Program) -> NDArray[np.int64]:
        words = WORDS_PER_LINE if self.padded else 1
        return program.zeros("counters", (program.threads, words), np.int64)

    def run(self, thread: Thread, data: NDArray[np.int64]) -> None:
        thread.call(count, thread, data, self.increments)

    def report(self, data: NDArray[np.int64]) -> Mapping[str, Any]:
        return {"total": int(data.sum())}
