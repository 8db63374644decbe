"""Recorded traces: readers, the HDF5 store and recording."""

from traces.arrays import from_arrays
from traces.file import TraceFile
from traces.format import Format, StreamFormat
from traces.opening import Trace, open_trace, sample_trace

__all__ = [
    "Format",
    "StreamFormat",
    "Trace",
    "TraceFile",
    "from_arrays",
    "open_trace",
    "sample_trace",
]
