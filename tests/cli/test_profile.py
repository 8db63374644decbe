"""`archsim profile` on a real program."""

import json
import re
import shutil
import subprocess

import pandas as pd
import pytest

from simulator.cli.main import run
from tests.conftest import missing

STEPS, CHASE_LINE = 50_000, 6
CHASE = f"""#include <stdio.h>
#define NODES 10000
struct node {{ struct node *next; long pad[7]; }} nodes[NODES];
__attribute__((noinline)) struct node *chase(struct node *at, long steps) {{
    while (steps--)
        at = at->next;
    return at;
}}
int main(void) {{
    for (long n = 0; n < NODES; n++)
        nodes[n].next = &nodes[(n + 3001) % NODES];
    printf("ended at %ld\\n", chase(nodes, {STEPS}) - nodes);
}}
"""
# The nodes fit in neither cache, so a step takes 3 + 10 + 200 cycles.
MACHINE = """
core = {model = "out-of-order", width = 4, reorder_buffer = 128, branch_predictor = "gshare"}
l1i = {size = "32KiB", ways = 8}
l1d = {size = "32KiB", ways = 8, latency = 3}
l2 = {size = "128KiB", ways = 8, latency = 10}
memory = {latency = 200}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    for program in ("valgrind", "gcc"):
        if not shutil.which(program):
            missing(f"{program} is not installed")
    folder = tmp_path_factory.mktemp("chase")
    (folder / "chase.c").write_text(CHASE)
    (folder / "machine.toml").write_text(MACHINE)
    subprocess.run(["gcc", "-O2", "-g", "chase.c", "-o", "chase"], cwd=folder, check=True)
    return folder


@pytest.fixture
def profiled(folder, capfd, monkeypatch):
    monkeypatch.chdir(folder)

    def command(*arguments):
        capfd.readouterr()
        assert run(["profile", "--machine", "machine.toml", "--json", *arguments]) == 0
        return json.loads(capfd.readouterr().out)  # so the program's own output is not there

    return command


def first_row(table):
    return {name: column[0] for name, column in table.items()}


def test_a_pointer_chase_is_blamed_on_its_line(profiled, folder):
    live = profiled("--", "./chase")["details"]
    line = first_row(live["lines"])
    assert (line["function"], line["line"]) == ("chase", CHASE_LINE)
    assert line["file"].endswith("chase.c")
    assert line["instructions"] == STEPS
    assert line["l2.misses"] == pytest.approx(STEPS, rel=0.02)
    assert line["cycles"] == pytest.approx(STEPS * 213, rel=0.03)

    assert run(["trace", "record", "chase.h5", "--", "./chase"]) == 0
    (folder / "chase").rename(folder / "gone")  # the trace has its own symbols
    replayed = first_row(profiled("chase.h5")["details"]["lines"])
    (folder / "gone").rename(folder / "chase")
    for name in ("function", "file", "line", "instructions"):
        assert replayed[name] == line[name]
    assert replayed["cycles"] == pytest.approx(line["cycles"], rel=0.001)


def test_instructions_by_line_are_callgrinds(profiled, folder):
    options = ["--tool=callgrind", "--compress-strings=no", "--compress-pos=no"]
    command = ["valgrind", *options, "--callgrind-out-file=theirs", "./chase"]
    subprocess.run(command, capture_output=True, check=True)
    rows = (folder / "theirs").read_text().split("\nfn=chase\n")[1].split("\n\n")[0].splitlines()
    theirs = {}
    for line, count in (map(int, row.split()) for row in rows):
        theirs[line] = theirs.get(line, 0) + count
    table = profiled("--functional", "--", "./chase")["details"]["lines"]
    ours = zip(table["function"], table["line"], table["instructions"], strict=True)
    assert {line: count for function, line, count in ours if function == "chase"} == theirs


def test_a_stripped_function_is_named_by_where_it_starts(profiled):
    subprocess.run(["strip", "chase", "-o", "bare"], check=True)
    listed = subprocess.run(["nm", "chase"], capture_output=True, text=True, check=True).stdout
    (start,) = (int(line.split()[0], 16) for line in listed.splitlines() if line.endswith(" chase"))
    named, bare = (profiled("--functional", "--", f"./{each}") for each in ("chase", "bare"))
    named, bare = (first_row(each["details"]["functions"]) for each in (named, bare))
    assert (named["function"], bare["function"]) == ("chase", f"bare+{start:#x}")
    assert bare["instructions"] == named["instructions"]


THREADS = """#include <atomic>
#include <mutex>
#include <thread>
namespace app { alignas(64) std::atomic<long> total; alignas(64) std::mutex lock; }
void work() {
    for (int n = 0; n < 2000; n++)
        app::total++;
    app::lock.lock();
    for (volatile int n = 0; n < 20000; n = n + 1) {}
    app::lock.unlock();
}
int main() { std::thread other(work); work(); other.join(); return 3; }
"""


def test_the_threads_of_a_cpp_program(profiled, folder):
    if not shutil.which("g++"):
        missing("g++ is not installed")
    (folder / "app.cpp").write_text(THREADS)
    subprocess.run(["g++", "-O2", "-g", "-pthread", "app.cpp", "-o", "app"], check=True)
    result = profiled("--set", "cores=2", "--callgrind", "threads.out", "--", "./app")
    details, stats = result["details"], result["stats"]
    assert result["workload"] == {"exit_status": 3}
    line, code = first_row(details["sharing"]), first_row(details["sharing_code"])
    assert (line["variable"], line["sharing"], line["cores"]) == ("app::total", "true", [0, 1])
    assert (code["function"], code["line"], code["bytes"]) == ("work()", 7, "0-7")

    lines = pd.DataFrame(details["lines"])
    waits = lines[lines["function"] == "work()"].set_index("line")["cycles.sync"]
    assert waits[8] == waits.sum() > 20_000  # one thread waits while the other counts
    assert lines["cycles.sync"].sum() == stats["cycles.sync"]
    assert "(thread not yet started)" in details["functions"]["function"]

    command = ["callgrind_annotate", "--show=CyclesSync,Instructions", "--show-percs=no"]
    done = subprocess.run([*command, "threads.out"], capture_output=True, text=True, check=True)
    rows = [" ".join(row.split()) for row in done.stdout.splitlines()]
    assert f"{stats['cycles.sync']:,} {stats['instructions']:,} PROGRAM TOTALS" in rows
    assert any(re.fullmatch(rf"{waits[8]:,} \d+ app::lock.lock\(\);", row) for row in rows)


def test_a_limit_stops_the_program(profiled):
    region = ["--fast-forward", "1M", "--warmup", "10k", "--limit", "20k"]
    result = profiled(*region, "--", "sh", "-c", "while :; do :; done")
    assert sum(result["details"]["functions"]["instructions"]) == 20_000
    assert result["notes"] == []


def test_no_output_replaces_the_program_or_its_input(folder, archsim):
    for name in ("chase", "chase.c"):
        done = archsim(
            "profile", "--callgrind", folder / name, "--", folder / "chase", folder / "chase.c"
        )
        assert done.status == 2 and "is an input" in done.err


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["gzip-sample", "awk-sample"], "give one trace"),
        (["gzip-sample", "--", "true"], "give one trace"),
        (["--format", "din", "--", "true"], "no effect on a command"),
        (["true"], "put it after --"),
        (["--", "no-such-program"], "not a program"),
    ],
)
def test_bad_input(archsim, arguments, message):
    done = archsim("profile", *arguments)
    assert done.status == 2 and message in done.err
