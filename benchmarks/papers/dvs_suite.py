"""The programs that stand in for SPEC2000, each with one input to train on and another to judge."""

import logging
import random
import shutil
import string
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import traces
from simulator.plugins import Source, look_up

INPUTS = ("train", "judge")
log = logging.getLogger("archsim.study")

# The settings of each input. All run for longer than the study measures.
WORKLOADS: dict[str, list[dict[str, Any]]] = {
    "stream": [{"elements": "200k", "passes": 9}, {"elements": "300k", "passes": 9}],
    "pointer-chase": [
        {"size": "8MiB", "rings": 5, "hops": "300k", "work": 6, "passes": 9},
        {"size": "6MiB", "rings": 5, "hops": "400k", "work": 4, "passes": 9},
    ],
    "matrix-multiply": [{"dimension": 200}, {"dimension": 260}],
    "hash-join": [{"rows": "300k", "probes": "2M"}, {"rows": "500k", "probes": "2M"}],
    "scalparc": [{"points": 10_000}, {"points": 16_000}],
    "feature-search": [{"rows": 64, "columns": 25}, {"rows": 100, "columns": 23}],
}

COUNT_WORDS = "{ for (i = 1; i <= NF; i++) n[$i]++ } END { for (w in n) print n[w], w }"
QUERIES = """
create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})
insert into t select i * 7919 % 100003, hex(i * 2654435761 % 1000003) from n;
create index tb on t(b);
select count(*) from t x join t y on x.b = y.b;
select a % 100, max(b) from t group by 1 order by 2 limit 1;
"""
# Each command, given a file of text and a size.
COMMANDS: dict[str, Callable[[Path, int], list[str | Path]]] = {
    "gzip": lambda text, _: ["gzip", "-9", "-c", text],
    "xz": lambda text, _: ["xz", "-6", "-T1", "-c", text],
    "sort": lambda text, _: ["sort", "--parallel=1", text],
    "awk": lambda text, _: ["awk", COUNT_WORDS, text],
    "sqlite": lambda _, size: ["sqlite3", ":memory:", QUERIES.format(rows=size // 8)],
}


def _write_text(path: Path, lines: int, seed: int) -> None:
    """Invented words, with Zipf's frequencies."""
    draw = random.Random(seed)
    words = [
        "".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(lines)
    ]
    chosen = draw.choices(words, [1 / rank for rank in range(1, lines + 1)], k=6 * lines)
    path.write_text("".join(" ".join(chosen[n : n + 6]) + "\n" for n in range(0, len(chosen), 6)))


def _recordings(folder: Path, input: str, instructions: int) -> dict[str, Source]:
    """Real programs, recorded once. Any that is not installed is left out, with a warning."""
    seed = INPUTS.index(input)
    size, text = (16_000, 24_000)[seed], folder / f"{input}.txt"
    sources: dict[str, Source] = {}
    _write_text(text, size, seed)
    for name, make in COMMANDS.items():
        command, path = make(text, size), folder / f"{name}-{input}-{instructions}.h5"
        if not path.exists() and (
            lacking := [c for c in ("valgrind", command[0]) if not shutil.which(c)]
        ):
            log.warning("%s is left out: %s is not installed", name, lacking[0])
            continue
        if not path.exists():
            log.info("recording %s", path.name)
            traces.record(path, command, limit=instructions, stdout=subprocess.DEVNULL)
        sources[name] = traces.open_trace(path)
    return sources


def suite(folder: Path, input: str, instructions: int, real: bool) -> dict[str, Source]:
    sources: dict[str, Source] = {
        name: look_up("workload", name)().set(inputs[INPUTS.index(input)])
        for name, inputs in WORKLOADS.items()
    }
    return sources | (_recordings(folder, input, instructions) if real else {})
