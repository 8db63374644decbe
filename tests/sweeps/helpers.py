"""Sources, machines and functions for sweeps. Workers import this module."""

import os
import signal
import time
from pathlib import Path
from typing import ClassVar

import numpy as np

from simulator import Machine, Result, simulate
from simulator.plugins import Block, Settings, Source, Traits, setting, skip_steps
from traces import from_arrays

# One set of two lines.
TINY = Machine(cores=2, l1d={"size": 128, "ways": 2})

POLICY = """
from __future__ import annotations

import numpy as np
from {helper} import nth
from simulator.plugins import Access, Replacement, per_set


class Fixed(Replacement):
    way = per_set(np.int8, fill={way})

    def victim(self, access: Access) -> int:
        return nth(self.way, access.set)
"""
HELPER = """
from __future__ import annotations

import numpy as np
from simulator.compiler import Vector, inlined


@inlined
def nth(values: Vector[np.int8], index: int) -> int:
    return values[index]
"""


def write_policy(folder, way):
    """A policy that always evicts one way, with a compiled helper in a second file."""
    helper = f"helper_{folder.name}"
    (folder / f"{helper}.py").write_text(HELPER)
    (folder / "fixed.py").write_text(POLICY.format(helper=helper, way=way))
    return f"{folder / 'fixed.py'}:Fixed"


def reads(letters, name="reads"):
    """A load of one line for each letter."""
    return from_arrays([64 * ord(letter) for letter in letters], name=name)


def write_din(path, letters):
    path.write_text("".join(f"0 {64 * ord(letter):x}\n" for letter in letters))
    return path


class Loop(Settings, Source):
    """Reads some lines in turn, three times over."""

    lines: int = setting(2, "How many")

    name: ClassVar[str] = "loop"
    traits: ClassVar[Traits] = Traits()

    def blocks(self, thread=0, start=0):
        address = 64 * np.tile(np.arange(self.lines, dtype=np.uint64), 3)
        block = Block(np.zeros(len(address), np.uint8), address, np.ones(len(address), np.uint16))
        return skip_steps([block], self.traits, start)

    def outcomes(self):
        return {"lines": self.lines, "touched": {"bytes": 64 * self.lines}, "order": [0, 1]}


def noting(source, machine, notes, **options):
    """Simulates, and adds the seed to the file `finished` in a folder of notes.

    Other files there, named for a seed, make that run wait, fail, or kill its worker.
    """
    folder, seed = Path(notes), options["seed"]
    if (folder / f"wait-{seed}").exists():
        (folder / f"waiting-{os.getpid()}").touch()
        wait_until(lambda: not (folder / f"wait-{seed}").exists())
    if (folder / f"fail-{seed}").exists():
        raise ZeroDivisionError("on purpose")
    if (once := folder / f"die-once-{seed}").exists() or (folder / f"die-{seed}").exists():
        once.unlink(missing_ok=True)
        os.kill(os.getpid(), signal.SIGKILL)
    result = simulate(source, machine, **options)
    with (folder / "finished").open("a") as finished:
        finished.write(f"{seed}\n")
    return result


def finished(notes):
    """The seeds that `noting` has finished, in order of size."""
    path = Path(notes) / "finished"
    return sorted(map(int, path.read_text().split())) if path.exists() else []


def arithmetic(source, machine, scale=1, **options):
    """Stands in for a simulation, with figures that can be worked out by hand."""
    seconds = scale * machine.l1d.latency + options["seed"]
    return Result(machine, {"seconds": seconds, "l1d.misses": machine.l1d.ways})


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
