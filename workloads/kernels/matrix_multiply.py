"""Locality: the textbook triple loop, with or without tiles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from simulator.plugins import setting
from simulator.threads import Program, Thread, Workload, compute

Matrix = NDArray[np.float64]


@njit
def multiply(thread: Thread, a: Matrix, b: Matrix, c: Matrix, tile: int) -> None:
    """Threads take rows of the product in turn. The inner loop walks down a column of `b`."""
    n = len(a)
    for left in range(0, n, tile):
        for top in range(0, n, tile):
            for i in range(thread.number, n, thread.count):
                for j in range(left, min(left + tile, n)):
                    total = c[i, j]
                    for k in range(top, min(top + tile, n)):
                        total += a[i, k] * b[k, j]
                        compute(thread, integer=3, floating=2)
                    c[i, j] = total
                    compute(thread, integer=3)


class MatrixMultiply(Workload):
    """The product of two random square matrices of doubles."""

    dimension: int = setting(128, "Rows and columns of each", ge=1, le=2**13)
    tile: int | None = setting(None, "Work through square tiles of this dimension", ge=1, le=2**13)

    def prepare(self, program: Program) -> tuple[Matrix, ...]:
        a, b = np.random.default_rng(program.seed).random((2, self.dimension, self.dimension))
        return program.array("a", a), program.array("b", b), program.zeros("c", a.shape, a.dtype)

    def run(self, thread: Thread, data: tuple[Matrix, ...]) -> None:
        thread.call(multiply, thread, *data, self.tile or self.dimension)

    def report(self, data: tuple[Matrix, ...]) -> Mapping[str, Any]:
        return {"sum": float(data[-1].sum())}
