"""A source made from arrays."""

import dataclasses
import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simulator import InputError
from simulator.plugins import (
    Block,
    Kind,
    Operation,
    Source,
    Traits,
    Turns,
    is_access,
    is_branch,
    is_fetch,
    skip_steps,
)
from traces.checks import check_records
from traces.parsing.columns import BLOCK_RECORDS
from traces.parsing.threads import SplitThreads


def _column(name: str, values: ArrayLike, dtype: type, length: int | None) -> NDArray[Any]:
    """The values in their column's type. One value stands for all rows."""
    wanted = np.iinfo(dtype)
    rule = f"{name} must be whole numbers from {wanted.min} to {wanted.max}"
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "iub" and array.ndim == 1:
            # numpy turns a list with numbers on both sides of 2**63 into floats.
            exact = np.asarray(values, object)
            array = np.array([operator.index(value) for value in exact], dtype)
    except (TypeError, ValueError, OverflowError):
        raise InputError(rule) from None
    if array.ndim == 0 and length is not None:
        array = np.full(length, array)
    if array.ndim != 1:
        raise InputError(f"{name} must be one-dimensional, not of shape {array.shape}")
    if length is not None and len(array) != length:
        raise InputError(f"{name} has {len(array)} values, and address has {length}")
    if array.dtype.kind not in "iub":
        raise InputError(rule)
    unsure = array.dtype != dtype and len(array)
    if unsure and not wanted.min <= int(array.min()) <= int(array.max()) <= wanted.max:
        raise InputError(rule)
    if array.dtype.itemsize * 8 == wanted.bits and array.dtype.isnative:
        array = array.view(dtype)
    return np.require(array, dtype, ["C", "A", "W"])


class Arrays(Source):
    """Records that are all in memory."""

    def __init__(
        self, name: str, traits: Traits, records: Block, thread: NDArray[np.int64] | None
    ) -> None:
        self.name, self.traits, self.records, self.thread = name, traits, records, thread
        if thread is not None:
            self.threads = self._split.threads
        self.seeks = self.threads == 1

    def __reduce__(self) -> tuple[Any, ...]:
        return Arrays, (self.name, self.traits, self.records, self.thread)

    def _slices(self) -> list[slice]:
        rows = 4 * BLOCK_RECORDS
        return [slice(first, first + rows) for first in range(0, len(self.records), rows)]

    @functools.cached_property
    def _steps_before(self) -> NDArray[np.int64]:
        """The steps before each slice."""
        steps = [self.records[rows].total_steps(self.traits) for rows in self._slices()]
        return np.cumsum([0, *steps])

    @functools.cached_property
    def _split(self) -> SplitThreads:
        thread = self.thread
        assert thread is not None
        return SplitThreads(self, ((self.records[rows], thread[rows]) for rows in self._slices()))

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        if self.threads > 1:
            return self._split.blocks(thread, start)
        first = int(np.searchsorted(self._steps_before, start)) - 1 if start else 0
        blocks = (self.records[rows] for rows in self._slices()[first:])
        return skip_steps(
            blocks, self.traits, start - int(self._steps_before[first]) if start else 0
        )

    def order(self) -> Iterator[Turns] | None:
        return self._split.order() if self.threads > 1 else None


def from_arrays(
    address: ArrayLike,
    kind: ArrayLike | None = None,
    size: ArrayLike | None = None,
    pc: ArrayLike | None = None,
    dependence: ArrayLike | None = None,
    thread: ArrayLike | None = None,
    name: str = "arrays",
    traits: Traits | None = None,
) -> Source:
    """A source with a record for each address. Arrays of the columns' own types are not copied.

    `kind` holds `Kind` values and defaults to loads; False and True are load and store. With
    `thread`, the rows are in the order that they ran, and threads are numbered in the order of
    their ids. What the source knows follows from the arguments, unless `traits` says it.
    """
    addresses = _column("address", address, np.uint64, None)
    column = functools.partial(_column, length=len(addresses))
    records = Block(
        column("kind", Kind.LOAD if kind is None else kind, np.uint8),
        addresses,
        column("size", 1 if size is None else size, np.uint16),
        None if pc is None else column("pc", pc, np.uint64),
        None if dependence is None else column("dependence", dependence, np.uint8),
    )
    possible = range(min(int(records.kind.max(initial=0)), max(Kind)) + 1)
    kinds = {each for each in possible if not is_access(each) and (records.kind == each).any()}
    if size is None and Kind.COMPUTE in kinds:
        sizes = np.where(records.kind == Kind.COMPUTE.value, Operation.INTEGER, 1).astype(np.uint16)
        records = dataclasses.replace(records, size=sizes)
    check_records(records, name)

    branches = any(map(is_branch, kinds))
    fetches = any(map(is_fetch, kinds))
    traits = traits or Traits(
        fetches=fetches,
        instructions=fetches or Kind.COMPUTE in kinds,
        pcs=fetches or pc is not None,
        sizes=size is not None,
        branches=branches,
        dependences=dependence is not None,
        times=Kind.TIME in kinds,
        filtered=Kind.WRITEBACK in kinds,
    )
    ids = None if thread is None else column("thread", thread, np.int64)
    return Arrays(name, traits, records, ids)
