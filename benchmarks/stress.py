"""Prints what hard inputs cost on every preset, and what every policy and command costs."""

import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks.speed.harness import ARCHSIM, Bench, run_once
from simulator import Machine, simulate
from simulator.plugins import Source, registered
from traces import from_arrays, open_trace, write_hdf5

ACCESSES = 2**20
MACHINES = [("flat4", 1), ("flat4", 4), ("mcd", 1), ("modern-v1", 1), ("mesh32", 32)]
# From a random source, and each access's private base and step: its address, and the share stored.
PATTERNS: dict[str, Callable[[Any, Any, Any], tuple[Any, float]]] = {
    "Streaming": lambda rng, own, step: (own + 8 * step, 0.25),
    "Random, 128 KiB": lambda rng, own, step: (own + 64 * rng.integers(2**11, size=len(own)), 0.25),
    "Random, 256 MiB": lambda rng, own, step: (own + 64 * rng.integers(2**22, size=len(own)), 0.25),
    "The same, all stores": lambda rng, own, step: (
        own + 64 * rng.integers(2**22, size=len(own)),
        1,
    ),
    "Shared, 16 KiB": lambda rng, own, step: (64 * rng.integers(2**8, size=len(own)), 0.25),
}
COMMANDS = [
    "run TRACE",
    "run TRACE --functional",
    "run TRACE --functional --miss-causes",
    "run TRACE --interval 10k",
    "sweep TRACE --vary l2.size=64KiB,1MiB --vary l2.replacement=lru,drrip --out OUT",
    "trace info TRACE",
    "trace convert TRACE OUT.h5",
    "trace curve TRACE",
    "select TRACE --slice 10k",
    "sample TRACE --set sample.length=10k",
    "dvs train TRACE --out OUT.json",
    "dvs compare TRACE",
]

Table = Iterator[Sequence[object]]


def _pattern(name: str, threads: int) -> Source:
    rng, (step, thread) = np.random.default_rng(0), np.divmod(np.arange(ACCESSES), threads)
    addresses, stores = PATTERNS[name](rng, (thread + 1) * (2**30 + 64 * 2081), step)
    return from_arrays(addresses, rng.random(ACCESSES) < stores, thread=thread)


def _nanoseconds(bench: Bench, source: Source, machine: Any, count: float) -> str:
    """For each of so many records, counting only and then timed."""
    run = functools.partial(simulate, source, machine)
    seconds = [bench.seconds(functools.partial(run, functional=f)) for f in (True, False)]
    return " / ".join(f"{float(f'{each / count * 1e9:.2g}'):g}" for each in seconds)


def _presets(bench: Bench) -> Table:
    yield ["Pattern", *(f"`{name}`, {threads}" for name, threads in MACHINES)]
    for pattern in PATTERNS:
        costs = (_nanoseconds(bench, _pattern(pattern, n), name, ACCESSES) for name, n in MACHINES)
        yield [pattern, *costs]


def _policies(bench: Bench) -> Table:
    write_hdf5(open_trace(bench.traces[0]), bench.scratch / "trace.h5")
    source = open_trace(bench.scratch / "trace.h5")
    records = sum(map(len, source.blocks()))
    yield ["Policy", "In L1D", "In L2"]
    for role in ("replacement", "prefetcher"):
        for name in registered(role):
            machines = (Machine.load("flat4").set({f"{c}.{role}": name}) for c in ("l1d", "l2"))
            yield [f"`{name}`", *(_nanoseconds(bench, source, m, records) for m in machines)]


def _commands(bench: Bench) -> Table:
    whole, tenth = bench.traces[0], bench.tenth()
    yield ["Command", "A tenth of the trace", "The whole trace"]
    outputs = (f"out{number}" for number in itertools.count())
    for command in COMMANDS:
        cells = []
        for trace in (tenth, whole):
            words = command.replace("TRACE", str(trace)) + " --json"
            lines = ([ARCHSIM, *words.replace("OUT", next(outputs)).split()] for _ in range(2))
            run = min(run_once(line, bench.scratch) for line in lines)
            cells.append(
                f"{run.seconds:.2f} s, {run.peak_bytes / 1e6:.0f} MB" if run.output else "failed"
            )
        yield [f"`{command.replace(' TRACE', '').partition(' --out')[0]}`", *cells]


def main(trace: Annotated[Path, typer.Argument(help="A long lackey trace.")]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench([trace.resolve()], Path(scratch), repeats=2)
        for table in (_presets(bench), _policies(bench), _commands(bench)):
            header = next(table)
            for row in itertools.chain([header, ["---", *["---:"] * (len(header) - 1)]], table):
                print(f"| {' | '.join(map(str, row))} |", flush=True)
            print()


if __name__ == "__main__":
    typer.run(main)
