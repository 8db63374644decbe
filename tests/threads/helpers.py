"""Tiny workloads around one kernel, and machines whose timing can be worked out by hand."""

from typing import Any

import numpy as np

from simulator import Machine
from simulator.plugins import Block
from simulator.threads import Workload

L1, MEMORY = 2, 100


class Around(Workload):
    """Every thread calls `kernel(thread, *arrays)`. The outcomes are the arrays afterwards."""

    kernel: Any
    arrays: dict[str, Any]

    def prepare(self, program):
        return {name: program.array(name, values) for name, values in self.arrays.items()}

    def run(self, thread, data):
        thread.call(self.kernel, thread, *data.values())

    def report(self, data):
        return {name: array.tolist() for name, array in data.items()}


def around(kernel, threads=1, **arrays):
    return Around(kernel=kernel, arrays=arrays, threads=threads)


def records(source, thread=0):
    blocks = [block.columns() for block in source.blocks(thread)]
    return Block(**{name: np.concatenate([b[name] for b in blocks]) for name in blocks[0]})


def simple(cores=1, **changes):
    """In-order cores with one cache each, over memory of a fixed latency."""
    machine = Machine(
        cores=cores,
        core={"model": "in-order", "width": 1},
        l1d={"size": "1KiB", "ways": 4, "latency": L1},
        memory={"latency": MEMORY},
    )
    return machine.set({key.replace("__", "."): value for key, value in changes.items()})
