"""`--columns`, and what is refused without it."""

import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator import InputError
from simulator.plugins import Kind, Traits
from tests.conftest import ROOT
from tests.traces.formats.test_text import VARIANTS
from tests.traces.helpers import FETCH, LOAD, STORE, column, opened, order, rows

TIME, COMPUTE = Kind.TIME, Kind.COMPUTE
DATA = "00ff" * 32
CASES = {
    "time kind:0=load,1=store address": (
        "100 0 0x1000\n200 1 0x2000\n",
        [(TIME, 100), (LOAD, 4096), (TIME, 200), (STORE, 8192)],
    ),
    "kind:0=load,1=store,2=compute address:hex": (
        "0 0x1000\n2 0x20\n2 0\n1 0x2000\n",
        [(LOAD, 4096), (COMPUTE, 32), (STORE, 8192)],
    ),
    "# kind:0=load,1=store address:hex instructions": (
        "# 0 1000 2\n# 1 2000 3\n",
        [(COMPUTE, 1), (LOAD, 4096), (COMPUTE, 2), (STORE, 8192)],
    ),
    "kind address gap": (
        "s 0x1fffff50 1\nl 0x10 0\n",
        [(COMPUTE, 1), (STORE, 0x1FFFFF50), (LOAD, 16)],
    ),
    "gap kind address:hex pc:hex?": (
        "12 R 0x1000 0x400526\n0 W 0x40\n",
        [(COMPUTE, 12), (LOAD, 4096), (STORE, 64)],
    ),
    "header time kind address:hex ...": (
        f"NVMV1\n12 R 0x1000 {DATA} {DATA} 0\n15 W 0x40 {DATA} {DATA} 0\n",
        [(TIME, 12), (LOAD, 4096), (TIME, 15), (STORE, 64)],
    ),
    "kind address size": ("R 0x10000 64\n", [(LOAD, 65536)]),
    "skip,kind:ReadSharedReq=load, ReadSharedResp=skip,+=modify,address:dec": (
        "a,ReadSharedReq,010\n,ReadSharedResp,no address\nb , + , 0x10\n",
        [(LOAD, 10), (LOAD, 16), (STORE, 16)],
    ),
    "skip : kind ( address:hex ) -> '1'": ("t0:W(ff) -> 1\n", [(STORE, 255)]),
    "kind:10=fetch,1=load address:hex": ("1 a0\n10 b0\n", [(LOAD, 160), (FETCH, 176)]),
}


@pytest.mark.parametrize(
    "variant", [name for name in VARIANTS if name not in ("comments", "blank rows")]
)
@pytest.mark.parametrize("columns", CASES)
def test_described_lines_are_read_however_they_were_saved(tmp_path, columns, variant):
    text, expected = CASES[columns]
    trace = opened(tmp_path, VARIANTS[variant](text), columns=columns)
    assert rows(trace, columns=["kind", "address"]) == expected


@pytest.mark.parametrize("columns", list(CASES)[:7])
def test_without_a_description_they_are_refused(tmp_path, columns):
    text = CASES[columns][0]
    with pytest.raises(InputError, match=f"{text.splitlines()[0]}.*--columns"):
        opened(tmp_path, text)


def test_each_line_in_the_manual(tmp_path):
    section = (ROOT / "docs/traces.md").read_text().split("| From |")[1].split("\n\n")[0]
    examples = re.findall(r"^\| `(.*?)` \|.*\| `(.*)` \|$", section, re.MULTILINE)
    assert [columns for _, columns in examples if columns not in CASES] == []
    assert (
        len([rows(opened(tmp_path, line, columns=columns))[0] for line, columns in examples]) == 6
    )


@pytest.mark.parametrize(
    "text",
    [
        "100 0 4096\n200 1 8192\n",  # time, kind, address
        "100 4096\n200 8192\n300 4096\n",  # time, address
        "4096 0\n8192 1\n",  # address, kind
        "4096 64\n8192 64\n",  # address, size
        "0 1 7ffe10\n1 0 7ffe20\n",  # core, kind, address
        "0 7ffe10 8\n",  # kind, address, size
        "100 R 0x1000\n200 W 0x2000\n",  # time, kind, address
        "".join(f"{time} R 0x1000\n" for time in range(20)),
        "0x1000 R 4\n",  # address, kind, size
        "0x1000 READ 64\n0x2000 WRITE 64\n",
        "0x1000 READ 900\n0x2000 WRITE 3\n",  # address, kind, value
        "10000 READ 4096\n20000 WRITE 8192\n",  # time, kind, address
        "r 0x1000 4 17\n",  # and a time
        "LD 00001000\n",
        "R 1000\nW 2000\n",
        "0 817ae8\n2 1b\n",
        "".join(f"{4096 + 64 * n} R\n" for n in range(16)),
        "".join(f"0 r {4096 + 64 * n}\n" for n in range(16)),
        "".join(f"r {4096 + 64 * n} 4\n" for n in range(16)),
    ],
)
def test_look_alikes_are_refused_until_they_are_named(tmp_path, text):
    with pytest.raises(InputError, match=f"ambiguous.*{text.splitlines()[0]}.*--columns") as error:
        opened(tmp_path, text)
    named = opened(tmp_path, text, re.search(r"--format ([\w-]+)", str(error.value))[1])
    assert rows(named, named.threads - 1)


@pytest.mark.parametrize("before", [0, 30_000])
def test_a_size_is_hex_only_where_the_file_is_known_to_be_xdin(tmp_path, before):
    text = "R 0x10 4\n" * before + "R 0x10000 64\n"
    with pytest.raises(InputError, match=r"ambiguous.*R 0x10000 64"):
        rows(pickle.loads(pickle.dumps(opened(tmp_path, text))))
    assert column(opened(tmp_path, text, "xdin"), "size")[-1] == 100
    assert column(opened(tmp_path, text, name="a.xdin"), "size")[-1] == 100
    assert column(opened(tmp_path, "i 40 b\n" + text), "size")[-1] == 100


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        *[("# 0 1000 2\n", {"format": name}) for name in ("din", "lackey", "cores", "pinatrace")],
        ("# 0 1000 2\n", {"columns": "skip skip address:hex skip"}),
        ("address,kind\n", {}),
        ("==1== Lackey, an example Valgrind tool\n", {}),
    ],
)
def test_text_without_a_record_is_not_an_empty_run(tmp_path, text, reading):
    with pytest.raises(InputError, match=f"text but no record. It starts '{text.strip()}'"):
        rows(opened(tmp_path, text, **reading))


@pytest.mark.parametrize(
    ("columns", "good", "bad"),
    [
        ("address", "0x10", "10"),
        ("address:dec", "10", "1f"),
        ("address:hex", "10", "10 20"),
        ("address:hex skip", "10 a", "10"),
        ("address:hex ...", "10 a", "10zz a"),
        ("kind address", "R 0x10", "0 0x10"),
        ("kind address", "read 0x10", "ready 0x10"),
        ("address size", "0x10 1", "0x10 0"),
        ("address size", "0x10 1", "0x10 65536"),
        ("address instructions", "0x10 1", "0x10 0"),
        ("time address", "1 0x10", f"{2**63} 0x10"),
        ("kind:c=compute address:dec", "c 1", f"c {2**63}"),
        ("# address:hex", "# 10", "# zz"),
        ("header address:hex", "title", "title"),
    ],
)
def test_a_line_that_differs_is_named(tmp_path, columns, good, bad):
    with pytest.raises(InputError, match=f"line 3: expected the columns .* not '{bad}'"):
        rows(opened(tmp_path, f"{good}\n\n{bad}\n", columns=columns))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("", "needs an address"),
        ("kind address?", "needs an address"),
        ("kind adress", "'adress' is not one of address"),
        ("address address", "address appears twice"),
        ("address:oct", "not :oct"),
        ("address skip:hex", "not :hex"),
        ("address time:0Hz", "not :0hz"),
        ("kind:0=lode address", "one of load, store"),
        ("kind:r=load,R=store address", "the code r appears twice"),
        ("address pc? size", "come last"),
        ("address ... size", "come last"),
        ("address gap instructions", "not both"),
        (["kind", "address"], "one string"),
    ],
)
def test_faulty_descriptions(tmp_path, columns, cause):
    with pytest.raises(InputError, match=cause):
        opened(tmp_path, "", columns=columns)


def test_traits_and_threads_follow_the_columns(tmp_path):
    text = "5 7 0x40 0x10 8\n6 3 0x44 0x20 10\n"
    trace = opened(tmp_path, text, columns="time:2.5GHz thread pc address size:hex")
    assert trace.traits == Traits(pcs=True, sizes=True, times=True, ticks_per_second=2_500_000_000)
    assert rows(trace, columns=["pc", "address", "size"])[1] == (0x44, 0x20, 16)
    assert order(trace) == [1, 0]
    assert not opened(tmp_path, "r 0x10", columns="kind:r=load,i=fetch address").traits.fetches


WORDS = st.integers(0, 2**64 - 1)


@settings(max_examples=60)
@given(
    st.permutations(["kind", "address", "pc", "size", "skip"]),
    st.sampled_from([" ", "\t", ",", " , ", "   "]),
    st.sampled_from([("hex", "x"), ("hex", "#X"), ("dec", "d"), ("dec", "024d")]),
    st.lists(st.tuples(st.booleans(), WORDS, WORDS, st.integers(1, 65535)), min_size=1),
)
def test_any_order_separator_and_base(tmp_path, names, separator, base, records):
    words = {"kind": "kind:7=load,put=store", "skip": "skip"}
    columns = " ".join(words.get(name, f"{name}:{base[0]}") for name in names)
    text = "#a comment\n"
    for writes, *numbers in records:
        cells = dict(
            zip(["address", "pc", "size"], (format(n, base[1]) for n in numbers), strict=True)
        )
        cells |= {"kind": "put" if writes else "7", "skip": "-1.5"}
        text += separator.join(map(cells.get, names)) + "\n"
    trace = opened(tmp_path, text, columns=columns)
    assert rows(trace, columns=["kind", "address", "pc", "size"]) == records


@pytest.mark.parametrize(
    "command",
    [
        "run {} --functional",
        "sweep {} --functional --jobs 1",
        "dram {} --filtered",
        "trace info {}",
        "trace curve {}",
        "trace convert {} out.din",
        "sample {} --set sample.length=1k",
        "select {} --slice 1k",
    ],
)
def test_every_command_takes_a_description(archsim, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    lines = (f"{'sll'[n % 3]} {64 * (n * n % 4001):#x} {n % 7}\n" for n in range(30_000))
    (tmp_path / "t.txt").write_text("".join(lines))
    words = command.format("t.txt").split()
    assert "--columns" in archsim(*words).err
    finished = archsim(*words, "--columns", "kind address gap")
    assert finished.status == 0, finished.err
    assert "not both" in archsim(*words, "--columns", "address", "--format", "din").err


@pytest.mark.parametrize("command", ["run", "sweep", "sample", "select"])
@pytest.mark.parametrize("option", ["--columns=address", "--filtered", "--no-filtered"])
def test_a_workload_refuses_the_options_of_a_trace(archsim, command, option):
    assert "would have no effect on a workload" in archsim(command, "scalparc", option).err


def test_a_sweep_keys_its_runs_by_the_reading_and_ships_it(archsim, tmp_path):
    (tmp_path / "t.txt").write_text("0 0x40\n0 0x40\n1 0x40\n")

    def swept(codes, *more):
        words = ["--functional", "--jobs", 2, "--seeds", 2, "--no-report", "--json", *more]
        words += ["--columns", f"kind:{codes} address", "--out", tmp_path / "out"]
        done = archsim("sweep", tmp_path / "t.txt", *words).json()
        return done["reused"], done["runs"][1]["loads"], done["runs"][1]["memory.reads"]

    assert swept("0=load,1=store") == (0, 2, 1)
    assert swept("0=load,1=store") == (2, 2, 1)
    assert swept("1=load,0=store") == (0, 1, 1)
    assert swept("0=load,1=store", "--filtered") == (0, 2, 2)
