"""From PCs to functions and source lines, by the symbols and debug information of ELF files."""

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.plugins import Symbols
from traces.recording.stream import Mapping

log = logging.getLogger("archsim.traces")

DEBUG_FILES = Path("/usr/lib/debug/.build-id")
# Elf64_Sym. pyelftools takes a hundred times as long to parse a table of them.
SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"),
     ("start", "<u8"), ("size", "<u8")]
)  # fmt: skip
TYPE_MASK, FUNCTION, INDIRECT_FUNCTION = 15, 2, 10
_LINE = re.compile(r"(.*):([1-9]\d*)(?: \(discriminator \d+\))?")


def resolve(pcs: NDArray[np.uint64], mappings: Sequence[Mapping]) -> Symbols:
    """Name PCs in ascending order. Where mappings overlap, the last one counts."""
    from elftools.common.exceptions import ELFError

    functions, objects, files = (np.full(len(pcs), "", object) for _ in range(3))
    lines, named = np.zeros(len(pcs), np.int32), np.zeros(len(pcs), bool)
    for start, end, offset, path in reversed(mappings):
        rows = np.flatnonzero((start <= pcs) & (pcs < end) & ~named)
        if not len(rows):
            continue
        named[rows], objects[rows] = True, path
        try:
            offsets = pcs[rows] - np.uint64(start) + np.uint64(offset)
            functions[rows], files[rows], lines[rows] = _places(path, offsets)
        except (OSError, ELFError, ValueError) as error:
            log.debug("no names from %s: %s", path, error)
    function, function_names = _numbered(functions.tolist())
    held_in, object_names = _numbered(objects.tolist())
    file, file_names = _numbered(files.tolist())
    return Symbols(pcs, function, held_in, file, lines, function_names, object_names, file_names)


def _numbered(names: list[str]) -> tuple[NDArray[np.int32], list[str]]:
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return np.fromiter(map(numbers.get, names), np.int32), list(numbers)


def _places(path: str, offsets: NDArray[np.uint64]) -> tuple[list[str], list[str], list[int]]:
    """The function, source file and line of each offset in an ELF file."""
    from elftools.elf.elffile import ELFFile

    with Path(path).open("rb") as file:
        elf = ELFFile(file)
        addresses, described = _linked_addresses(elf, offsets), _debug_file(elf) or Path(path)
    with described.open("rb") as file:
        elf = ELFFile(file)
        functions = _functions(elf, addresses)
        has_lines = elf.get_section_by_name(".debug_line")
    if not has_lines:
        return functions, [""] * len(offsets), [0] * len(offsets)
    return functions, *_lines(described, addresses)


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


def _lines(path: Path, addresses: NDArray[np.uint64]) -> tuple[list[str], list[int]]:
    """addr2line is some twenty times as quick at this as pyelftools."""
    answers = _filter(["addr2line", "-e", str(path)], map(hex, addresses.tolist()))
    found = [_LINE.fullmatch(answer) for answer in answers or [""] * len(addresses)]
    files = [os.path.normpath(each[1]) if each else "" for each in found]
    return files, [int(each[2]) if each else 0 for each in found]


def _filter(command: list[str], lines: Iterable[str]) -> list[str] | None:
    """The answer to each line from a program of binutils, or None if it does not give them."""
    if not shutil.which(command[0]):
        log.warning("names are incomplete without %s, from the package binutils", command[0])
        return None
    asked = "".join(f"{line}\n" for line in lines)
    done = subprocess.run(command, input=asked, capture_output=True, text=True, errors="replace")
    answers = done.stdout.splitlines()
    return answers if len(answers) == asked.count("\n") else None
