"""A live run beside the replay of its recording, and native ScalParC beside scikit-learn."""

from collections.abc import Iterator

import numpy as np

from benchmarks.speed.harness import Bench, Row
from simulator import Machine, Result, Simulation, simulate
from simulator.threads import RunRecording
from traces import open_trace, write_hdf5
from workloads.scalparc import ScalParC, Tree

LIVE_POINTS, NATIVE_POINTS, NATIVE_DEPTH = 10_000, 125_000, 12


def _live(bench: Bench, preset: str, points: int) -> Row:
    workload, path = ScalParC(points=points), bench.scratch / f"scalparc-{preset}.h5"
    machine = Machine.load(preset).set({"skip.policy": "dasm", "skip.ratio": 0.03})
    write_hdf5(RunRecording(Simulation(workload, machine)), path)
    results: dict[str, Result] = {}
    live = bench.seconds(lambda: results.update(live=simulate(workload, machine)))
    replay = bench.seconds(lambda: results.update(replay=simulate(open_trace(path), machine)))
    stats = results["live"].stats
    accesses = stats["loads"] + stats["stores"]
    return Row(
        f"Live ScalParC with skipping, {preset}",
        "accesses",
        accesses / live,
        "replay of its recording",
        accesses / replay,
        goal=0.5,
        agrees=stats == results["replay"].stats,
    )


def _native(bench: Bench, points: int) -> Row:
    from sklearn.tree import DecisionTreeClassifier

    (features, labels), _, _ = ScalParC(points=points).load()[0]
    workload = ScalParC(
        features=features, labels=labels, test_share=0, max_depth=NATIVE_DEPTH, report_tree=True
    )
    peer = DecisionTreeClassifier(max_depth=NATIVE_DEPTH, random_state=0)
    ours, theirs = (
        bench.seconds(workload.run_natively),
        bench.seconds(lambda: peer.fit(features, labels)),
    )
    predicted = Tree(**workload.run_natively()["tree"]).predict(features)
    return Row(
        f"ScalParC, native, sort included, depth {NATIVE_DEPTH}",
        "points",
        len(labels) / ours,
        "scikit-learn's tree",
        len(labels) / theirs,
        goal=6,
        agrees=bool(np.mean(predicted == peer.predict(features)) > 0.999),  # ties break apart
    )


def rows(bench: Bench) -> Iterator[Row]:
    yield _live(bench, "flat4", LIVE_POINTS)
    yield _live(bench, "mesh32", LIVE_POINTS)
    yield _native(bench, NATIVE_POINTS)
