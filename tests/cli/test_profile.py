"""`archsim profile` on a real program."""

import json
import shutil
import subprocess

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
        (["--", "no-such-program"], "not a program"),
    ],
)
def test_bad_input(archsim, arguments, message):
    done = archsim("profile", *arguments)
    assert done.status == 2 and message in done.err
