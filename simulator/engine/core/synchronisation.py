"""Barriers, locks, mutexes and marks. Each is a fence, and a core that must wait sleeps.

They cost only the wait: the loads and stores that implement them are records of their own. A lock
is a ticket lock, so a replay that brings its turns along follows the very steps of the live run.
A recorded program has mutexes, which go to whoever asks first, and marks for all that has an order.
"""

from simulator.compiler import NONE, VALUE, add_row, compiled, inlined, remove_row, shift_right
from simulator.engine.chip import BLOCKED, PROCEED, YIELDED, Chip, wake
from simulator.engine.clock import cycle_at
from simulator.engine.core.state import SYNCHRONISING, UNTIMED, Core, hold, now
from simulator.engine.core.window import empty_windows
from simulator.records import MARK_SHIFT, Kind

MOST_LOCKS = 2**13
TURNS = 2**16  # a record holds its turn modulo this
ISSUED, SERVING = VALUE, VALUE + 1  # a lock's turns: given out to live threads, and current
OWNER, HOLDS = VALUE, VALUE + 1  # a mutex's core, or NONE if it is shared; how often it is held
POSTED = VALUE  # a thread's latest mark

RUNNING, AT_BARRIER, RELEASED, AT_LOCK, AT_MUTEX, AT_MARK = range(6)  # a waiter's states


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
    elif kind == Kind.UNLOCK.value:
        pass_lock(chip, core, address, chip.locks.rows[_lock(chip, core, address), SERVING] + 1)
    elif kind == Kind.ACQUIRE.value:
        if waiter.state != RELEASED:
            waiter.state, waiter.shares = AT_MUTEX, size != 0
            passes = _take_mutex(chip, core)
    elif kind == Kind.RELEASE.value:
        _release_mutex(chip, core, address)
    elif kind == Kind.POST.value:
        post(chip, core, address, now(core))
    else:
        waiter.state = AT_MARK
        passes = chip.locks.rows[_poster(chip, core, address), POSTED] >= address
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
def _take_mutex(chip: Chip, core: Core) -> bool:
    """Its owner may take it again."""
    locks, mutex = chip.locks.rows, _lock(chip, core, core.waiter.address)
    owner = NONE if core.waiter.shares else core.number
    if locks[mutex, HOLDS] and locks[mutex, OWNER] != owner:
        return False
    locks[mutex, OWNER] = owner
    locks[mutex, HOLDS] += 1
    return True


@inlined
def _release_mutex(chip: Chip, core: Core, address: int) -> None:
    """It may not be this core's: a region can begin inside a critical section."""
    locks, mutex = chip.locks.rows, _lock(chip, core, address)
    locks[mutex, HOLDS] -= locks[mutex, OWNER] in (NONE, core.number)
    if locks[mutex, HOLDS] <= 0:
        free_mutex(chip, core, address, now(core))


@compiled
def free_mutex(chip: Chip, core: Core, address: int, time: int) -> None:
    """Hand it on in order of arrival. A mutex has a row only while it is held."""
    remove_row(chip.locks, _lock(chip, core, address))
    while True:
        first = NONE
        for offset in range(1, len(chip.cores) + 1):
            other = chip.cores[(core.number + offset) % len(chip.cores)]
            waits = _waits_for(other, AT_MUTEX, core, address)
            if waits and (first == NONE or now(other) < now(chip.cores[first])):
                first = other.number
        if first == NONE or not _take_mutex(chip, chip.cores[first]):
            return
        chip.cores[first].waiter.state = RELEASED
        _wake(chip, chip.cores[first], time)


@compiled
def post(chip: Chip, core: Core, mark: int, time: int) -> None:
    locks, poster = chip.locks.rows, _poster(chip, core, mark)
    locks[poster, POSTED] = max(locks[poster, POSTED], mark)
    for offset in range(1, len(chip.cores) + 1):
        other = chip.cores[(core.number + offset) % len(chip.cores)]
        wanted = other.waiter.address
        reached = wanted <= mark and wanted >> MARK_SHIFT == mark >> MARK_SHIFT
        if reached and _waits_for(other, AT_MARK, core, wanted):
            other.waiter.state = RELEASED
            _wake(chip, other, time)


@inlined
def _poster(chip: Chip, core: Core, mark: int) -> int:
    """The row of a mark's thread, under a name that no program's mutex has."""
    return _lock(chip, core, ~shift_right(mark, MARK_SHIFT))


@compiled
def _lock(chip: Chip, core: Core, address: int) -> int:
    row = add_row(chip.locks, address, core.asid)
    if chip.locks.count > MOST_LOCKS:
        raise OverflowError("the run uses more than the limit of 8,192 locks")
    return row
