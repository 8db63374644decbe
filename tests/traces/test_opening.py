import io
import os
import pickle
import shutil
import sys
import tarfile
import threading
import zipfile

import h5py
import pytest
from xopen import xopen

from simulator import InputError
from tests.conftest import ROOT
from tests.traces.helpers import FETCH, LOAD, champsim, column, opened, order, rows
from traces import open_trace, sample_trace, summarise

TEXT = "".join(f"I  {4 * n * n:08x},4\n" for n in range(20_000)).encode()
ADDRESSES = [4 * n * n for n in range(20_000)]


def compressed(folder, archive):
    with xopen(folder / f"packed.{archive}", "wb", threads=0) as out:
        out.write(TEXT)
    return (folder / f"packed.{archive}").read_bytes()


@pytest.mark.parametrize("archive", ["gz", "xz", "bz2", "zst"])
def test_archives_are_known_by_their_contents(tmp_path, archive):
    data = compressed(tmp_path, archive)
    assert column(opened(tmp_path, data, name="misnamed.txt"), "address") == ADDRESSES
    assert column(opened(tmp_path, data * 2), "address") == ADDRESSES * 2
    assert column(opened(tmp_path, TEXT, name=f"plain.{archive}"), "address") == ADDRESSES
    for cut in (len(data) // 2, len(data) - 1):
        with pytest.raises(InputError, match="trace is truncated"):
            rows(opened(tmp_path, data[:cut]))
    with pytest.raises(InputError):
        rows(opened(tmp_path, data[:400] + bytes(100) + data[500:]))


def test_zip_of_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", TEXT)
    assert column(open_trace(tmp_path / "a.zip"), "address") == ADDRESSES
    with pytest.raises(InputError, match="truncated or damaged zip"):
        opened(tmp_path, (tmp_path / "a.zip").read_bytes()[:-50])
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.txt", TEXT)
    with pytest.raises(InputError, match="several files"):
        open_trace(tmp_path / "a.zip")


@pytest.mark.parametrize("archive", [None, "gz"])
@pytest.mark.parametrize("named", [False, True])
def test_a_pipe_is_read_once(tmp_path, monkeypatch, archive, named):
    data = compressed(tmp_path, archive) if archive else TEXT
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    if not named:
        monkeypatch.setattr(sys, "stdin", pipe.open())
    trace = open_trace(pipe if named else "-")
    assert column(trace, "address") == ADDRESSES
    for again in (rows, pickle.dumps):
        with pytest.raises(InputError, match="only once"):
            again(trace)


@pytest.mark.parametrize("format", [None, "champsim"])
def test_tar_archive(tmp_path, format):
    with tarfile.open(tmp_path / "a.xz", "w:xz") as archive:
        member = tarfile.TarInfo("a.champsim")
        member.size = 64
        archive.addfile(member, io.BytesIO(champsim(4)))
    with pytest.raises(InputError, match="is a tar archive"):
        open_trace(tmp_path / "a.xz", format)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0 1000\n1 2000\n", "could be din or ramulator-cpu; say which with --format"),
        ("Dear reader,\nthis is a letter.\n", "not a trace in a recognised format.*lackey"),
        (bytes(range(256)) * 64, "not a trace"),
        (bytes(6400), "not a trace"),
        ("R 0,1,2,3\n", "DRAM coordinates"),
        ("I  0400,4\n".encode("utf-16"), "UTF-16"),
        (b"\xff\x06\0\0sNaPpY", "snappy"),
    ],
)
def test_files_that_cannot_be_told(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        opened(tmp_path, content)


def test_a_named_format_settles_it(tmp_path):
    assert column(opened(tmp_path, "0 1000\n", "din"), "address") == [0x1000]
    assert column(opened(tmp_path, "0 1000\n", "ramulator-cpu"), "address") == [1000]
    assert opened(tmp_path, "0 1000\n", name="a.din").format == "din"
    assert opened(tmp_path, "r 1000 4\n", name="a.din").format == "xdin"
    with pytest.raises(InputError, match="did you mean 'lackey'"):
        opened(tmp_path, "", "lacky")


def test_missing_file_and_folder_of_other_things(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        open_trace(tmp_path / "absent")
    with pytest.raises(InputError, match="is a folder"):
        open_trace(tmp_path)
    with pytest.raises(InputError, match="is a folder"):
        rows(open_trace(tmp_path, "lackey"))


@pytest.mark.parametrize("format", [None, "lackey", "cores", "champsim", "dinero-binary"])
def test_empty_trace(tmp_path, format):
    stats = summarise(opened(tmp_path, "", format)).stats
    assert (stats["threads"], stats["loads"], stats["footprint.bytes"]) == (1, 0, 0)


def test_every_pass_starts_afresh_and_can_start_late(tmp_path):
    trace = opened(tmp_path, "I  10,1\n L 20,1\nI  30,1\n L 40,1\n")
    next(trace.blocks())
    assert rows(trace, start=1) == [(FETCH, 0x30, 1), (LOAD, 0x40, 1)]
    assert (len(rows(trace)), trace.progress(), trace.files()) == (4, 1, [tmp_path / "trace"])


def test_a_pickle_works_from_another_folder(tmp_path, monkeypatch):
    (tmp_path / "t").write_text("1 r 10\n0 w 20\n")
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(open_trace("t"))
    monkeypatch.chdir("/")
    assert order(pickle.loads(pickled)) == [1, 0]


def test_a_users_format(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from traces import Format, from_arrays\n"
        "class Mine(Format):\n"
        "    def source(self):\n"
        "        return from_arrays(list(self.file.path.read_bytes()))\n"
        "class Other: ...\n"
    )
    trace = opened(tmp_path, "AB", f"{tmp_path}/mine.py:Mine")
    assert column(pickle.loads(pickle.dumps(trace)), "address") == [65, 66]
    assert trace.files() == [tmp_path / "trace"]
    with pytest.raises(InputError, match="must subclass"):
        opened(tmp_path, "AB", f"{tmp_path}/mine.py:Other")


def test_sample():
    stats = summarise(sample_trace()).stats
    assert (stats["instructions"], stats["loads"], stats["stores"]) == (242563, 49081, 8835)


def test_the_sample_has_a_listed_name_that_works_in_any_folder(archsim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, _ = archsim("list", "--json").json()["traces"]
    assert archsim("trace", "info", name, "--json").json()["stats"]["loads"] == 49_081
    assert archsim("run", name, "--functional", "--json").json()["stats"]["loads"] == 49_081
    assert f"did you mean {name!r}" in archsim("run", "gzip-sampel").err
    (tmp_path / name).write_text("r 40 4\n")
    assert archsim("trace", "info", name, "--json").json()["stats"]["loads"] == 1


def test_an_early_trace_may_have_an_outcome_named_sample(tmp_path):
    path = shutil.copy(ROOT / "tests/compatibility/stored/trace-1.h5", tmp_path)
    with h5py.File(path, "r+") as stored:
        stored.attrs["outcomes"] = '{"sample": [1, 2]}'
    assert not open_trace(path).traits.sliced


@pytest.mark.parametrize(
    "command",
    [
        "run {}",
        "trace info {}",
        "trace curve {}",
        "trace convert {} out.din",
        "trace convert {} out.h5 --limit 1k",
        "sample {} --limit 100k",
        "dvs compare {}",
    ],
)
def test_saved_slices_are_not_taken_for_a_whole_trace(archsim, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert archsim("sample", "gzip-sample", "--save", "slices.h5").status == 0
    for slices in "slices.h5", ROOT / "tests/compatibility/stored/slices-1.h5":
        finished = archsim(*(word.format(slices) for word in command.split()))
        assert finished.status == 2
        assert "holds only slices of a run; give it to `archsim sample`" in finished.err
