"""Cores that wait at barriers or locks when no other can run: a deadlock, or a skipped turn."""

from collections.abc import Sequence

from simulator.driver.feed import Feed
from simulator.engine.chip import Chip
from simulator.engine.core.synchronisation import (
    AT_BARRIER,
    AT_LOCK,
    AT_MARK,
    AT_MUTEX,
    RUNNING,
    free_mutex,
    open_barrier,
    pass_lock,
    post,
)
from simulator.errors import InputError
from simulator.results.counts import time_of_core


def end_a_wait(chip: Chip, feeds: Sequence[Feed], fast_forwarded: bool) -> bool:
    """Release one stuck thread, or return False if none is stuck.

    Fast-forwarding drops barriers and lock turns along with the steps, so the thread that is
    furthest behind then goes on alone. If no step was passed over, this raises a deadlock.

    Mutexes and marks come from a program that did run. They stick only if part of it was left out,
    or if a mutex was taken in an order that its data would have prevented.
    """
    going = [core for core in chip.cores if not feeds[core.number].exhausted]
    parked = {core.asid for core in going if core.control.finishing}
    stuck = {c: c.waiter for c in going if c.waiter.state != RUNNING and c.asid not in parked}
    if not stuck:
        return False
    if recorded := [core for core in stuck if stuck[core].state in (AT_MUTEX, AT_MARK)]:
        first = min(recorded, key=lambda c: (stuck[c].state != AT_MUTEX, time_of_core(c)))
        release = free_mutex if stuck[first].state == AT_MUTEX else post
        release(chip, first, stuck[first].address, max(map(time_of_core, chip.cores)))
        chip.flushed = False
        return True
    first = min(stuck, key=lambda c: (stuck[c].state != AT_LOCK, stuck[c].address, stuck[c].turn))
    waiter = stuck[first]
    if not (fast_forwarded or any(core.control.skipped_steps for core in chip.cores)):
        waits = {
            feeds[c.number].thread: (w.state == AT_BARRIER, w.address) for c, w in stuck.items()
        }
        raise deadlock(feeds[first.number].source.name, waits)
    if waiter.state == AT_LOCK:
        pass_lock(chip, max(stuck, key=time_of_core), waiter.address, waiter.turn)
    else:
        open_barrier(chip, first, waiter.address, max(map(time_of_core, chip.cores)))
    chip.flushed = False
    return True


def deadlock(name: str, waits: dict[int, tuple[bool, int]]) -> InputError:
    """`waits` gives for each thread whether it is at a barrier, and which barrier or lock."""
    threads: dict[tuple[bool, int], list[str]] = {}
    for thread, wait in waits.items():
        threads.setdefault(wait, []).append(str(thread))
    parts = [
        f"{'at barrier' if barrier else 'for lock'} {which}: thread {', '.join(numbers)}"
        for (barrier, which), numbers in threads.items()
    ]
    return InputError(f"{name} is deadlocked. Waiting {'; '.join(parts)}. Any others have ended")
