"""Programs to record: real ones, and small ones in C whose behaviour is known."""

import shutil
import subprocess
import sys
from pathlib import Path

# Follows a cycle through so many cache lines, a power of two, for so many hops.
CHASE = """#include <stdlib.h>
struct node { struct node *next; char padding[56]; };
int main(int count, char **words) {
    long lines = atol(words[1]), hops = atol(words[2]);
    struct node *nodes = aligned_alloc(64, lines * 64), *at = nodes;
    for (long i = 0; i < lines; i++) nodes[i].next = nodes + (i * 1664525 + 1013904223) % lines;
    while (hops--) at = at->next;
    return !at;
}
"""
VECTORS = """#include <stdlib.h>
float x[1 << 16], y[1 << 16];
int main(int count, char **words) {
    for (long pass = atol(words[1]); pass; pass--)
        for (int i = 0; i < 1 << 16; i++) y[i] += pass * x[i];
    return y[7];
}
"""
QUERY = """create table t(a, b); create index i on t(b);
with recursive n(x) as (select 1 union all select x + 1 from n where x < {rows})
insert into t select x, x * 7919 % 10007 from n; select count(*), sum(a) from t group by b % 7;"""
SCRIPT = """counts = dict()
for n in range({rounds}): counts[str(n % 5000)] = counts.get(str(n % 777), 0) + n % 7"""


def words(count: int = 12_000) -> str:
    """Fixed text, in which a few words are common and many are rare."""
    numbers = (n * 7919 % 10007 % (n % 97 * 50 + 3) for n in range(count))
    return "".join(f"{n * 2654435761 % 2**28:x}" + " \n"[i % 4 == 0] for i, n in enumerate(numbers))


def compiled(code: str, program: Path, *options: str) -> str:
    subprocess.run(["cc", "-xc", "-", *options, "-o", program], input=code, text=True, check=True)
    return str(program)


def commands(folder: Path, scale: int = 1) -> dict[str, list[str]]:
    """Those that can run here. Each has tens of millions of instructions for a unit of scale."""
    (text := folder / "words.txt").write_text(words(40_000 * scale))
    found = {
        "gzip": ["gzip", "-9", "-c", str(text)],
        "sqlite": ["sqlite3", ":memory:", QUERY.format(rows=5000 * scale)],
        "CPython": [sys.executable, "-S", "-c", SCRIPT.format(rounds=10_000 * scale)],
        "sort": ["sort", "--parallel=1", str(text)],
    }
    if shutil.which("cc"):
        vectors = compiled(VECTORS, folder / "vectors", "-O3", "-mavx2", "-mfma")
        found["vectorised loop"] = [vectors, str(500 * scale)]
    return {name: command for name, command in found.items() if shutil.which(command[0])}
