"""Recorded traces: readers, the HDF5 store and recording."""

from traces.arrays import from_arrays
from traces.conversion import write_trace
from traces.file import TraceFile
from traces.format import Format, StreamFormat
from traces.formats.hdf5 import write_hdf5
from traces.opening import Trace, open_trace, sample_trace
from traces.recording.command import Command
from traces.recording.record import Recording, record
from traces.regions import Region
from traces.summary import Summary, summarise

__all__ = [
    "Command",
    "Format",
    "Recording",
    "Region",
    "StreamFormat",
    "Summary",
    "Trace",
    "TraceFile",
    "from_arrays",
    "open_trace",
    "record",
    "sample_trace",
    "summarise",
    "write_hdf5",
    "write_trace",
]
