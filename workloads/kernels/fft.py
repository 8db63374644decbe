"""A radix-2 fast Fourier transform, in place."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from simulator.compiler import Vector
from simulator.threads import Program, Thread, compute
from workloads.kernels._benchmark import Benchmark


class Signal(NamedTuple):
    real: Vector[np.float64]
    imaginary: Vector[np.float64]
    cosines: Vector[np.float64]  # of the roots of unity, for half a turn
    sines: Vector[np.float64]


@njit
def _reverse_bits(signal: Signal) -> None:
    real, imaginary, mirror = signal.real, signal.imaginary, 0
    for index in range(1, len(real)):
        bit = len(real) >> 1
        while mirror & bit:
            mirror, bit = mirror ^ bit, bit >> 1
            compute(real, integer=4)
        mirror |= bit
        compute(real, integer=7)
        if index < mirror:
            real[index], real[mirror] = real[mirror], real[index]
            imaginary[index], imaginary[mirror] = imaginary[mirror], imaginary[index]


@njit
def transform(signal: Signal) -> None:
    _reverse_bits(signal)
    real, imaginary, half = signal.real, signal.imaginary, 1
    while half < len(real):
        stride = len(real) // (2 * half)
        for start in range(0, len(real), 2 * half):
            compute(real, integer=3)
            for offset in range(half):
                low, high = start + offset, start + offset + half
                cosine, sine = signal.cosines[offset * stride], signal.sines[offset * stride]
                a, b, c, d = real[low], imaginary[low], real[high], imaginary[high]
                c, d = c * cosine + d * sine, d * cosine - c * sine
                compute(real, integer=4, floating=10)
                real[low], imaginary[low], real[high], imaginary[high] = a + c, b + d, a - c, b - d
        half *= 2


class Fft(Benchmark):
    """The Fourier transform of a random signal."""

    def prepare(self, program: Program) -> tuple[Signal, NDArray[np.float64]]:
        count = self.scaled(2**15)
        samples = np.random.default_rng(program.seed).normal(size=count)
        angles = 2 * np.pi * np.arange(count // 2) / count
        columns = samples, np.zeros(count), np.cos(angles), np.sin(angles)
        return Signal(*map(program.array, Signal._fields, columns)), samples

    def run(self, thread: Thread, data: Any) -> None:
        thread.call(transform, data[0])

    def report(self, data: Any) -> dict[str, Any]:
        signal, samples = data
        error = float(np.abs(signal.real + 1j * signal.imaginary - np.fft.fft(samples)).max())
        return {"points": len(samples), "largest_error": error, "correct": error < 1e-8}
