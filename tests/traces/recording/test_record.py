"""How a recording starts and ends."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from simulator import InputError
from tests.traces.recording.helpers import EXIT, instructions, whole
from traces import Command, open_trace, record

THREADS = """#include <pthread.h>
static void *nothing(void *unused) { return unused; }
int main(void) { pthread_t t; pthread_create(&t, 0, nothing, 0); return pthread_join(t, 0); }
"""


@pytest.fixture(params=["tool", "lackey"])
def either(request, monkeypatch):
    """Record as on this processor, and as on any other."""
    if request.param == "lackey":
        monkeypatch.setattr("traces.recording.record.tool_runs_here", lambda: False)


def test_the_programs_output_is_kept_apart(out, either, capfd):
    script = "echo 'I  00000123,4' >&2; echo hello; exit 3"
    assert record(out, ["sh", "-c", script]).exit_status == 3
    assert capfd.readouterr() == ("hello\n", "I  00000123,4\n")
    assert 0x123 not in whole(open_trace(out)).address
    assert instructions(open_trace(out)) > 50_000


def test_children_are_left_out_and_the_command_says_so(out, archsim, caplog):
    busy_child = "(i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done); env true; exit $?"
    done = archsim("trace", "record", out, "--json", "--", "sh", "-c", busy_child)
    assert done.json()["exit_status"] == 0
    assert instructions(open_trace(out)) < 1_000_000  # the child runs ten times as many
    assert "child processes" in caplog.text


def test_a_limit_stops_the_program(out, either):
    recording = record(out, ["sh", "-c", "while :; do :; done"], fast_forward=1000, limit=5000)
    assert (recording.exit_status, instructions(open_trace(out))) == (None, 5000)


def test_a_limit_stops_a_program_that_waits(out):
    assert instructions(Command(["sleep", "1000"], limit=1000)) == 1000


def test_a_fast_forward_beyond_the_end_is_pointed_out(out, caplog):
    record(out, ["true"], fast_forward=10**9)
    assert instructions(open_trace(out)) == 0
    assert "ended within the fast-forward" in caplog.text


def test_a_script_and_env_are_followed(build, out):
    program = build(f"mov ecx, 7; {EXIT}", "-Wl,-Ttext=0x7000000", name="real.s")
    (script := out.with_name("script")).write_text(f"#!/bin/sh\nexec env -i {program}\n")
    script.chmod(0o700)
    last = whole(Command([script]))[-4:]
    assert (last.address - 0x7000000).tolist() == [0, 5, 10, 12]


@pytest.mark.parametrize(
    ("ending", "number"),
    [
        ("mov [0], eax", signal.SIGSEGV),
        ("ud2", signal.SIGILL),
        ("mov eax, 39; syscall; mov edi, eax; mov esi, 9; mov eax, 62; syscall", signal.SIGKILL),
    ],
)
def test_a_crash_leaves_the_trace(build, out, caplog, ending, number):
    program = build(f"mov ecx, 1000; again: dec ecx; jnz again; {ending}", name="crash.s")
    assert record(out, [program]).exit_status == -number
    assert 2001 <= instructions(open_trace(out)) <= 2007
    assert f"signal {number}" in caplog.text


def test_avx_512_is_explained(build, out):
    with pytest.raises(InputError, match="uses AVX-512"):
        record(out, [build(f"vaddps zmm0, zmm1, zmm2; {EXIT}", name="wide.s")])
    assert not out.exists()


def test_lackey_refuses_threads(build, out, monkeypatch):
    monkeypatch.setattr("traces.recording.record.tool_runs_here", lambda: False)
    with pytest.raises(InputError, match=r"starts threads.*drmemtrace"):
        record(out, [build(THREADS, "-pthread")])
    assert sorted(path.name for path in out.parent.iterdir()) == ["program", "program.c"]


def test_faults_found_before_the_program_runs(out, either, monkeypatch):
    with pytest.raises(InputError, match="not a program"):
        record(out, ["no-such-program"])
    out.write_text("data")
    with pytest.raises(InputError, match="is an input"):
        record(out, ["cat", out])
    true = shutil.which("true")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="apt install valgrind"):
        record(out, [true])


def test_a_program_that_valgrind_cannot_start(out):
    (script := out.with_name("script")).write_text("#!/no/such/interpreter\n")
    script.chmod(0o700)
    with pytest.raises(InputError, match="could not run"):
        record(out, [script])


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize(
    ("work", "number"),
    [
        ("record('out.h5', WAITS)", signal.SIGTERM),
        ("record('out.h5', WAITS)", signal.SIGKILL),
        ("record('out.h5', WAITS)", signal.SIGINT),
        (
            "record('out.h5', ['dash', '-c', '(\"$@\"; :); :', '', *WAITS], program='sh')",
            signal.SIGKILL,
        ),
        (
            "list(read_ahead(Command(WAITS, stream=True).blocks(), ThreadPoolExecutor(1), 2))",
            signal.SIGINT,
        ),
    ],
)
def test_stopping_archsim_stops_the_program(out, work, number):
    code = f"""
import signal
from concurrent.futures import ThreadPoolExecutor
from simulator import read_ahead
from traces import Command, record
signal.signal(signal.SIGINT, signal.default_int_handler)
WAITS = ["sh", "-c", "trap '' INT TERM PIPE; echo $$; read line"]
{work}"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, cwd=out.parent, env=environment, **pipes) as parent:
        program = int(parent.stdout.readline())
        time.sleep(0.5)  # into a lull
        parent.send_signal(number)
        parent.wait(20)
        deadline = time.monotonic() + 10
        while is_running(program) and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not is_running(program)
    assert not out.exists()
    assert number == signal.SIGKILL or not list(out.parent.iterdir())
