"""Quicksort with Hoare's partition, and insertion sort for short ranges."""

from typing import Any

import numpy as np
from numba import njit

from simulator.compiler import Table, Vector
from simulator.threads import Program, Thread, compute
from workloads.kernels._benchmark import Benchmark

SHORT = 8


@njit
def _partition(keys: Vector[np.int64], low: int, high: int) -> int:
    """The last place of the lower part of `low..high`."""
    pivot, left, right = keys[(low + high) // 2], low, high
    while True:
        while keys[left] < pivot:
            left += 1
            compute(keys, integer=3)
        while keys[right] > pivot:
            right -= 1
            compute(keys, integer=3)
        compute(keys, integer=8)
        if left >= right:
            return right
        keys[left], keys[right] = keys[right], keys[left]
        left, right = left + 1, right - 1


@njit
def _insertion_sort(keys: Vector[np.int64], low: int, high: int) -> None:
    for end in range(low + 1, high + 1):
        key, place = keys[end], end
        while place > low:
            before = keys[place - 1]
            if before <= key:
                break
            keys[place] = before
            place -= 1
            compute(keys, integer=5)
        keys[place] = key
        compute(keys, integer=6)


@njit
def sort(keys: Vector[np.int64], stack: Table[np.int64]) -> None:
    """The longer part waits on the stack, which so never outgrows the logarithm of the count."""
    stack[0, 0], stack[0, 1], depth = 0, len(keys) - 1, 1
    while depth:
        depth -= 1
        low, high = stack[depth, 0], stack[depth, 1]
        while high - low >= SHORT:
            middle = _partition(keys, low, high)
            if middle - low < high - middle:
                stack[depth, 0], stack[depth, 1], high = middle + 1, high, middle
            else:
                stack[depth, 0], stack[depth, 1], low = low, middle, middle + 1
            depth += 1
            compute(keys, integer=12)
        _insertion_sort(keys, low, high)


class Quicksort(Benchmark):
    """Sorts random 64-bit keys."""

    def prepare(self, program: Program) -> tuple[Any, ...]:
        keys = np.random.default_rng(program.seed).integers(2**40, size=self.scaled(2**16))
        return program.array("keys", keys), program.zeros("stack", (64, 2), np.int64), keys

    def run(self, thread: Thread, data: Any) -> None:
        thread.call(sort, *data[:2])

    def report(self, data: Any) -> dict[str, Any]:
        keys, _, unsorted = data
        return {"keys": len(keys), "correct": np.array_equal(keys, np.sort(unsorted))}
