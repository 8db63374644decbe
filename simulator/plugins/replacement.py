"""The contract for cache replacement policies."""

from typing import Any, ClassVar

from simulator.compiler import Struct
from simulator.compiler.hooks import Hook, compile_hook
from simulator.plugins.policy import CompiledPolicy

# Why a cache is being accessed.
READ, WRITE, FETCH, WRITEBACK, PREFETCH = range(5)

BYPASS = -1  # a victim that means "do not keep the new line"
UNCHOSEN = -2


class Access(Struct):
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


def _hit(policy: Any, access: Access) -> int:
    policy.on_hit(access)
    return 0


def _place(policy: Any, access: Access) -> int:
    """All of a miss's hooks in one call, as calls cost more than most policies do."""
    if access.way == UNCHOSEN:
        way = policy.victim(access)
        if way == BYPASS:
            return BYPASS
        if not 0 <= way < policy.ways:
            raise ValueError("victim() returned a way that does not exist")
        access.way = way
        policy.on_evict(access)
    chosen = access.way
    policy.on_fill(access)
    return chosen


def replacement_hooks(policy: Replacement, running: Struct) -> tuple[Hook, Hook]:
    """The hook for a hit, and the hook that places a new line and returns its way."""
    sees_hits = type(policy).on_hit is not Replacement.on_hit
    on_hit = compile_hook(_hit if sees_hits else None, running, Access)
    return on_hit, compile_hook(_place, running, Access)
