"""The docs' examples run, their links lead somewhere, and the reference pages are current."""

import re
import shlex
import shutil
import subprocess
import sys
import types

import pytest

from docs.reference import PAGES, definitions
from simulator import Machine, simulate
from tests.conftest import ROOT, missing
from traces import sample_trace
from traces.recording.command import tool_runs_here

DOCS = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Pages that run a program.
RECORD = {"README", "getting-started", "recording", "profiling", "tutorial-prefetcher"}
BLOCK = re.compile(r"^```(python|sh|toml|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(ROOT))


def has_examples(page):
    return any(language in ("python", "sh") for language, _ in BLOCK.findall(page.read_text()))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in DOCS if has_examples(page)], ids=name)
def test_examples_run(page, archsim, tmp_path, monkeypatch):
    can_record = shutil.which("valgrind") and shutil.which("cc") and tool_runs_here()
    if page.stem in RECORD and not can_record:
        missing("valgrind or cc is not installed, or this is not x86-64 Linux")
    for folder in ("traces/samples", "docs/examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    script = types.ModuleType(f"example_{page.stem.replace('-', '_')}")
    monkeypatch.setitem(sys.modules, script.__name__, script)
    for language, code in BLOCK.findall(page.read_text()):
        if file := re.match(r"# file: (\S+)", code):
            (tmp_path / file[1]).write_text(code)
        elif language == "python":
            exec(compile(code, name(page), "exec"), vars(script))
        elif language == "sh":
            for line in re.findall(r"^cc .*", code, re.MULTILINE):
                subprocess.run(shlex.split(line), check=True)
            for line in re.findall(r"^archsim (.*)", code.replace("\\\n", ""), re.MULTILINE):
                finished = archsim(*shlex.split(line, comments=True))
                assert finished.status == 0, f"{line}: {finished.err}"


@pytest.mark.parametrize("page", DOCS, ids=name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)", BLOCK.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("file", PAGES)
def test_reference_pages_are_current(file):
    assert (ROOT / "docs" / file).read_text() == PAGES[file](), "run python docs/reference.py"


@pytest.mark.parametrize("preset", ["flat4", "mesh32", "mcd", "modern"])
def test_every_statistic_is_defined(preset):
    patterns = [re.sub(r"\b[A-Z]+\b|\\\*", r"[\\w.]+", re.escape(each)) for each in definitions()]
    machine = Machine.load(preset).set({"l2.prefetcher": "stream", "tlb": {}})
    stats = simulate(sample_trace(), machine, limit=1000).stats
    assert [each for each in stats if not re.fullmatch("|".join(patterns), each)] == []
