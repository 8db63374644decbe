"""An object file from numba links into a C program, and needs nothing of Python."""

import shutil
import subprocess

import numpy as np

from simulator.compiler.freestanding import address_of, call, compile_object, native, text, view
from tests.conftest import missing

PAIR = np.dtype([("small", "<i4"), ("large", "<i8")], align=True)
MAIN = """struct { int small; long large; } pair = {-7, 1L << 40};
long report(long);
int main(void) { return report(2) + pair.small; }
"""


@native
def _pair():
    return view(address_of("pair"), PAIR)


def report(divisor):
    call("printf", text("%ld %ld\n"), _pair().small, _pair().large // divisor)
    _pair().small = 30
    return 12


def test_calls_variables_strings_and_structures(tmp_path):
    if not shutil.which("cc"):
        missing("there is no C compiler")
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "report.o").write_bytes(compile_object([report], "", ["report"]))
    subprocess.run(["cc", "main.c", "report.o"], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (42, f"-7 {2**39}\n")
