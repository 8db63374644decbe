"""Recording a program into a file."""

import dataclasses
import os
from pathlib import Path

from traces.formats.hdf5 import write_hdf5
from traces.recording.command import Command, Words, checked_words, tool_runs_here
from traces.recording.lackey import record_with_lackey
from traces.recording.process import Output


@dataclasses.dataclass(frozen=True)
class Recording:
    path: Path
    exit_status: int | None  # the program's, or None if it was stopped at the limit


def record(
    out: str | os.PathLike[str],
    command: Words,
    fast_forward: int = 0,
    limit: int | None = None,
    stdout: Output = None,
) -> Recording:
    """Run a single-threaded program and store its trace. Its child processes are left out.

    The program keeps this process's input and outputs, unless `stdout` redirects one. It is
    stopped once `limit` instructions have been stored, after the first `fast_forward`.
    """
    if not tool_runs_here():
        status = record_with_lackey(out, checked_words(command), fast_forward, limit, stdout)
        return Recording(Path(out), status)
    source = Command(command, fast_forward, limit, stdout)
    write_hdf5(source, out)
    return Recording(Path(out), source.exit_status)
