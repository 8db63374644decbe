"""Importing archsim on another system, or beside files that have its packages' names."""

import subprocess
import sys

import pytest

from simulator import PolicyError
from simulator.plugins import look_up


def run_script(folder, text):
    (folder / "script.py").write_text(text)
    return subprocess.run([sys.executable, folder / "script.py"], capture_output=True, text=True)


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def test_nothing_that_only_posix_has_is_imported(tmp_path):
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "grp", "pty", "tty"]))
        import simulator, traces, workloads, policies
        simulator.catalogue()
        assert "filelock" not in sys.modules
    """
    finished = run_script(tmp_path, script)
    assert (finished.returncode, finished.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "renamed", "use"),
    [
        ("policies.py", "my_policies.py", "simulator.Machine.load('flat4')"),
        ("policies/__init__.py", "my_policies", "simulator.Machine.load('flat4')"),
        ("workloads.py", "my_workloads.py", "simulator.plugins.look_up('workload', 'stream')"),
        ("traces/__init__.py", "my_traces", "simulator.catalogue()"),
    ],
)
def test_a_file_that_hides_a_package_is_named_and_not_run(tmp_path, file, renamed, use):
    write(tmp_path / file, "raise SystemExit('it ran')")
    script = f"import simulator\ntry: {use}\nexcept simulator.InputError as error: print(error)"
    finished = run_script(tmp_path, script)
    assert f"{tmp_path / file} hides archsim's package" in finished.stdout
    assert (
        f"rename {tmp_path / file.partition('/')[0]}, for example to {renamed}," in finished.stdout
    )
    assert finished.stderr.count(" hides ") == 1  # for a script's own import, which fails in Python


def test_a_hiding_file_still_works_and_is_part_of_a_sweeps_key(tmp_path):
    (tmp_path / "traces").mkdir()  # a folder of data hides nothing
    script = """if True:
        import simulator, traces, workloads
        simulator.Machine.load("flat4")
        print(simulator.sweeps.identity.Identities().of(workloads.size))
    """
    keys = set()
    for size in 1, 20:
        write(tmp_path / "workloads.py", f"def size(): return {size}")
        finished = run_script(tmp_path, script)
        assert finished.returncode == 0 and "'traces'" not in finished.stderr
        keys.add(finished.stdout)
    assert len(keys) == 2


@pytest.mark.parametrize("use", ["from policies import WAYS", "import policies; policies.WAYS"])
def test_a_helper_that_a_package_hides_is_named(tmp_path, use):
    write(tmp_path / "policies.py", "WAYS = 2")
    write(tmp_path / "mine.py", use)
    with pytest.raises(PolicyError, match=r"archsim's package: rename .*policies\.py"):
        look_up("replacement", f"{tmp_path / 'mine.py'}:Mine")


@pytest.mark.parametrize("file", ["policies.py", "traces.py", "workloads/__init__.py"])
def test_a_command_refuses_a_hidden_package(tmp_path, file):
    write(tmp_path / file, "raise SystemExit('it ran')")
    script = "from simulator.cli.main import run\nraise SystemExit(run(['dvs', 'train', 'stream']))"
    finished = run_script(tmp_path, script)
    assert finished.returncode == 2 and "Traceback" not in finished.stderr
    assert finished.stderr.splitlines()[-1].startswith(f"archsim: {tmp_path / file} hides")
