"""The lines that cores take from each other, the code that uses them, and whether they need to.

A core that has lost a line to another's write next misses on it. The miss is true sharing if,
before it loses the line again, the core touches a byte that another has written since its last true
or cold miss. Otherwise it is false. This follows Dubois and others (ISCA 1993).
"""

import copy
from collections.abc import Iterator
from typing import Any, Final

import numpy as np

from simulator.compiler import (
    USED,
    VALUE,
    HashTable,
    Struct,
    Vector,
    add_row,
    compiled,
    inlined,
    remove_row,
    row_of,
    shift_right,
    spread,
)
from simulator.compiler.tables import KEY
from simulator.driver.run import Meter, Run
from simulator.driver.watchers import Events
from simulator.engine.log import INVALIDATED, Event
from simulator.engine.mmu.paging import virtual_of
from simulator.plugins.replacement import READ, WRITE
from simulator.results.sharing import ContendedLine, Use, sharing_tables

MOST_LINES, MOST_SITES = 16_000, 130_000
MASK_BITS = 64  # in a longer line, a bit stands for several bytes

# A line's columns. Each core then has a state, and a mask of the bytes that are new to it.
MISSES, FALSE_MISSES, STATES = range(VALUE, VALUE + 3)
# A core's states. IN_VAIN means that its latest miss counts as false so far.
CURRENT, LOST, IN_VAIN = range(3)
# The columns of a site: one core's uses of a line at one PC.
LINE, PC, CORE, LOADS, STORES, SITE_MISSES, BYTES = range(VALUE, VALUE + 7)


class _Tables(Struct):
    lines: HashTable
    sites: HashTable
    most_lines: Final[int]
    most_sites: Final[int]
    cores: Final[int]
    level: Final[int]  # of the cache that loads and stores go to
    line_shift: Final[int]
    grain_shift: Final[int]  # of the bytes that a mask's bit stands for
    has_forgotten: bool = False


class _Batch(Struct):
    """Columns of the log."""

    event: Vector[np.int64]
    level: Vector[np.int64]
    core: Vector[np.int64]
    pc: Vector[np.int64]
    kind: Vector[np.int64]
    address: Vector[np.int64]
    size: Vector[np.int64]
    measured: Vector[np.bool_]


@compiled
def _follow(tables: _Tables, batch: _Batch) -> None:
    """A line is followed from when a core first loses it."""
    lines = tables.lines
    for at in range(len(batch.event)):
        if lines.count >= tables.most_lines or tables.sites.count >= tables.most_sites:
            _forget_quietest(tables)
        line = shift_right(batch.address[at], tables.line_shift)
        if batch.event[at] == INVALIDATED:
            _lose(tables, add_row(lines, line, 0), batch.core[at])
        elif batch.level[at] == tables.level and batch.kind[at] in (READ, WRITE):
            row = row_of(lines, line, 0)
            if lines.rows[row, USED]:
                _use(tables, batch, at, row)


@inlined
def _lose(tables: _Tables, row: int, core: int) -> None:
    rows = tables.lines.rows
    if rows[row, STATES + core] == CURRENT:  # what a false miss brought stays new
        rows[row, STATES + tables.cores + core] = 0
    rows[row, STATES + core] = LOST


@inlined
def _use(tables: _Tables, batch: _Batch, at: int, row: int) -> None:
    rows, core, writes = tables.lines.rows, batch.core[at], batch.kind[at] == WRITE
    state, news = STATES + core, STATES + tables.cores
    first = batch.address[at] & ((1 << tables.line_shift) - 1)
    last = (first + batch.size[at] - 1) >> tables.grain_shift
    touched = shift_right(-1, MASK_BITS - 1 - last) & -1 << (first >> tables.grain_shift)
    measured, missed = batch.measured[at], rows[row, state] == LOST

    if missed:
        rows[row, state] = IN_VAIN if measured else CURRENT
        rows[row, MISSES] += measured
        rows[row, FALSE_MISSES] += measured
    if rows[row, state] == IN_VAIN and rows[row, news + core] & touched:
        rows[row, state] = CURRENT
        rows[row, FALSE_MISSES] -= 1
    for other in range(tables.cores if writes else 0):
        rows[row, news + other] |= touched if other != core else 0

    if measured:
        line, pc, sites = rows[row, KEY], batch.pc[at], tables.sites.rows
        site = add_row(tables.sites, pc ^ spread(line * tables.cores + core, 0), core)
        sites[site, LINE], sites[site, PC], sites[site, CORE] = line, pc, core
        sites[site, STORES if writes else LOADS] += 1
        sites[site, SITE_MISSES] += missed
        sites[site, BYTES] |= touched


@compiled
def _forget_quietest(tables: _Tables) -> None:
    """Drop the lines with the fewest misses, and their sites, until half the room is free."""
    lines, sites, fewest = tables.lines, tables.sites, 1
    while 2 * lines.count > tables.most_lines or 2 * sites.count > tables.most_sites:
        for row in range(len(lines.rows)):
            while lines.rows[row, USED] and lines.rows[row, MISSES] < fewest:
                remove_row(lines, row)
        for row in range(len(sites.rows)):
            while (
                sites.rows[row, USED]
                and not lines.rows[row_of(lines, sites.rows[row, LINE], 0), USED]
            ):
                remove_row(sites, row)
        fewest *= 2
    tables.has_forgotten = True


def sharing_meters(run: Run) -> list[Meter]:
    """One for a profile of threads on coherent caches."""
    cores = run.chip.cores
    coherent = len(cores) > 1 and any(cache.rules.coherent for cache in cores[0].caches)
    return [SharingMeter(run)] if run.options.profile and coherent else []


class SharingMeter(Meter):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        cores, data = len(run.chip.cores), run.chip.cores[0].data
        self.tables = _Tables(
            lines=HashTable.empty(MOST_LINES, STATES - VALUE + 2 * cores),
            sites=HashTable.empty(MOST_SITES, BYTES - VALUE + 1),
            most_lines=MOST_LINES,
            most_sites=MOST_SITES,
            cores=cores,
            level=data.level,
            line_shift=data.line_shift,
            grain_shift=(max(2**data.line_shift // MASK_BITS, 1)).bit_length() - 1,
        )
        run.watch(self._receive, Event.SHARED | Event.INVALIDATED)

    def take_over(self, warmed: Run) -> None:
        (same,) = (meter for meter in warmed.meters if isinstance(meter, SharingMeter))
        self.tables = copy.deepcopy(same.tables)

    def _receive(self, events: Events) -> None:
        columns: dict[str, Any] = events | {"measured": self.run.phases.are_measured(events)}
        _follow(self.tables, _Batch(**{name: columns[name] for name in _Batch.__annotations__}))

    def notes(self) -> Iterator[str]:
        if self.tables.has_forgotten:
            yield "Too many lines were contended to follow them all, so the quietest were dropped."

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        self.run.driver.watchers.drain()
        tables, mmu = self.tables, self.run.chip.cores[0].mmu

        def address_of(line: int) -> int:
            return virtual_of(mmu, int(np.int64(line) << tables.line_shift)) % 2**64

        rows = tables.lines.rows[tables.lines.rows[:, MISSES] > 0]
        lines = {
            line: ContendedLine(address_of(line), misses, false, [])
            for line, misses, false in rows[:, [KEY, MISSES, FALSE_MISSES]].tolist()
        }
        sites = tables.sites.rows[tables.sites.rows[:, USED] != 0].view(np.uint64)
        for line, *use in sites[:, LINE:].tolist():
            if line in lines:
                lines[line].uses.append(Use(*use))
        return sharing_tables(lines.values(), 2**tables.grain_shift, self.run.sources[0].symbols)
