"""Weighted speedup in a sweep: each program runs alone once, on one baseline for all rows."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from simulator.mixes import baseline_machine, options_alone, with_speedups
from simulator.results.result import Result
from simulator.sweeps.grid import GridRun
from simulator.sweeps.workers import Failure

Ending = Result | Failure


def plan_alone(
    runs: Sequence[GridRun], baseline: Mapping[str, Any]
) -> tuple[list[GridRun], list[list[GridRun]]]:
    """The mixes as plain runs, and the runs alone of each.

    The baseline's machine has the first value of every key that `baseline` does not name.
    """
    common = next(run for run in runs if baseline.items() <= run.labels.items()).machine
    mixes, alone = [], []
    for run in runs:
        options = dict(run.options)
        given = options.pop("alone_on", None)
        machine = common if given is None else baseline_machine(common, given)
        mixes.append(dataclasses.replace(run, options=options))
        alone.append(
            [GridRun(run.labels, p, machine, options_alone(options)) for p in run.programs]
        )
    return mixes, alone


def beside_alone(mix: Ending, alone: Sequence[Ending]) -> Ending:
    results = [each for each in alone if isinstance(each, Result)]
    if isinstance(mix, Failure) or not alone:
        return mix
    for failure in (each for each in alone if isinstance(each, Failure)):
        return Failure(f"alone on the baseline: {failure.reason}")
    return with_speedups(mix, results)
