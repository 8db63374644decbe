"""With NUMBA_BOUNDSCHECK=1, a slip in the engine is an error."""

import os
import subprocess
import sys

from tests.conftest import ROOT

SLIPS = """
import numpy as np
from simulator.compiler import ABSENT, Struct, Vector, assume, compiled

class Part(Struct):
    values: Vector[np.int64]
    spare: "Part"

@compiled
def slip(part: Part, case: int) -> int:
    assume(case != 7)
    return part.spare.values[0] if case == 0 else part.values[case]

for case in (0, -1, 4, 7, 3):
    try:
        print(slip(Part(values=np.arange(4), spare=ABSENT), case))
    except Exception as error:
        print(type(error).__name__)
"""


def test_each_kind_of_slip_raises(tmp_path):
    (tmp_path / "slips.py").write_text(SLIPS)
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, tmp_path / "slips.py"], env=checked, capture_output=True, text=True
    )
    expected = ["AttributeError", "IndexError", "IndexError", "AssertionError", "3"]
    assert done.stdout.split() == expected, done.stderr
