"""The filter in front of L1: the last line that hit in each set.

Hitting that line again changes nothing but counters and time, so it skips the tags, the protocol
and the policy. A hit arms an entry; any other use of its set clears it.
"""

from typing import Final

import numpy as np

from simulator.compiler import Rows, Struct, Vector, inlined, shift_right
from simulator.engine.tags import NONE

MOST_ENTRIES = 1024

# An entry has a column for each kind of access that may pass, and one that nothing passes.
LOADS, STORES, FETCHES, NEVER_PASSES = range(4)
COLUMNS = 4


class Lane(Struct):
    """How one kind of record is looked up, so that the hot loop need not branch on kinds."""

    column: int = NEVER_PASSES
    line_shift: int = 2
    mask: int = 0
    tally: int = 0  # what a streak adds up; see `streak.py`


class Filter(Struct):
    entries: Vector[np.int64]
    lanes: Rows[Lane]  # by kind of record
    splits: Final[int]  # 1 if an access may touch two lines, else 0
    passed: Vector[np.int64]  # accesses, by column
    crossings: Vector[np.int64]  # those of them that touched two lines


def build_filter(splits: bool) -> Filter:
    return Filter(
        entries=np.full(MOST_ENTRIES * COLUMNS, NONE),
        lanes=Rows(Lane, 256),
        splits=int(splits),
        passed=np.zeros(COLUMNS, np.int64),
        crossings=np.zeros(COLUMNS, np.int64),
    )


@inlined
def crossings_if_passing(hits: Filter, lane: Lane, address: int, size: int) -> int:
    """How many line boundaries an access crosses if all its lines are armed, or else NONE."""
    first = shift_right(address, lane.line_shift)
    last = shift_right(address + size - 1, lane.line_shift)
    differences = hits.entries[(first & lane.mask) * COLUMNS + lane.column] ^ first
    differences |= hits.entries[(last & lane.mask) * COLUMNS + lane.column] ^ last
    differences |= (last - first) >> hits.splits
    return NONE if differences else last - first
