"""Barriers and locks. Each is a fence, and a core that must wait sleeps until it is woken.

They cost only the wait: the loads and stores that implement them are records of their own. A lock
is a ticket lock, so a replay that brings its turns along follows the very steps of the live run.
"""

from simulator.compiler import VALUE, add_row, compiled, inlined
from simulator.engine.chip import BLOCKED, PROCEED, YIELDED, Chip, wake
from simulator.engine.clock import cycle_at
from simulator.engine.core.state import SYNCHRONISING, UNTIMED, Core, hold, now
from simulator.engine.core.window import empty_windows
from simulator.records import Kind

MOST_LOCKS = 2**13
TURNS = 2**16  # a record holds its turn modulo this
ISSUED, SERVING = VALUE, VALUE + 1  # a lock's turns: given out to live threads, and current

RUNNING, AT_BARRIER, RELEASED, AT_LOCK = range(4)  # a waiter's states


@compiled
def synchronise(chip: Chip, core: Core, kind: int, address: int, size: int) -> int:
    if chip.ordered:  # the recorded order already keeps to them
        return PROCEED
    if not empty_windows(chip, core):
        return BLOCKED
    if now(core) > chip.horizon:
        return YIELDED
    waiter, passes = core.waiter, True
    if waiter.position != core.position or waiter.address != address:
        waiter.state = RUNNING  # the record that it waited at has been passed over
    waiter.position, waiter.address = core.position, address
    if kind == Kind.BARRIER.value:
        passes = _arrive(chip, core, address, size)
    elif kind == Kind.LOCK.value:
        passes = _acquire(chip, core, address, size)
    else:
        pass_lock(chip, core, address, chip.locks.rows[_lock(chip, core, address), SERVING] + 1)
    if passes:
        waiter.state = RUNNING
        return PROCEED
    core.control.stopped = True
    return BLOCKED


@inlined
def _waits_for(other: Core, state: int, core: Core, address: int) -> bool:
    return (
        other.waiter.state == state and other.waiter.address == address and other.asid == core.asid
    )


@inlined
def _wake(chip: Chip, other: Core, time: int) -> None:
    hold(other, cycle_at(other.clock, time), SYNCHRONISING if chip.timed else UNTIMED)
    if other.control.stopped:
        wake(chip, other, now(other))


@inlined
def _arrive(chip: Chip, core: Core, address: int, threads: int) -> bool:
    if core.waiter.state == RELEASED:
        return True
    core.waiter.state, arrived = AT_BARRIER, 0
    for number in range(len(chip.cores)):
        arrived += _waits_for(chip.cores[number], AT_BARRIER, core, address)
    if arrived >= threads:
        open_barrier(chip, core, address, now(core))
    return arrived >= threads


@compiled
def open_barrier(chip: Chip, core: Core, address: int, time: int) -> None:
    """Those after the last to arrive go first, so that no core is always favoured."""
    for offset in range(1, len(chip.cores) + 1):
        other = chip.cores[(core.number + offset) % len(chip.cores)]
        if _waits_for(other, AT_BARRIER, core, address):
            other.waiter.state = RELEASED
            _wake(chip, other, time)


@inlined
def _acquire(chip: Chip, core: Core, address: int, turn: int) -> bool:
    waiter, locks, lock = core.waiter, chip.locks.rows, _lock(chip, core, address)
    if waiter.takes_turns and waiter.state != AT_LOCK:
        turn = core.records.size[core.records.cursor] = locks[lock, ISSUED] % TURNS
        locks[lock, ISSUED] += 1
    waiter.state, waiter.turn = AT_LOCK, turn
    return locks[lock, SERVING] == turn


@compiled
def pass_lock(chip: Chip, core: Core, address: int, turn: int) -> None:
    """To whoever has this turn."""
    chip.locks.rows[_lock(chip, core, address), SERVING] = turn % TURNS
    for number in range(len(chip.cores)):
        other = chip.cores[number]
        if other.waiter.turn == turn % TURNS and _waits_for(other, AT_LOCK, core, address):
            _wake(chip, other, now(core))


@compiled
def _lock(chip: Chip, core: Core, address: int) -> int:
    row = add_row(chip.locks, address, core.asid)
    if chip.locks.count > MOST_LOCKS:
        raise OverflowError("the run uses more than the limit of 8,192 locks")
    return row
