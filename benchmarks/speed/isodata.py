"""ISODATA's inner step beside scikit-learn, fitness on two threads, and slicing."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from benchmarks.speed.harness import Bench, Row
from simulator.compiler import cached
from workloads.feature_search.clustering import NATIVE, Isodata, prepare
from workloads.feature_search.isodata import Clusters, Points, assign, make_clusters, start, update

ITERATIONS, FITS = 15, 200


@njit
def _lloyd(points: Points, clusters: Clusters, iterations: int) -> None:
    width = start(points, clusters, -1)
    for _ in range(iterations):
        assign(points, clusters, width)
        update(clusters, width)
    assign(points, clusters, width)  # as KMeans does, to label by the final centres


def _assign_and_update(bench: Bench) -> Row:
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

    points = prepare(np.random.default_rng(0).normal(size=(1000, 12)), Isodata(clusters=32))
    clusters, lloyd = make_clusters(points), cached(_lloyd, **NATIVE)
    rows = points.values[:-1].T.copy()  # float32 for both
    peer = KMeans(32, init=rows[points.seeds], n_init=1, max_iter=ITERATIONS, tol=0)
    with threadpool_limits(1):
        theirs = bench.seconds(lambda: [peer.fit(rows) for _ in range(FITS)])
    ours = bench.seconds(lambda: [lloyd(points, clusters, peer.n_iter_) for _ in range(FITS)])
    steps = FITS * peer.n_iter_
    return Row(
        "ISODATA's assign-and-update step, 1,000 x 12, 32 clusters",
        "iterations",
        steps / ours,
        "scikit-learn KMeans",
        steps / theirs,
        goal=3,
        agrees=bool((clusters.labels == peer.labels_).all()),
    )


def rows(bench: Bench) -> Iterator[Row]:
    yield _assign_and_update(bench)
