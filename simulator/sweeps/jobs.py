"""What workers are given: first each slow trace to decode, and then the runs."""

import collections
import dataclasses
import functools
import secrets
from pathlib import Path
from typing import Self

from simulator.errors import InputError
from simulator.plugins.source import Source
from simulator.results.result import Result
from simulator.sweeps.decoded import Decoded, decode, is_slow
from simulator.sweeps.grid import Function, Run
from simulator.sweeps.identity import Identities, stamp
from simulator.sweeps.store import Store
from simulator.sweeps.workers import Backend, Failure


@dataclasses.dataclass(frozen=True)
class Job:
    key: str
    run: Run
    function: Function
    store: Store | None
    stamps: dict[Path, tuple[int, int]]  # of its traces, when the key was made

    @classmethod
    def of(
        cls, key: str, run: Run, function: Function, store: Store | None, identities: Identities
    ) -> Self:
        files = [path for source in run.programs for path in source.files()]
        return cls(key, run, function, store, {path: identities.stamps[path] for path in files})

    def __call__(self) -> Result | Failure:
        """A failure to store is not the run's own: it is raised, and stops the sweep."""
        if self.store and (stored := self.store.load(self.key)):
            return stored  # by another sweep, or just before a worker died
        try:
            result = self._simulate()
        except InputError as error:
            return Failure(str(error))
        except Exception as error:
            return Failure(f"{type(error).__name__}: {error}")
        if self.store:
            self.store.save(self.key, result)
        return result

    def _simulate(self) -> Result:
        run = self.run
        source = run.programs[0] if len(run.programs) == 1 else list(run.programs)
        result = self.function(source, run.machine, **run.options)
        if not isinstance(result, Result):
            raise InputError(f"the function gave {type(result).__name__}, not a Result")
        for path, before in self.stamps.items():
            if stamp(path) != before:
                raise InputError(f"{path} changed while the sweep ran")
        return result.as_stored()

    @property
    def steps(self) -> float:
        """How far into each thread the run reads."""
        options = self.run.options
        before = options.get("fast_forward", 0) + options.get("warmup", 0)
        return before + options.get("limit", float("inf"))


def _try_decoding(source: Source, steps: float, path: Path) -> Source | None:
    """A damaged trace stays as it is: each run that reaches the damage then reports it."""
    try:
        return decode(source, steps, path)
    except InputError:
        return None


def decode_once(
    jobs: dict[str, Job], identities: Identities, folder: Path, backend: Backend
) -> dict[str, Job]:
    """The same jobs, with each slow trace that several of them read replaced by a quick copy."""
    readers = collections.defaultdict(list)
    for job in jobs.values():
        for source in filter(is_slow, job.run.programs):
            readers[identities.of(source)].append((source, job.steps))
    tasks = {
        key: functools.partial(
            _try_decoding, *max(uses, key=lambda use: use[1]), folder / secrets.token_hex(8)
        )
        for key, uses in readers.items()
        if len(uses) > 1
    }
    copies = {key: copy for key, copy in backend(tasks) if isinstance(copy, Decoded)}

    def quick(source: Source) -> Source:
        copy = copies.get(identities.of(source))
        return dataclasses.replace(copy, name=source.name) if copy else source

    return {
        key: dataclasses.replace(
            job, run=dataclasses.replace(job.run, programs=tuple(map(quick, job.run.programs)))
        )
        for key, job in jobs.items()
    }
