import shutil
import subprocess

import pytest

from benchmarks.validation.cachegrind import compare
from simulator import InputError
from tests.conftest import missing
from traces import open_trace, record, summarise

THREADS = """#include <pthread.h>
static void *nothing(void *unused) { return unused; }
int main(void) { pthread_t t; pthread_create(&t, 0, nothing, 0); return pthread_join(t, 0); }
"""


@pytest.fixture
def out(tmp_path):
    if not shutil.which("valgrind"):
        missing("valgrind is not installed")
    return tmp_path / "out.h5"


def instructions(path):
    return summarise(open_trace(path)).stats["instructions"]


def test_the_programs_output_is_kept_apart(out, capfd):
    script = "echo 'I  00000123,4' >&2; echo hello; exit 3"
    assert record(out, ["sh", "-c", script]).exit_status == 3
    assert capfd.readouterr() == ("hello\n", "I  00000123,4\n")
    assert not any((block.address == 0x123).any() for block in open_trace(out).blocks())
    assert instructions(out) > 50_000


def test_children_are_left_out_and_the_command_says_so(out, archsim, caplog):
    busy_child = "(i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done); :"
    done = archsim("trace", "record", out, "--json", "--", "sh", "-c", busy_child)
    assert done.json()["exit_status"] == 0
    assert instructions(out) < 1_000_000  # the child runs ten times as many
    assert "child processes" in caplog.text


def test_a_limit_stops_the_program(out):
    recording = record(out, ["sh", "-c", "while :; do :; done"], fast_forward=1000, limit=5000)
    assert (recording.exit_status, instructions(out)) == (None, 5000)


def test_misses_agree_with_cachegrind(out, tmp_path):
    (text := tmp_path / "text").write_text(" ".join(str(n * n) for n in range(2000)))
    instructions, data = compare(["gzip", "-c", str(text)], tmp_path)
    assert instructions.lines == pytest.approx(instructions.cachegrind, rel=0.02)
    assert data.lines == pytest.approx(data.cachegrind, rel=0.02)


def test_a_wrapper_is_followed(out):
    assert record(out, ["env", "-i", shutil.which("false")]).exit_status == 1
    assert any(name.endswith("/false") for name in open_trace(out).symbols.objects)


def test_threads_are_refused(out, tmp_path):
    if not shutil.which("cc"):
        missing("there is no C compiler")
    program = tmp_path / "threads"
    subprocess.run(
        ["cc", "-xc", "-", "-pthread", "-o", program], input=THREADS, text=True, check=True
    )
    with pytest.raises(InputError, match=r"starts threads.*drmemtrace"):
        record(out, [program])
    assert list(tmp_path.iterdir()) == [program]


def test_faults_found_before_the_program_runs(out, monkeypatch):
    with pytest.raises(InputError, match="not a program"):
        record(out, ["no-such-program"])
    out.write_text("data")
    with pytest.raises(InputError, match="is an input"):
        record(out, ["cat", out])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="apt install valgrind"):
        record(out, ["/bin/true"])
