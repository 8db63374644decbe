"""Recordings of real programs, converted to ChampSim's format and run by both simulators."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.validation.programs import commands
from simulator import Machine, simulate
from traces import open_trace, record, write_trace

FAST_FORWARD, WARMUP, WINDOW = 20_000_000, 200_000, 1_000_000
SPARE = 10_000  # ChampSim reads ahead, and would start the trace again


def _champsim_ipc(program: Path, trace: Path) -> float:
    lengths = ["--warmup-instructions", str(WARMUP), "--simulation-instructions", str(WINDOW)]
    output = subprocess.check_output([str(program), *lengths, str(trace)], text=True)
    return float(re.findall(r"cumulative IPC: (\S+)", output)[-1])


def main(
    champsim: Annotated[Path, typer.Argument(help="A ChampSim program.")],
    configuration: Annotated[Path, typer.Argument(help="The JSON that it was built from.")],
) -> None:
    machine = Machine.load(configuration)
    print("| Program | ChampSim's IPC | archsim's | Error |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        recorded, converted = Path(scratch) / "trace.h5", Path(scratch) / "trace.champsim"
        for name, command in commands(Path(scratch)).items():
            record(recorded, command, FAST_FORWARD, WARMUP + WINDOW + SPARE, subprocess.DEVNULL)
            write_trace(open_trace(recorded), converted)
            theirs = _champsim_ipc(champsim, converted)
            ours = simulate(open_trace(converted), machine, warmup=WARMUP, limit=WINDOW).stats[
                "ipc"
            ]
            print(f"| {name} | {theirs:.3f} | {ours:.3f} | {ours / theirs - 1:+.1%} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
