"""What the formats of fixed-size records share."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from simulator import InputError
from traces.file import TraceFile

PADDING = 8  # a word may be read from a record's last byte


def batches(
    file: TraceFile, record_bytes: int, most: int
) -> Iterator[tuple[NDArray[np.uint8], int]]:
    """A buffer, filled again and again, and how many records it holds."""
    data = np.zeros(most * record_bytes + PADDING, np.uint8)
    with file.stream() as stream:
        while filled := stream.fill(data[:-PADDING]):
            count, spare = divmod(filled, record_bytes)
            if spare:
                raise InputError(
                    f"{file.label} is truncated, or in another format: "
                    f"it ends {spare} bytes into a record of {record_bytes}"
                )
            file.note_progress(stream)
            yield data, count


def head_records(file: TraceFile, record_bytes: int) -> NDArray[np.uint8]:
    """The file's first records, one to a row."""
    count = len(file.head) // record_bytes
    return np.frombuffer(file.head, np.uint8, count * record_bytes).reshape(count, record_bytes)
