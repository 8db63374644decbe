"""Writes docs/validation.md."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks.champsim import FOLDER_HELP, FOLDER_VARIABLE, Reference
from benchmarks.validation import (
    cachegrind,
    caches,
    champsim,
    dpc4,
    dram,
    lead,
    mesh,
    mixes,
    ramulator,
    threads,
)
from simulator import atomic_output

ROOT = Path(__file__).resolve().parents[2]
HEAD = """# Validation

Errors against the tools that each part's specialists trust. `python -m benchmarks.validation`
writes this page. It needs the reference answers, which are kept beside the checkout and not in
it, and valgrind. [The model](model.md) lists the shortcuts behind these errors."""


def main(
    shared: Annotated[Path, typer.Argument(help="The reference data.")] = ROOT.parent / "shared",
    folder: Annotated[
        Path | None, typer.Option("--champsim", envvar=FOLDER_VARIABLE, help=FOLDER_HELP)
    ] = None,
) -> None:
    if folder is None and (shared / "reference/champsim").is_dir():
        folder = shared / "reference/champsim"
    reference = Reference(folder) if folder else None
    sections = [part.section(shared) for part in (caches, dram, ramulator, mesh, lead)]
    sections += [part.section(reference) for part in (champsim, dpc4, mixes)]
    sections += [cachegrind.section(shared), threads.section(shared)]
    with atomic_output(ROOT / "docs/validation.md") as partial:
        partial.write_text("\n\n".join([HEAD, *map(str.strip, sections)]) + "\n", encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
