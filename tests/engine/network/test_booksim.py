import json

import numpy as np
import pytest

from benchmarks.validation.mesh import further_points, reference_points
from simulator.machine.machine import Machine
from simulator.standalone.mesh import packet_latencies

# The further points that miss their bound, as docs/mesh.md reports: rows, columns, virtual
# channels, buffer, pattern, flits and load.
KNOWN_MISSES = {
    (3, 5, 4, 10, "uniform", (1, 17), 0.3),
    (3, 5, 4, 10, "uniform", (1, 17), 0.6),
    (4, 4, 4, 5, "uniform", (1,), 0.6),
    (4, 8, 1, 5, "transpose", (5,), 0.85),
    (4, 8, 2, 1, "uniform", (1, 3), 0.3),
    (4, 8, 4, 5, "complement", (1, 5), 0.3),
    (4, 8, 4, 5, "complement", (5,), 0.3),
    (4, 8, 4, 5, "uniform", (1, 9), 0.3),
    (4, 8, 4, 5, "uniform", (1, 9), 0.6),
}


def excesses(points):
    """How far each point that misses its bound is beyond it."""
    found = {}
    for point in points:
        mesh, pattern, flits = point.network
        if (excess := abs(point.error()) - point.bound) > 0:
            shape = (mesh.rows, mesh.columns, mesh.virtual_channels, mesh.buffer_flits)
            found[*shape, pattern, flits, point.load] = excess
    return found


def test_every_reference_curve_is_within_its_bounds(shared):
    points = [point for point in reference_points(shared) if point.bound]
    assert len(points) == 15 * 6
    assert excesses(points) == {}


def test_other_networks_are_within_the_bounds_but_for_the_known_misses():
    found = excesses(further_points())
    assert found.keys() == KNOWN_MISSES
    assert max(found.values()) < 0.016


def test_the_command_reads_a_reference_trace(shared, archsim):
    folder = shared / "reference" / "mesh"
    case = json.loads((folder / "mesh4x8_4vc_lenmix_uniform.json").read_text())
    point = next(point for point in case["points"] if "trace" in point)
    stats = archsim("mesh", folder / point["trace"], "--warmup", 1000, "--json").json()["stats"]
    assert stats["mesh.packets"] == point["measured_packets"]
    assert stats["mesh.hops"] / stats["mesh.packets"] == pytest.approx(point["hops_mean"], abs=1e-3)
    assert stats["mesh.latency_cycles"] == pytest.approx(point["latency_mean"], rel=0.05)


def test_the_least_latency_of_each_kind_of_packet_is_booksims(shared):
    stem = shared / "reference" / "mesh" / "mesh4x8_4vc_lenmix_uniform"
    packets, theirs = (np.loadtxt(f"{stem}.{kind}.xz", np.int64) for kind in ("trace", "lat"))
    ours = packet_latencies(packets, Machine.load("mesh32"))
    kinds = packets[:, 1] * 10 + packets[:, 3]
    for kind in np.unique(kinds):
        assert ours[kinds == kind].min() == theirs[kinds == kind].min()
