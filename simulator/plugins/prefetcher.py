"""The contract for prefetchers."""

from typing import Any

import numpy as np

from simulator.compiler import Struct
from simulator.compiler.checking import python_hook
from simulator.compiler.hooks import Event, Hook, compile_hook
from simulator.errors import PolicyError
from simulator.plugins.policy import CompiledPolicy
from simulator.plugins.state import table

MOST_REQUESTS = 64  # per record; any more are dropped


class Lookup(Event):
    """What a prefetcher is told of each look-up, other than write-backs, walks and its own."""

    line: int = 0
    address: int = 0
    kind: int = 0
    pc: int = 0
    core: int = 0
    hit: bool = False
    prefetched: bool = False  # the first use of a line that it brought in
    for_store: bool = False  # a store, or the read of its line from a level above


class Prefetcher(CompiledPolicy):
    """Watches a cache's look-ups, and asks for lines ahead of their use."""

    role = "prefetcher"

    requests = table(np.int64, 1 + MOST_REQUESTS, bits=0)  # a count, then the lines

    def on_access(self, access: Lookup) -> None:
        """Call `self.prefetch` for each line wanted."""
        raise NotImplementedError

    def prefetch(self, line: int) -> None:
        """Ask for a line. It is dropped if it is present, or no MSHR is free."""
        if (line >= 0 or self.line_bytes == 1) and line != -1 and self.requests[0] < MOST_REQUESTS:
            self.requests[0] += 1
            self.requests[self.requests[0]] = line


def _train(policy: Any, access: Lookup) -> int:
    policy.on_access(access)
    return 0


def prefetcher_hook(policy: Prefetcher, running: Struct, checking: bool) -> Hook:
    if type(policy).on_access is Prefetcher.on_access:
        raise PolicyError(f"{type(policy).__name__} needs a method on_access(self, access)")
    return (python_hook if checking else compile_hook)(_train, running, Lookup)
