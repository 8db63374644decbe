"""The state that a policy declares in its class body. Each cache gets its own copy."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from simulator.compiler import Table, Vector

# A number, or a function of the policy's settings and geometry: `lambda self: 8 * self.ways`.
Size = int | Callable[[Any], int]


def _evaluate(size: Size, policy: Any) -> int:
    return size(policy) if callable(size) else size


@dataclasses.dataclass(frozen=True)
class State:
    """An array, or one integer if it has no shape."""

    dtype: Any
    shape: tuple[Size, ...]
    fill: Size
    bits: Size | None  # of one element in hardware; None for all those of its dtype
    reported: bool = False

    @property
    def annotation(self) -> Any:
        forms: Any = {1: Vector, 2: Table}
        return forms[len(self.shape)][np.dtype(self.dtype).type] if self.shape else int

    def initial(self, policy: Any) -> Any:
        shape = [_evaluate(size, policy) for size in self.shape]
        fill = _evaluate(self.fill, policy)
        return np.full(shape, fill, self.dtype) if shape else fill

    def total_bits(self, policy: Any, value: Any) -> int:
        dtype = np.dtype(self.dtype)
        whole = 1 if dtype == np.bool_ else 8 * dtype.itemsize
        return int(np.size(value) * (whole if self.bits is None else _evaluate(self.bits, policy)))


def per_line(dtype: type, fill: Size = 0, *, bits: Size | None = None) -> Any:
    """An array indexed by `[set, way]`."""
    return State(dtype, (lambda policy: policy.sets, lambda policy: policy.ways), fill, bits)


def per_set(dtype: type, fill: Size = 0, *, bits: Size | None = None) -> Any:
    """An array indexed by `[set]`."""
    return State(dtype, (lambda policy: policy.sets,), fill, bits)


def table(
    dtype: type, shape: Size | tuple[Size, Size], fill: Size = 0, *, bits: Size | None = None
) -> Any:
    """An array of any length, or of `(rows, columns)`."""
    return State(dtype, shape if isinstance(shape, tuple) else (shape,), fill, bits)


def register(fill: Size = 0, *, bits: Size | None = None) -> Any:
    """One integer that hooks may change."""
    return State(np.int64, (), fill, bits)


def counter() -> Any:
    """An integer that hooks add to. The result has it as `<cache>.policy.<name>`."""
    return State(np.int64, (), 0, 0, reported=True)


def declared_state(policy: type) -> dict[str, State]:
    members = {name: value for base in policy.__mro__[::-1] for name, value in vars(base).items()}
    return {name: value for name, value in members.items() if isinstance(value, State)}
