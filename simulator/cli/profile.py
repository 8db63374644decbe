"""`archsim profile`."""

import functools
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from simulator.cli import options
from simulator.cli.output import deliver
from simulator.cli.progress import ProgressLine
from simulator.cli.run import show_progress
from simulator.cli.sources import input_files, prepare
from simulator.files import check_output
from simulator.profiling import TOP_ROWS, Profile
from simulator.results.result import report_package
from simulator.simulation import Simulation


def command(
    source: Annotated[str, Argument(metavar="TRACE", help="A trace or a workload.")],
    machine: options.MachineName = "flat4",
    changes: options.Changes = None,
    functional: options.Functional = False,
    fast_forward: options.FastForward = 0,
    warmup: options.Warmup = 0,
    limit: options.Limit = None,
    format: options.Format = None,
    columns: options.Columns = None,
    seed: options.Seed = 0,
    top: Annotated[int, Option(metavar="N", min=1, help="Rows to print.")] = TOP_ROWS,
    callgrind: Annotated[
        Path | None, Option(metavar="PATH", help="Write callgrind's format, for KCachegrind.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="PATH", help="Write an HTML report.")] = None,
    out: options.Out = None,
    json: options.Json = False,
) -> None:
    """Count cycles, misses and mispredictions by function and source line."""
    parsed = options.parse_changes(changes)
    programs, resolved = prepare([source], machine, parsed, format, columns=columns)
    taken = input_files(programs, machine, parsed)
    for path in filter(None, [out, callgrind, report]):
        check_output(path, taken)
        taken.append(path)
    region = {"fast_forward": fast_forward, "warmup": warmup, "limit": limit}
    simulation = Simulation(
        programs, resolved, profile=True, functional=functional, seed=seed, **region
    )
    with ProgressLine() as line:
        if line.visible:
            simulation.driver.on_refill = functools.partial(show_progress, simulation, line)
        profile = Profile(simulation.run())
    if callgrind:
        profile.write_callgrind(callgrind)
    if report:
        report_package().write_report(profile.result, report)
    deliver(profile.result, out, json, lambda _: print(profile.format(top)))
