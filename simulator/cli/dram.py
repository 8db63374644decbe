"""`archsim dram`: main memory alone."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from simulator.cli import options
from simulator.cli.output import deliver
from simulator.cli.sources import input_files
from simulator.errors import InputError
from simulator.files import check_output
from simulator.machine.machine import Machine
from simulator.standalone.dram import simulate_dram
from traces import open_trace


def command(
    file: Annotated[Path, Argument(help="Lines of `address READ|WRITE cycle`, or - for stdin.")],
    machine: options.MachineName = "flat4",
    changes: options.Changes = None,
    fast_forward: Annotated[int, options.count_option("DRAM cycles to pass over first.")] = 0,
    warmup: Annotated[int, options.count_option("Then so many to simulate but not count.")] = 0,
    limit: Annotated[int | None, options.count_option("Then so many to measure.")] = None,
    seed: options.Seed = 0,
    format: options.Format = None,
    columns: options.Columns = None,
    filtered: options.Filtered = None,
    out: options.Out = None,
    json: options.Json = False,
) -> None:
    """Simulate DRAM alone, on timed requests."""
    given = options.parse_changes(changes)
    memory = Machine(dram=Machine.load(machine).dram).set(given)
    for key in map(str.lower, given):
        if not key.startswith("dram.") or key == "dram.controller_latency":
            raise InputError(f"{key} would have no effect on DRAM alone")
    source = open_trace(file, format, columns=columns, filtered=filtered)
    if out:
        check_output(out, input_files([source], machine, given))
    region = {"fast_forward": fast_forward, "warmup": warmup}
    result = simulate_dram(source, memory, limit=limit, seed=seed, **region)
    deliver(result, out, json)
