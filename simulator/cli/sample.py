"""`archsim sample`: a run's statistics, estimated from a few of its slices."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import traces
from simulator.cli import options
from simulator.cli.output import deliver, print_notes, print_table
from simulator.cli.sources import input_files, prepare
from simulator.files import check_output
from simulator.results.result import Result
from workloads.feature_search import (
    Sampling,
    choose_slices,
    sample,
    simpoint_slices,
    write_simpoints,
)
from workloads.feature_search.sampling.excerpt import stored_plan
from workloads.feature_search.sampling.picks import simpoint_files

MARGIN = "sample.margin."


def command(
    word: Annotated[
        str, Argument(metavar="SOURCE", help="A trace or workload, or slices saved with --save.")
    ],
    machine: options.MachineName = "flat4",
    changes: options.Changes = None,
    save: Annotated[
        Path | None, Option(metavar="FILE.h5", help="Save the slices, to reuse on any machine.")
    ] = None,
    simpoints: Annotated[
        str | None, Option(metavar="PREFIX", help="Use PREFIX.simpoints and PREFIX.weights.")
    ] = None,
    save_simpoints: Annotated[
        str | None, Option(metavar="PREFIX", help="Write the slices as those two files.")
    ] = None,
    fast_forward: options.FastForward = 0,
    limit: options.Limit = None,
    format: options.Format = None,
    columns: options.Columns = None,
    filtered: options.Filtered = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    json: options.Json = False,
) -> None:
    """Estimate a run's statistics from representative slices."""
    parsed = options.parse_changes(changes)
    sampling = Sampling().set(options.take_under("sample.", parsed))
    (source,), resolved = prepare(
        [word], machine, parsed, format, columns=columns, filtered=filtered
    )
    inputs = input_files([source], machine, parsed)
    inputs += simpoint_files(simpoints) if simpoints else []
    outputs = [out, save, *(simpoint_files(save_simpoints) if save_simpoints else [])]
    for path in filter(None, outputs):
        check_output(path, inputs)

    if fast_forward or limit is not None:
        source = traces.Region(source, fast_forward, limit)
    if simpoints:
        source = simpoint_slices(source, simpoints, sampling, resolved)
    elif sampling.model_fields_set or not source.traits.sliced:
        source = choose_slices(source, sampling, seed, resolved)
    if save:
        traces.write_hdf5(source, save)
        source = traces.open_trace(save)
    if save_simpoints:
        write_simpoints(stored_plan(source).picks, save_simpoints)
    result = sample(source, resolved, seed=seed)
    deliver(result, out, json, _print)


def _print(result: Result) -> None:
    stats = result.stats
    names = ["instructions", "cycles", "cpi", "joules"]
    names += [name for name in stats if name.endswith((".misses", ".mpki")) and MARGIN not in name]
    rows = [(name, stats[name], stats.get(MARGIN + name)) for name in names if name in stats]
    print_table(["statistic", "estimate", "+- (95%)"], rows)
    print(f"\n{stats['sample.timed_share']:.1%} of the run was timed.")
    print_notes(result.notes)
