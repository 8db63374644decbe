"""Counts against Dinero IV, and against answers published with other projects' traces."""

import json

import numpy as np
import pytest

from benchmarks.validation.caches import blackscholes, dinero_cases
from simulator import Machine, simulate
from tests.engine.helpers import cache
from traces import from_arrays, open_trace


def published(shared, file):
    index = json.loads((shared / "public/index.json").read_text())
    entry = next(entry for entry in index["traces"] if entry["file"] == file)
    return open_trace(shared / "public" / file), entry["published"]


@pytest.mark.parametrize("functional", [True, False])
@pytest.mark.parametrize("file", ["lackey_file", "din_file"])
@pytest.mark.parametrize("program", ["gzip", "sqlite"])
def test_dinero_cases(shared, program, file, functional):
    pairs = list(dinero_cases(shared, program, file, functional))
    assert len(pairs) == 8 + 4 * 3
    for theirs, ours in pairs:
        assert ours == theirs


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
    theirs, ours = zip(*blackscholes(shared, protocol), strict=True)
    assert ours == theirs
