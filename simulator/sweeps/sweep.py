"""Running a grid: skip what is stored, decode slow traces once, run the rest, keep each result."""

import contextlib
import dataclasses
import itertools
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from simulator.errors import InputError, unknown_name
from simulator.mixes import simulate_mix
from simulator.plugins.source import Source
from simulator.results.result import Result, report_package
from simulator.results.runs import Comparison, Outcome, Runs
from simulator.results.weights import Weights, read_weights
from simulator.settings.groups import flatten
from simulator.simulation import simulate
from simulator.sweeps.alone import beside_alone, plan_alone
from simulator.sweeps.grid import Function, GridRun, expand
from simulator.sweeps.identity import Identities, simulator_version
from simulator.sweeps.jobs import Job, Sharing, are_brief
from simulator.sweeps.shipping import pin_policies
from simulator.sweeps.store import Store
from simulator.sweeps.trial import try_out
from simulator.sweeps.workers import Failure, choose_workers

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("archsim.sweeps")


class Progress(NamedTuple):
    """Counts of distinct runs."""

    total: int
    reused: int  # found in the folder
    done: int  # since the start, failed ones included
    failed: int


class Sweep:
    """A grid of runs, all validated. `sweep` explains the arguments."""

    def __init__(
        self,
        sources: Any,
        machines: Any = "flat4",
        vary: Mapping[str, Any] | None = None,
        *,
        set: Mapping[str, Any] | None = None,
        seeds: int | Iterable[int] = 1,
        function: Function = simulate,
        baseline: Mapping[str, Any] | None = None,
        statistic: str | None = None,
        weights: Weights | None = None,
        **options: Any,
    ) -> None:
        fixed = dict(flatten(set or {})) | options
        if "seed" in fixed:
            if seeds != 1:
                raise InputError("give either seed or seeds, not both")
            seeds = [fixed.pop("seed")]
        runs = expand(sources, machines, vary or {}, fixed, seeds, function)
        policies: dict[str, Any] = {}
        machines = {id(run.machine): run.machine for run in runs}
        machines = {key: pin_policies(machine, policies) for key, machine in machines.items()}
        self.runs = [dataclasses.replace(run, machine=machines[id(run.machine)]) for run in runs]
        self.function, self._alone = function, [list[GridRun]() for _ in runs]
        named = {run.labels["source"]: run for run in runs}
        self.weights = {} if weights is None else read_weights(weights, named)
        benchmarks = {trace: name for name, shares in self.weights.items() for trace in shares}
        if any(function is simulate_mix or named[name].programs[1:] for name in benchmarks):
            raise InputError("weights combine the runs of single programs, not of mixes")
        labels = [r.labels | {"source": benchmarks.get(s := r.labels["source"], s)} for r in runs]
        self.comparison = Comparison(baseline or {}, statistic).resolve(labels)
        if function is simulate_mix:
            self.runs, self._alone = plan_alone(self.runs, self.comparison.baseline)
            self.function = simulate
        try_out(self.runs, self.function)

    def run(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        jobs: int | None = None,
        cluster: Any = None,
        report: bool = True,
        progress: Callable[[Progress], None] = lambda _: None,
    ) -> Runs:
        """Run whatever `out` does not already hold."""
        if jobs is not None and (jobs < 1 or cluster is not None):
            raise InputError("jobs must be at least 1, and would have no effect on a cluster")
        identities = Identities()
        every_run = [*self.runs, *itertools.chain(*self._alone)]
        keys = {
            id(r): identities.of(
                [simulator_version(), self.function, r.programs, r.machine, r.options]
            )
            for r in every_run
        }
        store = None if out is None else Store(Path(out).absolute())
        with store.in_use(identities.files) if store else contextlib.nullcontext():
            distinct = {keys[id(run)]: run for run in every_run}
            ended: dict[str, Result | Failure] = {
                key: result for key in distinct if store and (result := store.load(key))
            }
            pending = {
                key: Job.of(key, run, self.function, store, identities)
                for key, run in distinct.items()
                if key not in ended
            }
            progress(state := Progress(len(distinct), len(ended), 0, 0))
            if jobs is None and are_brief(pending.values()):
                jobs = 1
            with (
                _scratch(store, cluster) as scratch,
                choose_workers(jobs, cluster, len(pending)) as backend,
            ):
                if scratch:
                    meanwhile = report_package if store and report else lambda: None
                    sharing = Sharing(scratch, backend, identities, meanwhile)
                    pending = sharing.prepare(sharing.decode(pending))
                for key, ending in backend(pending):
                    ended[key], failed = ending, state.failed + isinstance(ending, Failure)
                    progress(state := state._replace(done=state.done + 1, failed=failed))

            outcomes = []
            for run, alone in zip(self.runs, self._alone, strict=True):
                mix, *others = (ended[keys[id(each)]] for each in (run, *alone))
                outcomes.append(_outcome(run, keys[id(run)], beside_alone(mix, others)))
            comparison = _possible(self.comparison, outcomes)
            runs = Runs(outcomes, _provenance(self.function, identities), comparison)
            runs = runs.weighted(self.weights) if self.weights else runs
            if store:
                with store.sole_writer():
                    runs.save(store.folder, report)
        for failure in runs.failures[:1]:
            counts = len(runs.failures), len(runs.outcomes)
            log.warning("%d of %d runs failed; the first: %s", *counts, failure.error)
        for warning in runs.warnings():
            log.warning("%s", warning)
        return runs


def sweep(
    sources: Any,
    machines: Any = "flat4",
    vary: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    cluster: Any = None,
    report: bool = True,
    **grid: Any,
) -> "pd.DataFrame":
    """Run every combination, and give a table with a row for each.

    sources: a list, or a mapping from names. An entry that is itself a list is one mix.
    machines: a machine, preset or file; or a list of them, or a mapping from names.
    vary: for each setting, `workload.*` parameter or option, a list of values. Or, for a column
        of any name, a mapping from labels to the settings that each changes.
    set: settings that are the same in all runs.
    seeds: how many, counting from 0, or a list of them.
    function: what to call, as `function(source, machine, **options)`, for a `Result`.
    out: a folder that keeps each run for next time, and gets the table and the report.
    baseline, statistic: what the report compares with, as `{key: value}`, and ranks by. With
        `function=simulate_mix`, every row's programs run alone on the baseline's machine.
    weights: `{benchmark: {trace: weight}}`, or a CSV file. Each benchmark replaces its traces.
    jobs: how many processes; by default one for each core, or only this one if all runs are brief.
    cluster: a dask client or cluster, or the address of a scheduler.

    Other keywords, such as `warmup`, are options for every run. A run that fails has its reason
    in the column `error`.
    """
    grid_of_runs = Sweep(sources, machines, vary, **grid)
    return grid_of_runs.run(out, jobs=jobs, cluster=cluster, report=report).table()


@contextlib.contextmanager
def _scratch(store: Store | None, cluster: Any) -> Iterator[Path | None]:
    """A folder that all workers can reach, if one is known."""
    if store or cluster is not None:
        yield store.decoded if store else None
    else:
        with tempfile.TemporaryDirectory(prefix="archsim-") as folder:
            yield Path(folder)


def _outcome(run: GridRun, key: str, ending: Result | Failure) -> Outcome:
    recipe = {"sources": list(map(_recipe, run.programs)), "options": run.options}
    if isinstance(ending, Failure):
        recipe["machine"] = run.machine.to_dict()
        return Outcome(run.labels, None, ending.reason, key, recipe)
    return Outcome(run.labels, ending, None, key, recipe)


def _possible(comparison: Comparison, outcomes: list[Outcome]) -> Comparison:
    """Only results tell which figures exist, and by then an error would cost the runs."""
    known = {name for outcome in outcomes for name in outcome.figures()}
    if not known or comparison.statistic in {None, *known}:
        return comparison
    log.warning("%s", unknown_name("statistic", str(comparison.statistic), known))
    return comparison._replace(statistic=None)


def _recipe(source: Source) -> dict[str, Any]:
    """What someone would need to make the source again."""
    recipe: dict[str, Any] = {"name": source.name, "class": type(source).__name__}
    if dump := getattr(source, "model_dump", None):
        recipe["settings"] = dump(mode="json", fallback=repr)
    if format := getattr(source, "format", None):
        recipe["format"] = format
    return recipe | {"files": list(map(str, source.files()))}


def _provenance(function: Function, identities: Identities) -> dict[str, Any]:
    return {
        "archsim": simulator_version(),
        "function": getattr(function, "__qualname__", type(function).__name__),
        "sha256": {str(path): digest for path, digest in identities.files.items()},
        "code": {str(path): text for path, text in identities.code.items()},
    }
