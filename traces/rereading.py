"""A second pass over a trace, for a reader that must look through all of it first."""

import tempfile
import weakref

from simulator import InputError
from traces.file import TraceFile


def rereadable(file: TraceFile) -> TraceFile:
    """The file itself, or a temporary copy of all that a pipe gives."""
    if not file.is_pipe:
        return file
    buffer = memoryview(bytearray(2**20))
    try:
        copy = tempfile.NamedTemporaryFile(prefix="archsim-")  # noqa: SIM115
        with file.stream() as stream:
            while count := stream.fill(buffer):
                copy.write(buffer[:count])
        copy.flush()
    except OSError as error:
        raise InputError(f"cannot keep {file.label} under TMPDIR: {error.strerror}") from None
    saved = TraceFile(copy.name)
    saved.label, saved.name = file.label, file.name
    weakref.finalize(saved, copy.close)
    return saved
