"""Latency: each load needs the one before."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from simulator.plugins import Bytes, Count, setting
from simulator.threads import Program, Thread, Workload, compute

NODE_BYTES = 64


class Rings(NamedTuple):
    nodes: list[NDArray[np.int64]]  # of each ring; a node's first word is the next node
    ends: NDArray[np.int64]  # where each thread is in each ring


@njit
def chase(thread: Thread, nodes: NDArray[np.int64], node: int, hops: int, work: int) -> int:
    for _ in range(hops):
        node = nodes[node, 0]
        compute(thread, integer=2 + work)  # with the loop's count and branch
    return node


class PointerChase(Workload):
    """Walks randomly linked rings, each a quarter as large as the one before."""

    size: Bytes = setting("8MiB", "Of the largest ring", ge=64, le=2**32, validate_default=True)
    rings: int = setting(1, "Rings, which are walked in turn and so make phases", ge=1, le=16)
    hops: Count = setting(200_000, "Nodes that each thread visits in a phase", ge=1)
    work: int = setting(2, "Instructions spent on each node", ge=0, le=10**6)
    passes: Count = setting(1, "Times through all the rings", ge=1)

    def prepare(self, program: Program) -> Rings:
        random, nodes, starts = np.random.default_rng(program.seed), [], []
        for ring in range(self.rings):
            order = random.permutation(max(self.size // NODE_BYTES // 4**ring, 1))
            nodes.append(program.zeros(f"ring {ring}", (len(order), NODE_BYTES // 8), np.int64))
            nodes[-1][order, 0] = np.roll(order, -1)
            starts.append(order[np.arange(program.threads) * len(order) // program.threads])
        return Rings(nodes, np.array(starts))

    def run(self, thread: Thread, data: Rings) -> None:
        for _ in range(self.passes):
            for nodes, ends in zip(data.nodes, data.ends, strict=True):
                start = int(ends[thread.number])
                ends[thread.number] = thread.call(chase, thread, nodes, start, self.hops, self.work)

    def report(self, data: Rings) -> Mapping[str, Any]:
        return {"ends": data.ends.tolist()}
