"""The contract for cache replacement policies."""

from typing import Any, ClassVar

import numpy as np
from numba.extending import register_jitable

from simulator.compiler import Struct
from simulator.compiler.checking import python_hook
from simulator.compiler.hooks import Event, Hook, compile_hook, whole_number
from simulator.errors import PolicyError
from simulator.plugins.policy import CompiledPolicy, own_methods
from simulator.plugins.state import register, table

# Why a cache is being accessed.
READ, WRITE, FETCH, WRITEBACK, PREFETCH = range(5)


@register_jitable
def is_demand(kind: Any) -> Any:
    """Of one kind or an array of them."""
    return (kind == READ) | (kind == WRITE) | (kind == FETCH)


BYPASS = -(2**30)  # a victim that means "do not keep the new line"; -1 is usually a mistake
UNCHOSEN = -2

# An entry of an oracle's future holds a look-up's next use, above the low bits of its line.
LINE_BITS = 16
LINE_MASK = 2**LINE_BITS - 1
NEVER = 2**38


class Access(Event):
    """What a hook is told."""

    set: int = 0
    way: int = 0
    line: int = 0  # the address divided by the line size
    address: int = 0
    kind: int = READ
    pc: int = 0
    core: int = 0


class Replacement(CompiledPolicy):
    """Decides which line leaves a full set. Empty ways are filled without asking."""

    role = "replacement"

    # True if a second hit in a row to one line of a set changes nothing. Most L1 hits then skip
    # the policy, which is several times faster.
    ignores_repeated_hits: ClassVar[bool] = False

    def on_hit(self, access: Access) -> None:
        """The line in `access.way` was found."""

    def on_fill(self, access: Access) -> None:
        """A new line was put in `access.way`."""

    def on_evict(self, access: Access) -> None:
        """The line in `access.way` is about to be replaced."""

    def victim(self, access: Access) -> int:
        """The way to replace in `access.set`, or `BYPASS`."""
        raise NotImplementedError

    def _end_lookup(self) -> None:
        """After all the hooks of one look-up."""


class Oracle(Replacement):
    """A policy that sees the future. The run is rehearsed first, to record its look-ups."""

    future = table(np.int64, 0, bits=0)
    now = register(bits=0)  # the number of this look-up, from 0

    def next_use(self, access: Access) -> int:
        """The number of the look-up that next demands this line, or `NEVER`.

        A line that is written back from above before that need not be kept, so it gives `NEVER`.
        """
        if self.now >= len(self.future) or (self.future[self.now] ^ access.line) & LINE_MASK:
            raise ValueError("this look-up was not in the rehearsal, so its future is unknown")
        return self.future[self.now] >> LINE_BITS

    def _end_lookup(self) -> None:
        self.now += 1


def ignores_repeated_hits(policy: Replacement) -> bool:
    """The flag holds only if no method comes from outside the class that set it and its bases."""
    classes = type(policy).__mro__
    promiser = next(cls for cls in classes if "ignores_repeated_hits" in vars(cls))
    added = any(own_methods(cls) for cls in classes if cls not in promiser.__mro__)
    return bool(policy.ignores_repeated_hits) and not added


def _hit(policy: Any, access: Access) -> int:
    policy.on_hit(access)
    policy._end_lookup()
    return 0


def _place(policy: Any, access: Access) -> int:
    """All of a miss's hooks in one call, as calls cost more than most policies do."""
    way = access.way
    if way == UNCHOSEN:
        way = whole_number(policy.victim(access))
        if way == BYPASS:
            policy._end_lookup()
            return BYPASS
        if not 0 <= way < policy.ways:
            raise ValueError("victim() returned a way that does not exist")
        access.way = way
        policy.on_evict(access)
    policy.on_fill(access)
    policy._end_lookup()
    return way


def replacement_hooks(
    policy: Replacement, running: Struct, checking: bool = False
) -> tuple[Hook, Hook]:
    """The hook for a hit, and the hook that places a new line and returns its way."""
    cls, bind = type(policy), python_hook if checking else compile_hook
    if cls.victim is Replacement.victim:
        raise PolicyError(f"{cls.__name__} needs a method victim(self, access)")
    sees_hits = cls.on_hit is not Replacement.on_hit or issubclass(cls, Oracle)
    return bind(_hit if sees_hits else None, running, Access), bind(_place, running, Access)
