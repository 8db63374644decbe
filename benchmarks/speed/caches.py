"""Standard caches beside Dinero IV and pycachesim, and timed replay beside counts only."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.harness import ARCHSIM, Bench, Row, run_once
from simulator import Machine, simulate
from simulator.plugins import Kind
from traces import from_arrays, open_trace, write_trace

LEVELS = {"l1i": 32 * 1024, "l1d": 32 * 1024, "l2": 256 * 1024}
STANDARD = Machine().set({name: {"size": size, "ways": 8} for name, size in LEVELS.items()})
DINERO_CACHES = [
    word
    for prefix, size in zip(["-l1-i", "-l1-d", "-l2-u"], LEVELS.values(), strict=True)
    for word in (f"{prefix}size", size, f"{prefix}bsize", 64, f"{prefix}assoc", 8)
]


def columns(trace: Path) -> dict[str, Any]:
    """With 32-bit addresses, as Dinero's binary format and pycachesim hold no more."""
    blocks = [block.columns() for block in open_trace(trace).blocks()]
    whole = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return whole | {"address": whole["address"] & np.uint64(2**32 - 1)}


def rows(bench: Bench) -> Iterator[Row]:
    (bench.scratch / "standard.toml").write_text(STANDARD.to_toml())
    for trace in bench.traces:
        records = columns(trace)
        yield from _beside_dinero(bench, trace.stem, records)
        yield _beside_pycachesim(bench, trace.stem, records)
        source, count = from_arrays(**records), len(records["kind"])
        timed = bench.seconds(lambda: simulate(source, STANDARD))  # noqa: B023
        untimed = bench.seconds(lambda: simulate(source, STANDARD, functional=True))  # noqa: B023
        yield Row(
            f"Timed replay, {trace.stem}",
            "references",
            count / timed,
            "counts only",
            count / untimed,
            1 / 3,
        )


def _beside_dinero(bench: Bench, name: str, records: dict[str, Any]) -> Iterator[Row]:
    source, count = from_arrays(**records), len(records["kind"])
    files = {form: bench.scratch / f"{name}.{form}" for form in ("xdin", "hdf5", "binary")}
    for form in ("xdin", "hdf5"):
        write_trace(source, files[form], form)
    binary = np.zeros(count, [("address", "<u4"), ("size", "<u2"), ("label", "<u2")])
    binary["address"], binary["size"], binary["label"] = (
        records[c] for c in ("address", "size", "kind")
    )
    binary.tofile(files["binary"])

    dinero, custom = shutil.which("dineroIV"), bench.scratch / "d4custom"
    if dinero and not custom.exists():  # it specialises itself, if D4_SRC names its source
        run_once([dinero, *DINERO_CACHES, "-custom", custom], bench.scratch)
    cases: list[tuple[str, str, str, list[Any], str, int]] = [
        ("text", "xdin", "Dinero IV", [dinero, *DINERO_CACHES, "-informat", "D"], "xdin", 5),
        ("HDF5", "hdf5", "Dinero IV -custom", [custom, "-informat", "b"], "binary", 2),
    ]
    for label, ours, peer_name, peer_command, theirs, goal in cases:
        path = files[ours]
        seconds = bench.seconds(lambda: simulate(open_trace(path), STANDARD, functional=True))  # noqa: B023
        command = [ARCHSIM, "run", path, "--machine", "standard.toml", "--functional", "--json"]
        run = run_once(command, bench.scratch)
        rate = agrees = None
        if shutil.which(str(peer_command[0])):
            peer = bench.process(peer_command, files[theirs])
            misses = re.findall(r"Demand Misses\s+\d+\s+(\d+)\s+\d+\s+(\d+)", peer.output)
            stats = json.loads(run.output)["stats"]
            # Dinero's final flush adds L2 writes and their misses, so reads are compared.
            expected = [(stats[f"{c}.fetch_misses"], stats[f"{c}.read_misses"]) for c in LEVELS]
            rate, agrees = count / peer.seconds, expected == [tuple(map(int, m)) for m in misses]
        work = f"Counts from {label}, {name}"
        yield Row(
            work, "references", count / seconds, peer_name, rate, goal, 2, run.peak_bytes, agrees
        )
    for path in files.values():
        path.unlink()


def _beside_pycachesim(bench: Bench, name: str, records: dict[str, Any]) -> Row:
    data = records["kind"] <= Kind.STORE
    kinds, addresses = records["kind"][data], records["address"][data]
    source = from_arrays(addresses, kinds)
    rate = len(kinds) / bench.seconds(lambda: simulate(source, STANDARD, functional=True))
    work = f"Counts from arrays, data only, {name}"
    try:
        import cachesim
    except ImportError:
        return Row(work, "references", rate, "pycachesim", None, 3)

    # Its batch call takes pairs of lists: some loads, then some stores.
    cuts = np.flatnonzero(kinds[1:] < kinds[:-1]) + 1
    listed, is_store = addresses.tolist(), np.concatenate([[0], np.cumsum(kinds, dtype=np.int64)])
    edges = [0, *cuts.tolist(), len(listed)]
    batches = []
    for first, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        middle = end - int(is_store[end] - is_store[first])
        batches.append((listed[first:middle], listed[middle:end]))

    def replay() -> None:
        memory, l2 = cachesim.MainMemory(), cachesim.Cache("L2", 512, 8, 64, "LRU")
        memory.load_to(l2)
        memory.store_from(l2)
        l1 = cachesim.Cache("L1", 64, 8, 64, "LRU", store_to=l2, load_from=l2)
        cachesim.CacheSimulator(l1, memory).loadstore(batches, length=1)

    # No answers are compared: it does not refresh LRU on a store hit.
    return Row(work, "references", rate, "pycachesim", len(kinds) / bench.seconds(replay), 3)
