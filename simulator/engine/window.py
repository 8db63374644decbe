"""Operations in flight that can hold a core up.

A fast operation finishes before its place is needed again, so it is only counted. A slow one is
listed until the core has waited for it.
"""

from typing import Final

from simulator.compiler import Rows, Struct, inlined
from simulator.engine.clock import NEVER
from simulator.engine.timeline import Timeline, set_cell


class Slow(Struct):
    position_limit: int = 0
    count_limit: int = 0
    cause: int = 0


class Window(Struct):
    slow: Rows[Slow]  # a ring
    first_cell: Final[int]  # a cell for each: the cycle in which it finishes
    head: int = 0
    tail: int = 0
    count: int = 0  # loads or stores so far
    # Until the oldest slow operation is done, the core cannot go past either of these.
    position_limit: int = NEVER
    count_limit: int = NEVER


@inlined
def _load_limits(window: Window) -> None:
    if window.head == window.tail:
        window.position_limit = window.count_limit = NEVER
    else:
        oldest = window.slow[window.head & (len(window.slow) - 1)]
        window.position_limit, window.count_limit = oldest.position_limit, oldest.count_limit


@inlined
def add_slow(
    timeline: Timeline, window: Window, done: int, cause: int, limits: tuple[int, int]
) -> None:
    index = window.tail & (len(window.slow) - 1)
    slow = window.slow[index]
    slow.position_limit, slow.count_limit = limits
    slow.cause = cause
    set_cell(timeline, window.first_cell + index, done)
    window.tail += 1
    _load_limits(window)


@inlined
def oldest(timeline: Timeline, window: Window) -> tuple[int, int]:
    """When the oldest slow operation finishes, and what makes it slow."""
    index = window.head & (len(window.slow) - 1)
    return timeline.cells[window.first_cell + index], window.slow[index].cause


@inlined
def retire_oldest(window: Window) -> None:
    window.head += 1
    _load_limits(window)
