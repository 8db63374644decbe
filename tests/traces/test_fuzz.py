"""Damaged traces give records or an InputError, and never touch memory out of bounds."""

import logging
import os
import random
import struct
import subprocess
import sys
from pathlib import Path

from simulator import InputError
from simulator.plugins import registered
from tests.conftest import ROOT
from tests.traces.formats.test_text import SAMPLES
from tests.traces.helpers import champsim, drmemtrace, gem5, opened
from traces.checks import check_records

SEEDS = {name: text.encode() for name, (text, _) in SAMPLES.items()} | {
    "champsim": champsim(4, [3, 6], [6, 26], [8, 8], [8] * 4) * 4,
    "cloudsuite": champsim(4, [3], [6], [8] * 4, [8] * 4, slots=4) * 4,
    "dinero-binary": struct.pack("<IHBx", 16, 4, 2) * 9,
    "drmemtrace": drmemtrace(7, (28, 9, 64), (10, 2, 4), (17, 8, 2**60), (22, 4, 8), (0, 8, 16)),
    "gem5": gem5([(5, 1, 2**63, 8, 0, 1, 4), (9, 7, 64, 64, 0, 2)], [b"w", b"cpu0", b"cpu1"]),
}
DESCRIBED = {
    "time gap kind:m=modify,c=compute,i=fetch address:hex": b"1 1 m 1\n1 1 c 1\n",
    "# skip : thread kind address size? pc:dec? ...": b"# a:1 R 0x10,4 7 x\n# b : 2 w 0x8\n",
}
PIECES = [b"\n", b"\r", b" ", b",", b'"', b";", b"0x", b"#", b"\0", b"\xff" * 11, b"9" * 30, b"M"]


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data) + 1)
        piece = chance.choice([*PIECES, chance.randbytes(1), chance.randbytes(1), b""])
        data[at : at + chance.choice([0, len(piece), len(piece), 1, 10**6])] = piece
    return bytes(data)


def check(folder, data, **reading):
    try:
        trace = opened(folder, data, **reading)
        for thread in range(trace.threads):
            for block in trace.blocks(thread):
                check_records(block, "a parser's output")
    except InputError as error:
        assert "a parser's output" not in str(error), (reading, data[:400])


def fuzz(folder, rounds):
    logging.disable()
    chance = random.Random(0)
    for format in sorted(registered("format").keys() - {"hdf5"}):
        densest = SEEDS[format] * (2**21 // len(SEEDS[format]))
        cases = [damaged(SEEDS[format], chance) for _ in range(rounds)]
        for number, data in enumerate([densest, b"\n" * 2**21, b"1 1 1\n" * 2**18, *cases]):
            check(folder, data, format=format if number % 4 else None)
    for columns, text in DESCRIBED.items():
        densest = text * (2**21 // len(text))
        for data in [densest, *(damaged(text, chance) for _ in range(rounds))]:
            check(folder, data, columns=columns)


def test_parsers_survive_with_bounds_checks_on(tmp_path):
    rounds = 5000 if os.environ.get("HYPOTHESIS_PROFILE") == "thorough" else 150
    command = [sys.executable, "-m", "tests.traces.test_fuzz", tmp_path, str(rounds)]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    fuzz(Path(sys.argv[1]), int(sys.argv[2]))
