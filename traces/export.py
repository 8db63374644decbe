"""What the writers of other tools' formats share."""

import contextlib
import logging
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from simulator import InputError, atomic_output, compressing
from simulator.compiler import inlined, shift_right
from simulator.plugins import Block, Kind, Source
from traces.file import ARCHIVES
from traces.parsing.columns import BLOCK_RECORDS
from traces.parsing.fields import Text

log = logging.getLogger("archsim.traces")

LONGEST_OUTPUT_LINE = 48
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


@contextlib.contextmanager
def exporting(
    source: Source, path: Path, format: str, keeps: Collection[int]
) -> Iterator[tuple[Iterator[Block], Any]]:
    """A one-thread source's records of the kinds kept, and a file that its suffix compresses.

    No block is longer than `BLOCK_RECORDS`. A warning counts the records that were left out.
    """
    source.require_whole()
    if source.threads > 1:
        raise InputError(
            f"{source.name} has {source.threads} threads, and {format} holds one; "
            "choose it with --thread"
        )
    kept = np.isin(np.arange(len(Kind)), list(keeps))
    counts = np.zeros(len(Kind), np.int64)

    def blocks() -> Iterator[Block]:
        for whole in source.blocks():
            for first in range(0, len(whole), BLOCK_RECORDS):
                block = whole[first : first + BLOCK_RECORDS]
                found = np.bincount(block.kind, minlength=len(Kind))
                counts[:] += found
                yield block[kept[block.kind]] if found[~kept].any() else block

    archive = path.suffix[1:].lower() if path.suffix.lower() in ARCHIVES else None
    with atomic_output(path, source.files()) as partial, compressing(partial, archive) as out:
        yield blocks(), out
    for kind in np.flatnonzero(counts * ~kept).tolist():
        log.warning("%s has no %s records: left out %d", format, Kind(kind).name, counts[kind])


@inlined
def write_hex(text: Text, at: int, value: int) -> int:
    """Write a number at `text[at]`, and return the position after it."""
    digits = 1
    while digits < 16 and shift_right(value, 4 * digits):
        digits += 1
    for place in range(digits):
        text[at + digits - 1 - place] = _DIGITS[value >> 4 * place & 15]
    return at + digits


@inlined
def write_decimal(text: Text, at: int, value: int) -> int:
    digits, rest = 1, value // 10
    while rest:
        digits, rest = digits + 1, rest // 10
    for place in range(digits):
        text[at + digits - 1 - place] = _DIGITS[value % 10]
        value //= 10
    return at + digits


@inlined
def write_bytes(text: Text, at: int, letters: Text) -> int:
    for letter in letters:
        text[at] = letter
        at += 1
    return at
