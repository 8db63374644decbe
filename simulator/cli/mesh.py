"""`archsim mesh`: the network alone."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from simulator.cli import options
from simulator.cli.output import deliver
from simulator.errors import InputError
from simulator.files import check_output
from simulator.machine.machine import Machine
from simulator.results.result import Result
from simulator.standalone.latency_curve import LatencyCurve, latency_curve
from simulator.standalone.mesh import simulate_mesh
from simulator.standalone.traffic import Pattern, Traffic


def _text(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


def command(
    file: Annotated[
        Path | None, Argument(help="Lines of `cycle source destination flits`, or - for stdin.")
    ] = None,
    traffic: Annotated[
        str | None, _text("PATTERN", "In place of a file: uniform, transpose, hotspot, complement.")
    ] = None,
    rate: Annotated[
        str | None, _text("A,B", "Flits per node per cycle; by default, from idle to saturation.")
    ] = None,
    flits: Annotated[str | None, _text("A,B", "Packet lengths; by default 1,5.")] = None,
    hotspot: Annotated[str | None, _text("NODE", "The hot node of hotspot traffic.")] = None,
    hotspot_share: Annotated[str | None, _text("X", "The share sent to it; 0.1.")] = None,
    machine: options.MachineName = "mesh32",
    changes: options.Changes = None,
    fast_forward: Annotated[int, options.count_option("Cycles to pass over first.")] = 0,
    warmup: Annotated[
        int | None, options.count_option("Then so many not to count; 1k for traffic.")
    ] = None,
    limit: Annotated[
        int | None, options.count_option("Then so many to measure; 20k for traffic.")
    ] = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    json: options.Json = False,
) -> None:
    """Simulate the mesh alone, on timed packets or synthetic traffic."""
    if (file is None) == (traffic is None):
        raise InputError("give either a packet file or --traffic PATTERN")
    network = _network_alone(Machine.load(machine), options.parse_changes(changes))
    if out:
        check_output(out, [machine, file] if file else [machine])
    region: dict[str, Any] = {"fast_forward": fast_forward, "warmup": warmup, "limit": limit}
    shape = {"flits": _listed(flits), "hotspot": hotspot, "hotspot_share": hotspot_share}
    given: dict[str, Any] = {name: value for name, value in shape.items() if value is not None}

    outcome: Result | LatencyCurve
    if file is None:
        synthetic = Traffic(pattern=cast(Pattern, traffic), seed=seed, **given)
        outcome = latency_curve(synthetic, network, _listed(rate), **region)
    elif given or rate is not None or seed:
        raise InputError("--rate, --flits, --hotspot and --seed need --traffic, not a packet file")
    else:
        outcome = simulate_mesh(file, network, **region)
    deliver(outcome, out, json)


def _listed(text: str | None) -> Any:
    """A comma list, left as text for `Traffic` to check."""
    return None if text is None else [item.strip() for item in text.split(",")]


def _network_alone(machine: Machine, changes: dict[str, str]) -> Machine:
    """Just the mesh and its clock, so that it can be resized without the cores and banks."""
    network = Machine(mesh=machine.mesh).set({"core.frequency": machine.core.frequency, **changes})
    for key in map(str.lower, changes):
        if key == "mesh.flit_bytes":
            raise InputError(f"{key} would have no effect: packets are given in flits")
        if not key.startswith("mesh.") and key not in ("cores", "core.frequency"):
            raise InputError(f"{key} would have no effect on the mesh alone")
    return network
