"""A trace is filtered only if its format proves it or the user says so."""

import pytest

from simulator import InputError, Machine, simulate
from simulator.plugins import Kind
from tests.traces.helpers import opened
from traces import Region, from_arrays, open_trace, write_hdf5


def traffic(trace):
    stats = simulate(trace, functional=True).stats
    return stats["memory.reads"], stats["memory.writes"]


@pytest.mark.parametrize(
    ("text", "by_default", "filtered"),
    [
        ("1000 R\n1000 R\n1000 W\n", (1, 0), (2, 1)),
        ("0x1000\n0x1000\n0x1000\n", (1, 0), (3, 0)),
        ("LD 4096\nST 4096\n", (1, 0), (1, 1)),
        (" L 1000,4\n L 1000,4\n", (1, 0), (2, 0)),
        ("9 4096 R\n9 4096 W\n", (1, 0), (1, 1)),
        ("0x1000 READ 5\n0x1000 READ 500\n", (2, 0), (2, 0)),
    ],
)
def test_the_user_can_say_either(tmp_path, text, by_default, filtered):
    assert traffic(opened(tmp_path, text)) == by_default
    assert traffic(opened(tmp_path, text, filtered=True)) == filtered
    assert traffic(opened(tmp_path, text, filtered=False)) == (1, 0)


def test_ramulator_cpu_needs_an_answer_only_where_it_matters(archsim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.txt").write_text("3 20734016\n" * 1000)

    def run(command):
        return archsim(*command.split(), "--format", "ramulator-cpu", "--json")

    for command in [
        "run t.txt",
        "sweep t.txt --jobs 1",
        "sample t.txt --limit 2k",
        "trace curve t.txt",
        "trace convert t.txt t.h5 --limit 2k",
    ]:
        finished = run(command)
        assert (finished.status, "--no-filtered" in finished.err) == (2, True), command
    assert run("run t.txt --functional --filtered").json()["stats"]["memory.reads"] == 1000
    assert run("run t.txt --functional --no-filtered").json()["stats"]["memory.reads"] == 1
    assert run("trace info t.txt").json()["stats"]["instructions"] == 4000
    assert run("dram t.txt").json()["stats"]["memory.reads"] == 1000
    assert run("trace convert t.txt t.h5 --filtered").status == 0
    assert traffic(open_trace("t.h5")) == (1000, 0)
    assert traffic(open_trace("t.h5", filtered=False)) == (1, 0)
    with pytest.raises(InputError, match="--filtered"):
        simulate(Region(open_trace("t.txt", "ramulator-cpu"), limit=10))


def test_dram_takes_a_bare_list_unless_it_is_said_to_be_a_programs(archsim, tmp_path):
    (path := tmp_path / "t").write_text("0x1000 R\n0x2000 R\n0x3000 W\n")
    stats = archsim("dram", path, "--json").json()["stats"]
    assert (stats["memory.reads"], stats["memory.writes"]) == (2, 1)
    assert "is a program's trace" in archsim("dram", path, "--no-filtered").err


def test_an_unfiltered_write_back_dirties_its_line(tmp_path):
    machine = Machine(l1d={"size": 64, "ways": 1, "line": 64})
    trace = opened(tmp_path, "0 4096 8192\n0 12288\n", "ramulator-cpu", filtered=False)
    assert simulate(trace, machine, functional=True).stats["memory.writes"] == 1


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("preset", ["flat4", "mesh32", "modern"])
def test_write_backs_of_several_threads_can_be_unfiltered(tmp_path, preset, functional):
    steps = range(60_000)
    kinds = [[Kind.LOAD, Kind.WRITEBACK, Kind.STORE][n * n // 7 % 3] for n in steps]
    addresses, threads = [64 * (n**3 % 20_011) for n in steps], [n % 2 for n in steps]
    write_hdf5(from_arrays(addresses, kind=kinds, size=64, thread=threads), tmp_path / "t.h5")
    machine = Machine.load(preset).set({} if preset != "modern" else {"cores": 2})
    stats = simulate(
        open_trace(tmp_path / "t.h5", filtered=False), machine, functional=functional
    ).stats
    assert (stats["loads"], stats["stores"]) == (kinds.count(Kind.LOAD), kinds.count(Kind.STORE))


def test_filtered_is_true_or_false(tmp_path):
    with pytest.raises(InputError, match="not 'no'"):
        opened(tmp_path, "0x10\n", filtered="no")


def test_python_cannot_store_a_trace_that_may_be_filtered(tmp_path):
    (tmp_path / "gcc.cpu").write_text("3 20734016\n")
    with pytest.raises(InputError, match="--no-filtered"):
        write_hdf5(open_trace(tmp_path / "gcc.cpu", "ramulator-cpu"), tmp_path / "gcc.h5")
