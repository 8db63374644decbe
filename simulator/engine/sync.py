"""The state of barriers and locks. `synchronise.py` has their behaviour."""

import numpy as np

from simulator.compiler import Rows, Struct, Vector

LOCK_BITS = 14
MOST_LOCKS = 2 ** (LOCK_BITS - 1)
TURNS = 2**16  # a record holds its turn modulo this

# What a core is waiting for.
NOTHING, BARRIER, RELEASED, LOCK = range(4)


class Waiter(Struct):
    state: int = NOTHING
    address: int = 0
    turn: int = 0
    position: int = 0


class Lock(Struct):
    used: bool = False
    address: int = 0
    space: int = 0
    issued: int = 0  # turns given out to live threads
    serving: int = 0


class Sync(Struct):
    waiters: Rows[Waiter]  # by core
    takes_turns: Vector[np.uint8]  # by core: it is live, so it gets each turn on arrival
    locks: Rows[Lock]  # a hash table
    lock_count: int = 0


def build_sync(cores: int) -> Sync:
    return Sync(
        waiters=Rows(Waiter, cores),
        takes_turns=np.zeros(cores, np.uint8),
        locks=Rows(Lock, 2**LOCK_BITS),
    )
