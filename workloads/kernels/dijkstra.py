"""Dijkstra's shortest paths, with a binary heap."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from simulator.compiler import Table, Vector
from simulator.threads import Program, Thread, compute
from workloads.kernels._benchmark import Benchmark

DEGREE, LONGEST_EDGE = 8, 100
UNREACHED = 2**30
NODE_BITS = 32  # a heap entry is a distance above a node's number


class Graph(NamedTuple):
    targets: Table[np.int32]  # [node, edge]
    lengths: Table[np.int32]
    distances: Vector[np.int32]  # from node 0
    heap: Vector[np.int64]


@njit
def _push(heap: Vector[np.int64], size: int, entry: int) -> None:
    place = size
    while place:
        parent = heap[(place - 1) >> 1]
        if parent <= entry:
            break
        heap[place] = parent
        place = (place - 1) >> 1
        compute(heap, integer=6)
    heap[place] = entry


@njit
def _pop(heap: Vector[np.int64], size: int) -> int:
    least, last, place = heap[0], heap[size - 1], 0
    while 2 * place + 2 < size:
        child = 2 * place + 1
        left, right = heap[child], heap[child + 1]
        compute(heap, integer=8)
        if last <= min(left, right):
            break
        heap[place] = min(left, right)
        place = child + (right < left)
    heap[place] = last
    return least


@njit
def shortest_paths(graph: Graph) -> None:
    distances, heap = graph.distances, graph.heap
    distances[0], heap[0], size = 0, 0, 1
    while size:
        entry = _pop(heap, size)
        distance, node, size = entry >> NODE_BITS, entry & (2**NODE_BITS - 1), size - 1
        compute(heap, integer=7)
        if distance > distances[node]:
            continue  # the node was pushed again, by a shorter path
        for edge in range(DEGREE):
            target, further = graph.targets[node, edge], distance + graph.lengths[node, edge]
            compute(heap, integer=5)
            if further < distances[target]:
                distances[target] = further
                compute(heap, integer=7)
                _push(heap, size, further << NODE_BITS | target)
                size += 1


class Dijkstra(Benchmark):
    """Shortest paths from one node of a random sparse graph."""

    def prepare(self, program: Program) -> Graph:
        nodes, random = self.scaled(2**14), np.random.default_rng(program.seed)
        targets = random.integers(nodes, size=(nodes, DEGREE), dtype=np.int32)
        targets[:, 0] = (np.arange(nodes) + 1) % nodes  # a ring, so that all can be reached
        lengths = random.integers(1, LONGEST_EDGE, (nodes, DEGREE), np.int32)
        columns = targets, lengths, np.full(nodes, UNREACHED, np.int32), np.zeros(targets.size, int)
        return Graph(*map(program.array, Graph._fields, columns))

    def run(self, thread: Thread, data: Graph) -> None:
        thread.call(shortest_paths, data)

    def report(self, data: Graph) -> dict[str, Any]:
        """Only the true distances satisfy Bellman's equations, as all lengths are positive."""
        best = np.full_like(data.distances, UNREACHED + LONGEST_EDGE)
        np.minimum.at(best, data.targets, data.distances[:, None] + data.lengths)
        best[0] = 0
        correct = np.array_equal(best, data.distances)
        return {"nodes": len(best), "farthest": int(best.max()), "correct": correct}
