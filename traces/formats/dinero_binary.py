"""Dinero's binary format: a 32-bit address, a 16-bit size, a label and a pad byte."""

import contextlib
from collections.abc import Iterator

import numpy as np

from simulator import InputError
from simulator.compiler import Vector, compiled, word_at
from simulator.plugins import Block, is_flush
from traces.file import HEAD_BYTES, TraceFile
from traces.format import StreamFormat
from traces.formats.din import LABELS
from traces.parsing.binary import batches, head_records
from traces.parsing.columns import BLOCK_RECORDS, ColumnPool, Columns, put, sized_accesses
from traces.parsing.rereading import rereadable

RECORD_BYTES = 8
LABEL, FETCH = 6, 2  # the label's byte, and its value in a fetch


@compiled
def _decode(data: Vector[np.uint8], count: int, out: Columns) -> int:
    """Returns how many records come before the first with a bad label."""
    for row in range(count):
        record = word_at(data, row * RECORD_BYTES)
        label, size = record >> 48 & 0xFF, record >> 32 & 0xFFFF
        if label >= len(LABELS):
            return row
        kind = LABELS[label]
        put(out, row, kind, record & 0xFFFFFFFF, size if size or is_flush(kind) else 1)
    return count


class DineroBinary(StreamFormat):
    """Dinero's binary format, with 32-bit addresses."""

    @classmethod
    def recognise(cls, file: TraceFile) -> float:
        records = head_records(file, RECORD_BYTES)
        size, label = records.view("<u2")[:, 2], records[:, LABEL]
        likely = (label < len(LABELS)) & np.isin(size, [*range(1, 17), 32, 64]) | (label >> 1 == 2)
        return 0.9 if len(records) and likely.all() else 0.0  # it has no signature

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        self.traits = sized_accesses(fetches=self._has_fetches())

    def _has_fetches(self) -> bool:
        early = FETCH in head_records(self.file, RECORD_BYTES)[:, LABEL]
        if early or len(self.file.head) < HEAD_BYTES:
            return early
        self.file = rereadable(self.file)
        # Faults are left to the reading itself, which may stop before them.
        with contextlib.suppress(InputError):
            for data, count in batches(self.file, RECORD_BYTES, BLOCK_RECORDS):
                if FETCH in data[LABEL : count * RECORD_BYTES : RECORD_BYTES]:
                    return True
        return False

    def read(self) -> Iterator[Block]:
        pool, done = ColumnPool(), 0
        for data, count in batches(self.file, RECORD_BYTES, BLOCK_RECORDS):
            out = pool.take()
            sound = _decode(data, count, out)
            done += sound
            if sound < count:
                raise InputError(f"{self.file.label}, record {done + 1}: a label is from 0 to 5")
            yield out.block(count)
