"""Writing both of Dinero's text formats."""

from pathlib import Path

import numpy as np

from simulator.compiler import Vector, compiled
from simulator.plugins import Kind, Source, is_fetch, is_load
from traces.export import LONGEST_OUTPUT_LINE, exporting, write_hex
from traces.parsing.columns import BLOCK_RECORDS
from traces.parsing.fields import NEWLINE, SPACE, Text

_LABEL_OF = {
    **dict.fromkeys(filter(is_load, Kind), 0),
    **dict.fromkeys([Kind.STORE, Kind.WRITEBACK], 1),
    **dict.fromkeys(filter(is_fetch, Kind), 2),
    Kind.COPY_BACK: 4,
    Kind.INVALIDATE: 5,
}


@compiled
def _encode(
    mark: Text, address: Vector[np.int64], size: Vector[np.uint16], sizes: bool, text: Text
) -> int:
    at = 0
    for row in range(len(mark)):
        text[at], text[at + 1] = mark[row], SPACE
        at = write_hex(text, at + 2, address[row])
        if sizes:
            text[at] = SPACE
            at = write_hex(text, at + 1, size[row])
        text[at] = NEWLINE
        at += 1
    return at


def write_dinero(source: Source, path: Path, marks: bytes, sizes: bool) -> None:
    """`marks` has the first character of a line, for each of the six labels."""
    mark_of = np.array([marks[_LABEL_OF.get(kind, 0)] for kind in Kind], np.uint8)
    text = np.empty(BLOCK_RECORDS * LONGEST_OUTPUT_LINE, np.uint8)
    with exporting(source, path, "Dinero's format", keeps=_LABEL_OF) as (blocks, out):
        for block in blocks:
            end = _encode(
                mark_of[block.kind], block.address.view(np.int64), block.size, sizes, text
            )
            out.write(text[:end].data)
