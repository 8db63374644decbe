"""A core's place on a path through code, and its plan for each code block. See `paths.py`."""

import numpy as np
from numpy.typing import NDArray

from simulator.compiler import ABSENT, Fixed, Rows, Struct, Table, Vector
from simulator.plugins.paths import Columns

MOST_PLANNED = 63  # records of a code block, as each has a bit


class Plan(Struct):
    """What is the same each time a code block runs. A mask has a bit for each of its records."""

    first: int = 0  # its first record's row in the code
    length: int = 0  # or 0 if it has no plan yet, and NONE if it can have none
    fetches: int = 0
    looked_up: int = 0  # all but the fetches that follow another in the same line and page
    branches: int = 0  # those that the predictor is told of
    taken: int = 0
    last_pc: int = 0
    runs: int = 0  # times that the whole plan was followed, which a profile reads


class Path(Struct):
    """As a `CodePath`."""

    loaded: Fixed[bool] = False  # the core's records are `expansion`'s, and the path comes next
    program: Fixed[int] = 0
    code: Columns
    blocks: Table[np.int64]
    numbers: Vector[np.uint32]
    addresses: Vector[np.uint64]
    done: int = 0  # of the numbers
    used: int = 0  # of the addresses
    plans: Rows[Plan]  # by number
    expansion: Columns  # room for one code block


def build_path() -> Path:
    return Path(
        code=ABSENT,
        blocks=np.zeros((0, 0), np.int64),
        numbers=np.zeros(0, np.uint32),
        addresses=np.zeros(0, np.uint64),
        plans=Rows(Plan, 0),
        expansion=ABSENT,
    )


def planned_steps(path: Path) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The PCs of the plans that were followed, and how often each one was."""
    followed = np.flatnonzero(path.plans.column("runs"))
    first, fetches, runs = (path.plans.column(n)[followed] for n in ("first", "fetches", "runs"))
    bits = np.unpackbits(fetches.view(np.uint8), bitorder="little").reshape(-1, 64)
    plan, offset = np.nonzero(bits)
    pcs = path.code.address[first[plan] + offset].view(np.int64) if len(plan) else plan
    return pcs, runs[plan]
