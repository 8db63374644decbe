"""Arithmetic that small processors do in software: cubic roots, square roots and angles."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from simulator.compiler import Table, Vector
from simulator.threads import Program, Thread, compute
from workloads.kernels._benchmark import Benchmark

LIBRARY_CALL = 30  # the floating-point instructions taken to be in cos, acos or a cube root


class Problems(NamedTuple):
    cubics: Table[np.float64]  # a, b and c of x^3 + a x^2 + b x + c
    roots: Table[np.float64]  # the real ones; a single one is repeated
    squares: Vector[np.int64]
    square_roots: Vector[np.int64]
    degrees: Vector[np.float64]
    radians: Vector[np.float64]


@njit
def _solve_cubics(cubics: Table[np.float64], roots: Table[np.float64]) -> None:
    for index in range(len(cubics)):
        a, b, c = cubics[index, 0], cubics[index, 1], cubics[index, 2]
        q, r = (a * a - 3 * b) / 9, (2 * a**3 - 9 * a * b + 27 * c) / 54
        compute(cubics, integer=4, floating=15, float_divide=3)
        if r * r < q**3:
            angle = math.acos(r / math.sqrt(q**3))
            compute(cubics, floating=LIBRARY_CALL, float_divide=3)
            for root in range(3):
                turn = math.cos((angle + 2 * math.pi * root) / 3)
                compute(cubics, integer=2, floating=4 + LIBRARY_CALL, float_divide=1)
                roots[index, root] = -2 * math.sqrt(q) * turn - a / 3
        else:
            part = -math.copysign((abs(r) + math.sqrt(r * r - q**3)) ** (1 / 3), r)
            compute(cubics, floating=6 + LIBRARY_CALL, float_divide=2)
            for root in range(3):
                roots[index, root] = part + q / part - a / 3


@njit
def _take_square_roots(squares: Vector[np.int64], roots: Vector[np.int64]) -> None:
    """Digit by digit, in base two."""
    for index in range(len(squares)):
        rest, root, bit = squares[index], 0, 1 << 30
        while bit:
            if rest >= root + bit:
                rest, root = rest - root - bit, root + 2 * bit
                compute(squares, integer=2)
            root, bit = root >> 1, bit >> 2
            compute(squares, integer=6)
        roots[index] = root


@njit
def solve(problems: Problems) -> None:
    _solve_cubics(problems.cubics, problems.roots)
    _take_square_roots(problems.squares, problems.square_roots)
    for index in range(len(problems.degrees)):
        problems.radians[index] = problems.degrees[index] * math.pi / 180
        compute(problems.degrees, integer=2, floating=1, float_divide=1)


class BasicMath(Benchmark):
    """Solves cubics, takes integer square roots, and converts angles."""

    def prepare(self, program: Program) -> Problems:
        count, random = self.scaled(2**15), np.random.default_rng(program.seed)
        cubics, squares = random.uniform(-9, 9, (count, 3)), random.integers(2**32, size=count)
        degrees = random.uniform(0, 360, 4 * count)
        columns = [each for given in (cubics, squares, degrees) for each in (given, 0 * given)]
        return Problems(*map(program.array, Problems._fields, columns))

    def run(self, thread: Thread, data: Problems) -> None:
        thread.call(solve, data)

    def report(self, data: Problems) -> dict[str, Any]:
        (a, b, c), x = data.cubics.T, data.roots.T
        residual = float(np.abs(x**3 + a * x**2 + b * x + c).max())
        correct = (
            residual < 1e-9
            and np.array_equal(data.square_roots, np.floor(np.sqrt(data.squares)))
            and np.allclose(data.radians, np.radians(data.degrees))
        )
        return {"cubics": len(a), "largest_residual": residual, "correct": correct}
