"""From PCs to functions and source lines, by the symbols and debug information of ELF files."""

import logging
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.plugins import Place, Symbols
from traces.recording.stream import Mapping

log = logging.getLogger("archsim.traces")

DEBUG_FILES = Path("/usr/lib/debug/.build-id")
# Elf64_Sym. pyelftools takes a hundred times as long to parse a table of them.
SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"),
     ("start", "<u8"), ("size", "<u8")]
)  # fmt: skip
TYPE_MASK, FUNCTION, INDIRECT_FUNCTION = 15, 2, 10
_LINE = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")


def resolve(pcs: NDArray[np.uint64], mappings: Sequence[Mapping]) -> Symbols:
    """Where mappings overlap, the last one counts. Generated code is in none, and has no row."""
    from elftools.common.exceptions import ELFError

    places: list[tuple[int, Place]] = []
    for start, end, offset, path in reversed(mappings):
        inside = (start <= pcs) & (pcs < end)
        if not inside.any():
            continue
        own, pcs = pcs[inside], pcs[~inside]
        try:
            found = list(_places(path, own - np.uint64(start) + np.uint64(offset)))
        except (OSError, ELFError, ValueError) as error:
            log.debug("no names from %s: %s", path, error)
            found = [Place(object=path)] * len(own)
        places += zip(own.tolist(), found, strict=True)
    return Symbols.from_places(places)


def _places(path: str, offsets: NDArray[np.uint64]) -> Iterator[Place]:
    from elftools.elf.elffile import ELFFile

    with Path(path).open("rb") as file:
        elf = ELFFile(file)
        addresses, described = _linked_addresses(elf, offsets), _debug_file(elf) or Path(path)
    with described.open("rb") as file:
        elf = ELFFile(file)
        functions = _functions(elf, addresses)
        has_lines = any(map(elf.get_section_by_name, (".debug_line", ".gnu_debuglink")))
    lines = _lines(described, addresses) if has_lines else [("", 0)] * len(addresses)
    for function, (source, line) in zip(functions, lines, strict=True):
        yield Place(function, path, source, line)


def _linked_addresses(elf: Any, offsets: NDArray[np.uint64]) -> NDArray[np.uint64]:
    addresses = offsets.copy()
    for segment in elf.iter_segments("PT_LOAD"):
        start = segment["p_offset"]
        inside = (start <= offsets) & (offsets < start + segment["p_filesz"])
        addresses[inside] = offsets[inside] - np.uint64(start) + np.uint64(segment["p_vaddr"])
    return addresses


def _debug_file(elf: Any) -> Path | None:
    """Where a distribution keeps what it stripped from the file."""
    section = elf.get_section_by_name(".note.gnu.build-id")
    for note in section.iter_notes() if section else ():
        build = str(note["n_desc"])
        if (path := DEBUG_FILES / build[:2] / f"{build[2:]}.debug").is_file():
            return path
    return None


def _functions(elf: Any, addresses: NDArray[np.uint64]) -> list[str]:
    section = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
    table = np.frombuffer(section.data() if section else b"", SYMBOL)
    is_function = np.isin(table["info"] & TYPE_MASK, (FUNCTION, INDIRECT_FUNCTION))
    table = table[is_function & (table["size"] > 0)]
    if not len(table):
        return [""] * len(addresses)
    # Of several names for one function the last is found, and local names come first in ELF.
    table = table[np.argsort(table["start"], kind="stable")]
    rows = np.searchsorted(table["start"], addresses, side="right") - 1
    rows[addresses >= table["start"][rows] + table["size"][rows]] = -1
    used = np.unique(rows[rows >= 0]).tolist()
    names = [section.stringtable.get_string(int(table["name"][row])) for row in used]
    names = [name.partition("@")[0] for name in names]  # without a version
    if any(name.startswith(("_Z", "_R")) for name in names):
        names = _filter(["c++filt"], names) or names
    by_row = dict(zip(used, names, strict=True))
    return [by_row.get(row, "") for row in rows.tolist()]


def _lines(path: Path, addresses: NDArray[np.uint64]) -> list[tuple[str, int]]:
    """addr2line is some twenty times as quick at this as pyelftools."""
    answers = _filter(["addr2line", "-e", str(path)], map(hex, addresses.tolist()))
    matches = map(_LINE.fullmatch, answers or [""] * len(addresses))
    return [(each[1], int(each[2])) if each and each[2] != "0" else ("", 0) for each in matches]


def _filter(command: list[str], lines: Iterable[str]) -> list[str] | None:
    """The answer to each line from a program of binutils, or None if it does not give them."""
    if not shutil.which(command[0]):
        log.warning("names are incomplete without %s, from the package binutils", command[0])
        return None
    asked = "".join(f"{line}\n" for line in lines)
    done = subprocess.run(command, input=asked, capture_output=True, text=True, errors="replace")
    answers = done.stdout.splitlines()
    return answers if len(answers) == asked.count("\n") else None
