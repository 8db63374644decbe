"""Programs recorded with `archsim trace record`, against cachegrind on the same command."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from simulator import Machine, simulate
from traces import open_trace, record

SIZE, WAYS, LINE = 32 * 1024, 8, 64
EVENTS = {"l1i.misses": ["I1mr"], "l1d.misses": ["D1mr", "D1mw"], "instructions": ["Ir"]}
PROGRAMS = [["gzip", "-9", "-c"], ["sort", "--parallel=1"], ["sed", "s/[aeiou]\\+/<&>/"]]


def compare(command: Sequence[str], folder: Path) -> Iterator[tuple[str, int, int]]:
    """Each statistic, with our count and cachegrind's."""
    caches = [f"--{cache}={SIZE},{WAYS},{LINE}" for cache in ("I1", "D1")]
    options = ["--cache-sim=yes", *caches, f"--cachegrind-out-file={folder / 'counts'}"]
    subprocess.run(["valgrind", "--tool=cachegrind", *options, *command], capture_output=True)
    names, values = (
        re.findall(rf"^{key}: (.*)", (folder / "counts").read_text(), re.MULTILINE)[0].split()
        for key in ("events", "summary")
    )
    theirs = dict(zip(names, map(int, values), strict=True))

    record(folder / "trace.h5", command, stdout=subprocess.DEVNULL)
    cache = {"size": SIZE, "ways": WAYS, "line": LINE}
    machine = Machine().set({"l1i": cache, "l1d": cache})
    ours = simulate(open_trace(folder / "trace.h5"), machine, functional=True).stats
    for name, events in EVENTS.items():
        yield name, int(ours[name]), sum(theirs[event] for event in events)


def _words() -> str:
    """Fixed text, in which a few words are common and many are rare."""
    numbers = (n * 7919 % 10007 % (n % 97 * 50 + 3) for n in range(12_000))
    return "".join(f"{n * 2654435761 % 2**28:x}" + " \n"[i % 4 == 0] for i, n in enumerate(numbers))


def section(shared: Path) -> str:
    lines = [
        "## Recording against cachegrind",
        "",
        "Each program runs on 90 kB of text, once under `archsim trace record` and once under "
        "cachegrind. Both have split 32 KiB, 8-way L1 caches with 64-byte lines and LRU. The goal "
        "is 2%. Cachegrind counts an access that straddles two lines as at most one miss, and "
        "archsim counts each line.",
        "",
    ]
    if not shutil.which("valgrind"):
        return "\n".join([*lines, "Not measured: valgrind is not on PATH.", ""])
    lines += ["| Program | Count | archsim | cachegrind | Difference |", "|---|---|--:|--:|--:|"]
    with tempfile.TemporaryDirectory() as scratch:
        (text := Path(scratch) / "words.txt").write_text(_words())
        for program in PROGRAMS:
            for name, ours, theirs in compare([*program, str(text)], Path(scratch)):
                change = f"{ours / theirs - 1:+.2%}"
                lines.append(f"| {program[0]} | `{name}` | {ours:,} | {theirs:,} | {change} |")
    return "\n".join([*lines, ""])
