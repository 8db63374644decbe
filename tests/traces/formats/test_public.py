"""Other projects' traces, against the counts of an independent parser."""

import json

import pytest

from simulator import Machine, simulate
from tests.traces.helpers import column, order, rows
from traces import open_trace, summarise, write_hdf5

FORMATS = {
    "cachelab-trans.lackey": "lackey",
    "cc1.din": "din",
    "dinero-simple.xdin": "xdin",
    "dinero-mm32.derived.xdin.gz": "xdin",
    "pinatrace.out": "pinatrace",
    "dramsim3-example.trace": "dramsim3",
    "ramulator-403.gcc.cpu.gz": "ramulator-cpu",
    "gem5-tgen-simple-mem.trc": "gem5",
    "drmemtrace-threadsig/": "drmemtrace",
    "ncsu-blackscholes-4core.txt": "cores",
    "champsim-user.trace.xz": "champsim",
}
OUR_NAMES = {
    "reads": "loads",
    "writes": "stores",
    "reads_with_M": "loads",
    "writes_with_M": "stores",
    "fetches": "fetches",
    "writebacks": "writebacks",
    "bubbles_plus_reads": "instructions",
    "threads": "threads",
    "shared_64B_lines": "sharing.lines",
    "shared_and_written_lines": "sharing.written_lines",
}


@pytest.fixture(scope="module")
def index(shared):
    listed = json.loads((shared / "public/index.json").read_text())["traces"]
    return {entry["file"]: entry for entry in listed}


@pytest.mark.parametrize("name", FORMATS)
def test_counts(shared, index, archsim, name):
    info = archsim("trace", "info", shared / "public" / name, "--json").json()
    expected = {OUR_NAMES[k]: v for k, v in index[name]["counts"].items() if k in OUR_NAMES}
    expected["loads"] += index[name]["counts"].get("misc", 0)  # Dinero simulates them as reads
    assert info["format"] == FORMATS[name]
    assert {key: info["stats"].get(key, 0) for key in expected} == expected


def test_each_thread_has_its_own_counts(shared, index):
    def per_thread(name):
        return summarise(open_trace(shared / "public" / name)).per_thread

    parts = index["drmemtrace-threadsig/"]["parts"]
    assert [(t["instructions"], t["loads"]) for t in per_thread("drmemtrace-threadsig")] == [
        (part["fetches"], part["reads"]) for part in parts
    ]
    cores = [t["loads"] + t["stores"] for t in per_thread("ncsu-blackscholes-4core.txt")]
    assert cores == index["ncsu-blackscholes-4core.txt"]["counts"]["per_core"]


def test_values(shared, index):
    def opened(name):
        return open_trace(shared / "public" / name), index[name]["counts"]

    trace, counts = opened("dramsim3-example.trace")
    cycles = column(trace, "address")[::2]
    assert (cycles[0], cycles[-1]) == (counts["first_cycle"], counts["last_cycle"])

    trace, counts = opened("gem5-tgen-simple-mem.trc")
    assert column(trace, "address") == [p[k] for p in counts["packets"] for k in ("tick", "addr")]
    assert trace.traits.ticks_per_second == counts["tick_freq"]

    trace, counts = opened("ramulator-403.gcc.cpu.gz")
    assert hex(max(column(trace, "address"))) == counts["max_address"]

    trace, _ = opened("ncsu-blackscholes-4core.txt")
    assert order(trace) == [int(line[0]) for line in trace.file.path.read_text().splitlines()]


@pytest.mark.parametrize(
    "name", ["champsim-user.trace.xz", "dinero-mm32.derived.xdin.gz", "drmemtrace-threadsig"]
)
def test_real_traces_take_under_a_byte_a_reference(shared, tmp_path, name):
    trace = open_trace(shared / "public" / name)
    write_hdf5(trace, tmp_path / "copy.h5")
    references = sum(len(block) for t in range(trace.threads) for block in trace.blocks(t))
    assert (tmp_path / "copy.h5").stat().st_size < references


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_a_trace_and_its_copy_give_the_same_statistics(shared, tmp_path, name, functional):
    trace = open_trace(shared / "public" / name, filtered=True if "ramulator" in name else None)
    write_hdf5(trace, tmp_path / "copy.h5")
    machine = Machine.load("modern").set({"cores": trace.threads})
    options = {"functional": functional, "fast_forward": 1, "limit": 200_000}
    original, copy = (
        simulate(each, machine, **options) for each in (trace, open_trace(tmp_path / "copy.h5"))
    )
    assert (copy.stats, copy.per_core) == (original.stats, original.per_core)
    assert copy.stats["loads"] + copy.stats["stores"] > 0


@pytest.mark.parametrize("name", ["gzip", "sqlite"])
def test_lackey_and_its_dinero_copy_hold_the_same_records(shared, name):
    folder = shared / "reference/caches/traces"
    lackey, din = (open_trace(folder / f"{name}.{suffix}.xz") for suffix in ("lackey", "din"))
    assert rows(lackey) == rows(din)
