"""Counts against Dinero IV, and against answers published with other projects' traces."""

import json

import numpy as np
import pytest

from simulator import Machine, simulate
from tests.engine.helpers import cache
from traces import from_arrays, open_trace

NAMES = {"l1u": "l1", "l2u": "l2"}


def published(shared, file):
    index = json.loads((shared / "public/index.json").read_text())
    entry = next(entry for entry in index["traces"] if entry["file"] == file)
    return open_trace(shared / "public" / file), entry["published"]


@pytest.mark.parametrize("functional", [True, False])
@pytest.mark.parametrize("file", ["lackey_file", "din_file"])
@pytest.mark.parametrize("program", ["gzip", "sqlite"])
def test_dinero_cases(shared, program, file, functional):
    reference = json.loads((shared / f"reference/caches/{program}.json").read_text())
    trace = open_trace(shared / "reference/caches" / reference["trace"][file])
    assert len(reference["dinero_cases"]) == 12
    for case in reference["dinero_cases"]:
        policies = ["replacement", "write_back", "write_allocate"]
        caches = {
            NAMES.get(name, name): cache(
                c["sets"], c["ways"], c["line_bytes"], **{key: c[key] for key in policies}
            )
            for name, c in case["config"].items()
        }
        stats = simulate(trace, Machine(**caches), functional=functional).stats
        for name, expected in case["before_flush"].items():
            ours = {
                key.partition(".")[2]: n
                for key, n in stats.items()
                if key.startswith(NAMES.get(name, name) + ".")
            }
            assert expected == {
                "accesses": {
                    "read": ours["reads"],
                    "write": ours["writes"] + ours["writebacks_in"],
                    "ifetch": ours["fetches"],
                },
                "misses": {
                    "read": ours["read_misses"],
                    "write": ours["write_misses"] + ours["writeback_misses"],
                    "ifetch": ours["fetch_misses"],
                },
                "line_crossings": ours["line_crossings"],
                "bytes_from_next": ours["bytes_in"],
                "bytes_to_next": ours["bytes_out"],
                "writebacks": ours["writebacks"],
            }, case["name"]


def test_cache_lab(shared):
    trace, answers = published(shared, "cachelab-trans.lackey")
    for row in answers["rows"]:
        machine = Machine(l1d=cache(row["sets"], row["ways"], row["line_bytes"]))
        stats = simulate(trace, machine, functional=True, ignore_sizes=True).stats
        for name in ("hits", "misses", "evictions"):
            assert stats[f"l1d.{name}"] == row[name]


@pytest.mark.parametrize("file", ["dinero-simple.xdin", "dinero-mm32.derived.xdin.gz"])
def test_dineros_own_answers(shared, file):
    trace, answers = published(shared, file)
    # The answers were made from plain din, where every access is one aligned word.
    kind, address = (
        np.concatenate([getattr(b, c) for b in trace.blocks()]) for c in ("kind", "address")
    )
    trace = from_arrays(address & ~np.uint64(3), kind, size=4)
    for row in answers["rows"]:
        settings = {
            "size": row["size_bytes"],
            "line": row["line_bytes"],
            "replacement": row["policy"],
        }
        settings |= {key: row[key] for key in ("ways", "write_back", "write_allocate")}
        stats = simulate(trace, Machine(l1=settings), functional=True).stats
        assert stats["l1.hits"] + stats["l1.misses"] == row["accesses"]
        for name in ("misses", "fetch_misses", "read_misses", "write_misses"):
            assert stats[f"l1.{name}"] == row[name]
        assert stats["l1.bytes_in"] == row["bytes_from_memory"]
        assert stats["l1.bytes_out"] == row["bytes_to_memory_without_final_flush"]


@pytest.mark.parametrize("protocol", ["MSI", "MESI", "MOESI"])
def test_blackscholes_coherence(shared, protocol):
    trace, answers = published(shared, "ncsu-blackscholes-4core.txt")
    machine = Machine(cores=4, l1d=cache(16, 8), coherence={"protocol": protocol.lower()})
    cores = simulate(trace, machine, functional=True).per_core
    expected = answers[protocol]["counters"]
    for name in ("reads", "writes", "read_misses", "write_misses", "writebacks", "invalidations"):
        assert [core[f"l1d.{name}"] for core in cores] == expected[name], name
    upgrades = [s + o for s, o in zip(expected["S_M"], expected["O_M"], strict=True)]
    assert [core["l1d.upgrades"] for core in cores] == upgrades
