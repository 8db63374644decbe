"""Stored files beside other files, other programs, full disks and signals."""

import shutil
import signal
import subprocess
import sys

import h5py
import pytest

from simulator import InputError, Runs, atomic_output
from tests.conftest import ROOT
from tests.traces.helpers import rows
from traces import open_trace

TRACE, SWEEP = (
    ROOT / "tests/compatibility/stored/trace-1.h5",
    ROOT / "tests/compatibility/stored/sweep-1.h5",
)
STORED = [
    (TRACE, "threads/0/address", lambda path: rows(open_trace(path))),
    (SWEEP.with_name("slices-1.h5"), "threads/0/kind", lambda path: rows(open_trace(path))),
    (SWEEP, "runs", lambda path: Runs.load(path).table().to_csv()),
]


def python(code, *arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", code, *arguments], cwd=ROOT, text=True, **pipes)


@pytest.mark.parametrize(("original", "name", "read"), STORED)
@pytest.mark.parametrize("way", ["external storage", "external link", "virtual dataset"])
def test_data_in_another_file_is_refused(tmp_path, original, name, read, way):
    with h5py.File(path := shutil.copy(original, tmp_path), "r+") as stored:
        shape, dtype = stored[name].shape, stored[name].dtype
        del stored[name]
        if way == "external storage":
            (other := tmp_path / "other").write_bytes(bytes(8 * shape[0]))
            stored.create_dataset(name, shape, dtype, external=str(other))
        elif way == "external link":
            stored[name] = h5py.ExternalLink(original, name)
        else:
            layout = h5py.VirtualLayout(shape, dtype)
            layout[:] = h5py.VirtualSource("absent.h5", name, shape)
            stored.create_virtual_dataset(name, layout)
    with pytest.raises(InputError, match=rf"\.h5: {name} .* {way}"):
        read(path)


@pytest.mark.parametrize(("original", "name", "read"), STORED)
@pytest.mark.parametrize("options", [{}, {"mode": "r+"}, {"locking": True}, {"swmr": True}])
def test_a_file_that_h5py_has_open(tmp_path, original, name, read, options):
    with h5py.File(path := shutil.copy(original, tmp_path), **options) as stored:
        assert read(path) == read(original)
        assert stored[name].shape


@pytest.mark.parametrize(("original", "name", "read"), STORED)
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_another_process_has_open(tmp_path, original, name, read, mode):
    code = "import h5py, sys; f = h5py.File(*sys.argv[1:]); print(flush=True); sys.stdin.read()"
    with python(code, path := shutil.copy(original, tmp_path), mode) as holder:
        holder.stdout.readline()
        if mode == "r+" and original != SWEEP:  # whose older superblock has no mark of a writer
            with pytest.raises(InputError, match="h5: a program has it open for writing"):
                read(path)
        else:
            assert read(path) == read(original)


FULL = """
import resource, sys
import numpy as np
from simulator import Runs
from traces import from_arrays, write_hdf5

out, addresses = sys.argv[1], np.random.default_rng(0).integers(2**60, size=600_000)
many, runs = from_arrays(addresses, thread=addresses % 3), Runs.load(sys.argv[2])
writers = [lambda: write_hdf5(from_arrays(addresses), out), lambda: write_hdf5(many, out)]
for number, write in enumerate([*writers, lambda: runs.to_hdf5(out)]):
    for limit in [0, 100, 3000] + [10**6, 4 * 10**6] * (number < 2):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
        try:
            write()
        except OSError as error:
            print(error.filename, error.strerror)
"""


def test_a_failed_write_is_one_error_that_names_the_file(tmp_path):
    with python(FULL, out := tmp_path / "out.h5", SWEEP) as writer:
        assert writer.communicate() == (f"{out} File too large\n" * 13, "")
    assert (writer.returncode, list(tmp_path.iterdir())) == (0, [])


WAITING = """
import signal, sys
from simulator import atomic_output

signal.signal(signal.SIGHUP, getattr(signal, sys.argv[2]))
with atomic_output(sys.argv[1]) as outer, atomic_output(outer) as inner:
    outer.write_text("new"), inner.write_text("new")
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    ("number", "hangups", "status", "text"),
    [
        (signal.SIGTERM, "SIG_DFL", -signal.SIGTERM, "old"),
        (signal.SIGHUP, "SIG_DFL", -signal.SIGHUP, "old"),
        (signal.SIGHUP, "SIG_IGN", 0, "new"),  # as under nohup
    ],
)
def test_a_signal_leaves_no_partial_file(tmp_path, number, hangups, status, text):
    (out := tmp_path / "out").write_text("old")
    with python(WAITING, out, hangups) as writer:
        writer.stdout.readline()
        writer.send_signal(number)
    assert (writer.returncode, list(tmp_path.iterdir()), out.read_text()) == (status, [out], text)


def test_a_write_leaves_the_signals_as_they_were(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    with atomic_output(tmp_path / "out") as partial:
        partial.touch()
    assert signal.getsignal(signal.SIGTERM) == before
