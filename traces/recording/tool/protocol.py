"""What the tool sends down its pipe: frames, each a `HEADER` and then `length` bytes."""

import enum

import numpy as np


class Frame(enum.IntEnum):
    RECORDING = 0  # skipping is over, but for the next `value` instructions
    CODE = 1  # `ENTRY`s, for blocks that have not run yet
    RUN = 2  # thread `value` ran these: a block's number and then its addresses, a word each
    MAPPING = 3  # a `MAPPING`, and the name of its file
    THREAD = 4  # thread `value` was created
    CHILD = 5  # a child process was created
    END = 6


class Entry(enum.IntEnum):
    """Valgrind translates code with one way in and several ways out. Each way out makes a block:
    all the entries from BEGIN to that EXIT. Blocks are numbered in the order of their EXITs."""

    LOAD = 0  # these three are as in `Kind`
    STORE = 1
    FETCH = 2
    BEGIN = 3
    EXIT = 4  # `address` is where it leads, or 0 if that varies


HEADER = np.dtype([("frame", "<i8"), ("value", "<i8"), ("length", "<i8")])
ENCODING_BYTES = 16
ENTRY = np.dtype(
    [("encoding", "u1", ENCODING_BYTES), ("address", "<u8"), ("size", "<u4"), ("kind", "<u4")]
)
MAPPING = np.dtype([("start", "<i8"), ("end", "<i8"), ("offset", "<i8")])

# A file that the tool reads as it starts, and updates for the program that may replace this one.
PROGRESS = np.dtype([("to_skip", "<i8"), ("blocks", "<i8")])

# Skipping ends between valgrind's time slices, which are of 100,000 translations. So it stops
# short by more than a slice, and the reader drops the rest.
LONGEST_TRANSLATION = 50
SKIP_MARGIN = 110_000 * LONGEST_TRANSLATION
