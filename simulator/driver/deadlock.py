"""What it means when the chip is at rest while cores wait at barriers or locks."""

from collections.abc import Sequence

from simulator.driver.feed import Feed
from simulator.engine.chip import Chip
from simulator.engine.sync import BARRIER, LOCK, NOTHING
from simulator.engine.synchronise import open_barrier, serve
from simulator.errors import InputError
from simulator.results.counts import time_of_core


def end_a_wait(chip: Chip, feeds: Sequence[Feed], fast_forwarded: bool) -> bool:
    """False if the rest is sound. Otherwise raises, unless passing over steps caused it.

    Steps that are passed over take their barriers and turns with them, so the thread that is
    furthest behind then goes on alone.
    """
    waiters = {core: chip.sync.waiters[core.number] for core in chip.cores}
    parked = {c.data.space for c in chip.cores if c.finishing and not feeds[c.number].exhausted}
    stuck = {
        core: waiter
        for core, waiter in waiters.items()
        if waiter.state != NOTHING
        and core.data.space not in parked
        and not feeds[core.number].exhausted
    }
    if not stuck:
        return False
    first = min(stuck, key=lambda c: (stuck[c].state != LOCK, stuck[c].address, stuck[c].turn))
    waiter = stuck[first]
    if not (fast_forwarded or any(core.skipped_steps for core in chip.cores)):
        waits = {feeds[c.number].thread: (w.state == BARRIER, w.address) for c, w in stuck.items()}
        raise deadlock(feeds[first.number].source.name, waits)
    if waiter.state == LOCK:
        serve(chip, max(stuck, key=time_of_core), waiter.address, waiter.turn)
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
