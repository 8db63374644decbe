"""A source made from arrays."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simulator import InputError
from simulator.plugins import (
    BRANCH_SHIFT,
    MOVES_STACK,
    Block,
    BranchKind,
    Kind,
    Operation,
    Source,
    Traits,
    Turns,
    is_access,
    is_branch,
    is_fetch,
    is_load,
    skip_steps,
)
from traces.checks import check_records, check_registers, check_traits
from traces.parsing.columns import BLOCK_RECORDS
from traces.parsing.threads import SplitThreads

# For each row, a register or a list of up to four; or one register for all rows.
Registers = ArrayLike | Sequence[int | Sequence[int]]
MOST_REGISTERS = 4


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


def _field(
    name: str, values: ArrayLike | None, largest: int, rows: NDArray[np.bool_]
) -> NDArray[np.uint8]:
    """Part of the `instruction` column. One value stands for all of `rows`, and no others."""
    values = 0 if values is None else values
    field = _column(name, values, np.uint8, len(rows))
    if field.max(initial=0) > largest:
        raise InputError(f"{name} must be from 0 to {largest:d}")
    return field if np.ndim(values) else field * rows


def _packed(name: str, lists: Any, rows: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Each row's registers, a byte each. One register stands for all of `rows`, and no others."""
    if not isinstance(lists, Sequence) and np.ndim(lists) == 0:
        return (_column(name, 0 if lists is None else lists, np.uint8, len(rows)) * rows).astype(
            np.uint64
        )
    if isinstance(lists, np.ndarray) and lists.dtype != object and lists.ndim <= 2:
        slots = list(np.atleast_2d(lists.T))
    else:
        listed = [each if isinstance(each, Iterable) else [each] for each in lists]
        slots = list(itertools.zip_longest(*listed, fillvalue=0))
    if len(lists) != len(rows):
        raise InputError(f"{name} has {len(lists)} values, and address has {len(rows)}")
    if len(slots) > MOST_REGISTERS:
        raise InputError(f"{name} takes at most {MOST_REGISTERS} registers a row, not {len(slots)}")
    packed = np.zeros(len(rows), np.uint64)
    for slot, registers in enumerate(slots):
        packed |= _column(name, registers, np.uint8, len(rows)).astype(np.uint64) << 8 * slot
    return packed


def _with_registers(records: Block, parts: dict[str, Any]) -> Block:
    """The records with the two columns that these arguments of `from_arrays` describe."""
    fetch, load = is_fetch(records.kind), is_load(records.kind)
    registers = np.zeros(len(records), np.uint64)
    for name, rows, shift in ("reads", fetch, 0), ("writes", fetch, 32), ("address_reads", load, 0):
        packed = _packed(name, parts[name], rows)
        if (stray := ~rows & (packed != 0)).any():
            owner = "a load" if rows is load else "a fetch"
            raise InputError(f"only {owner} has {name}, and row {stray.argmax()} is not one")
        registers |= packed << shift
    branch = _field("branch", parts["branch"], max(BranchKind), records.kind == Kind.FETCH.value)
    implied = is_branch(records.kind) & (branch == 0)
    instruction = (
        _field("operation", parts["operation"], max(Operation), fetch)
        | np.where(implied, BranchKind.CONDITIONAL.value, branch) << BRANCH_SHIFT
        | _field("moves_stack", parts["moves_stack"], 1, fetch) * MOVES_STACK
    )
    return dataclasses.replace(
        records, registers=registers, instruction=instruction.astype(np.uint8)
    )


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
    *,
    reads: Registers | None = None,
    writes: Registers | None = None,
    address_reads: Registers | None = None,
    operation: ArrayLike | None = None,
    branch: ArrayLike | None = None,
    moves_stack: ArrayLike | None = None,
    registers: ArrayLike | None = None,
    instruction: ArrayLike | None = None,
) -> Source:
    """A source with a record for each address. Arrays of the columns' own types are not copied.

    `kind` holds `Kind` values and defaults to loads; False and True are load and store. With
    `thread`, the rows are in the order that they ran, and threads are numbered in the order of
    their ids. What the source knows follows from the arguments, unless `traits` says it.

    A fetch `reads` and `writes` up to four registers, and has an `operation`, a `branch` kind and
    `moves_stack`. A load's `address_reads` are those of its instruction's reads that it waits for.
    Or give the packed columns, `registers` and `instruction`.
    """
    addresses = _column("address", address, np.uint64, None)
    column = functools.partial(_column, length=len(addresses))
    records = Block(
        column("kind", Kind.LOAD if kind is None else kind, np.uint8),
        addresses,
        column("size", 1 if size is None else size, np.uint16),
        None if pc is None else column("pc", pc, np.uint64),
        None if dependence is None else column("dependence", dependence, np.uint8),
        None if registers is None else column("registers", registers, np.uint64),
        None if instruction is None else column("instruction", instruction, np.uint8),
    )
    parts = {
        "reads": reads,
        "writes": writes,
        "address_reads": address_reads,
        "operation": operation,
        "branch": branch,
        "moves_stack": moves_stack,
    }
    if given := [part for part, values in parts.items() if values is not None]:
        if registers is not None or instruction is not None:
            raise InputError(f"give {given[0]}, or the packed registers and instruction, not both")
        records = _with_registers(records, parts)
    possible = range(min(int(records.kind.max(initial=0)), max(Kind)) + 1)
    kinds = {each for each in possible if not is_access(each) and (records.kind == each).any()}
    if size is None and Kind.COMPUTE in kinds:
        sizes = np.where(records.kind == Kind.COMPUTE.value, Operation.INTEGER, 1).astype(np.uint16)
        records = dataclasses.replace(records, size=sizes)
    check_records(records, name)

    has_registers = records.registers is not None
    on_loads = records.registers is not None and records.registers[is_load(records.kind)].any()
    branches = has_registers or any(map(is_branch, kinds))
    fetches = any(map(is_fetch, kinds))
    if has_registers and not fetches and traits is None:
        raise InputError(f"{name} has no fetches to hold its registers; give kind=Kind.FETCH rows")
    traits = traits or Traits(
        fetches=fetches,
        instructions=fetches or Kind.COMPUTE in kinds,
        pcs=fetches or pc is not None,
        sizes=size is not None,
        branches=branches,
        dependences=has_registers or dependence is not None,
        registers=has_registers,
        address_registers=address_reads is not None or bool(on_loads),
        times=Kind.TIME in kinds,
        filtered=Kind.WRITEBACK in kinds,
    )
    check_traits(traits, name)
    check_registers(records, traits, name)
    ids = None if thread is None else column("thread", thread, np.int64)
    return Arrays(name, traits, records, ids)
