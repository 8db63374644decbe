"""A conformance test for a replacement policy or prefetcher, on caches of awkward shapes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from simulator.driver.watchers import Events
from simulator.engine.log import Event
from simulator.errors import InputError, PolicyError
from simulator.machine.machine import Machine
from simulator.plugins.policy import Choice, choose
from simulator.plugins.registry import look_up, registered
from simulator.plugins.replacement import Oracle
from simulator.plugins.source import Source
from simulator.records import Block, Kind, Traits, skip_steps
from simulator.simulation import Simulation

SHAPES = [(16, 4), (1, 1), (1, 2), (3, 1), (5, 12), (1, 40)]  # sets and ways
LINE, ACCESSES = 64, 1500


class _Exercise(Source):
    """Loops, scans, repeats and chance, from a few PCs, at both ends of the address space."""

    name = "the conformance pattern"
    traits = Traits(pcs=True)

    def __init__(self, capacity: int, threads: int) -> None:
        self.capacity, self.threads = capacity, threads

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        random, step = np.random.default_rng(thread), np.arange(ACCESSES)
        pattern = random.integers(4, size=ACCESSES // 10).repeat(10)
        loop, chance = step % (self.capacity + 1), random.integers(2 * self.capacity, size=ACCESSES)
        lines = np.choose(pattern, [loop, ACCESSES + step, chance, -1 - chance[step // 5]])
        block = Block(
            kind=random.choice([Kind.LOAD, Kind.LOAD, Kind.STORE], ACCESSES).astype(np.uint8),
            address=(lines * LINE).view(np.uint64),
            size=np.ones(ACCESSES, np.uint16),
            pc=(0x7F00_0040_1000 + 4 * pattern).view(np.uint64),
        )
        return skip_steps([block], self.traits, start)


class _Trial(NamedTuple):
    """The policy in an L1, or in an L2 that sees the write-backs of a tiny L1."""

    choice: Choice
    sets: int
    ways: int
    cache: str
    threads: int

    def __str__(self) -> str:
        sharing = f", {self.threads} threads" * (self.threads > 1)
        return f"{self.cache} of {self.sets} sets x {self.ways} ways{sharing}"

    def misses(self, checking: bool = False, every_hit: bool = True) -> list[tuple[int, ...]]:
        """The step, core and address of each. Watching hits keeps them from being filtered."""
        lines = self.sets * self.ways
        caches: dict[str, Any] = {"l1": {"size": 2 * LINE, "ways": 2}}
        caches[self.cache] = {"size": lines * LINE, "ways": self.ways, "checking": checking}
        caches[self.cache] |= {self.choice.policy.role: self.choice}
        machine = Machine(cores=self.threads, **caches)
        simulation = Simulation(_Exercise(lines, self.threads), machine, functional=True)
        found: list[tuple[int, ...]] = []

        def keep(rows: Events) -> None:
            columns = rows["position"], rows["core"], rows["address"].view(np.uint64)
            found.extend(zip(*(column.tolist() for column in columns), strict=True))

        simulation.watch(keep, Event.MISS, self.cache)
        if every_hit:
            simulation.watch(lambda _: None, Event.HIT, self.cache)
        simulation.run()
        return found


def _compare(one: list[tuple[int, ...]], other: list[tuple[int, ...]], meaning: str) -> None:
    if one != other:
        step, _, address = min(set(one) ^ set(other), default=(one or other)[0])
        raise PolicyError(f"{meaning} (first at access {step}, to {address:#x})")


def _check(trial: _Trial) -> None:
    plain = trial.misses(checking=True)  # first, as its failures name their line
    compiled = trial.misses()
    _compare(
        plain,
        compiled,
        "it decides differently when compiled: look for integers that outgrow 64 bits, "
        "and for chance or state from outside `self`",
    )
    _compare(
        compiled,
        trial.misses(every_hit=False),
        "it declares ignores_repeated_hits, but a repeated hit changes its decisions",
    )


def _role_of(policy: Any) -> str:
    named = given = policy["name"] if isinstance(policy, dict) else policy
    if isinstance(named, str):
        is_prefetcher = named.lower().replace("_", "-") in registered("prefetcher")
        named = look_up("prefetcher" if is_prefetcher else "replacement", named)
    role = getattr(named, "role", None)
    if role not in ("replacement", "prefetcher"):
        raise InputError(f"{given} is neither a replacement policy nor a prefetcher")
    return str(role)


def check_policy(policy: object) -> list[str]:
    """Raise `PolicyError` at the first fault, or return the caches that were tried.

    The policy must run without failing, decide alike as plain Python and compiled, and keep its
    word on repeated hits. It is given as a machine takes it. A cache that its `start` refuses
    with an `InputError` is left out.
    """
    choice = choose(_role_of(policy), policy)
    places = [("l1", 1), ("l2", 1 if isinstance(choice.policy, Oracle) else 2)]
    tried, refusals = [], []
    for trial in (_Trial(choice, *shape, *place) for shape in SHAPES for place in places):
        try:
            _check(trial)
            tried.append(str(trial))
        except PolicyError as error:
            raise PolicyError(f"in an {trial}: {error}") from error
        except InputError as error:
            refusals.append(error)
    if not tried:
        raise refusals[0]
    return tried
