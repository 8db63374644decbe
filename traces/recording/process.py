"""A program running under the tool, as the frames that it sends."""

import contextlib
import os
import select
import subprocess
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from traces.recording.tool.protocol import HEADER, LONGEST_TRANSLATION, PROGRESS, Frame

PLATFORM = "amd64-linux"
OPTIONS = [
    "--quiet",
    "--command-line-only=yes",  # a .valgrindrc could change the rest
    "--vgdb=no",
    "--trace-children=yes",  # through `exec`; the tool turns it off in a child process
    "--child-silent-after-fork=yes",
    "--sigill-diagnostics=yes",
    "--vex-guest-chase=no",  # or instructions that a branch skips are counted
    "--vex-iropt-unroll-thresh=0",
    f"--vex-guest-max-insns={LONGEST_TRANSLATION}",
    "--px-default=allregs-at-each-insn",  # or a load whose value is not used vanishes
]
PIPE_BYTES = 2**20
IDLE_MILLISECONDS = 100
LONGEST_LOG = 2**16

Output = IO[Any] | int | None
Message = tuple[Frame, int, NDArray[np.uint8]]  # with its value and its bytes


class Valgrind:
    """One run of a command. `status` and `log` are set if it comes to its own end."""

    def __init__(self, tool: Path, words: Sequence[str], stdout: Output = None) -> None:
        self.tool, self.words, self.stdout = tool, words, stdout
        self.status: int | None = None
        self.log = ""

    def frames(self, to_skip: int, first_block: int) -> Generator[Message | None]:
        """Start the program. None marks a lull, and closing the iterator kills the program."""
        import fcntl  # not on every system that imports this

        with contextlib.ExitStack() as stack:
            reading, writing = os.pipe()
            progress, log = os.memfd_create("progress"), os.memfd_create("log")
            for file in reading, writing, progress, log:
                stack.callback(os.close, file)
            with contextlib.suppress(OSError):  # a smaller pipe is only slower
                fcntl.fcntl(reading, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
            os.write(progress, np.array((to_skip, first_block), PROGRESS).tobytes())
            # Linux kills the program when the thread that started it ends. So that is one which
            # lasts as long as the recording, whichever threads read it.
            parent = stack.enter_context(ThreadPoolExecutor(1))
            command = self._command({"pipe": writing, "progress": progress, "log-file": log})
            process = parent.submit(subprocess.Popen, command, stdout=self.stdout).result()
            stack.callback(process.wait)
            stack.callback(process.kill)
            yield from _Pipe(reading, process).frames()
            self.status = process.wait()
            start = max(os.fstat(log).st_size - LONGEST_LOG, 0)
            self.log = os.pread(log, LONGEST_LOG, start).decode(errors="replace")

    def _command(self, files: dict[str, int]) -> list[str]:
        # Valgrind looks for a tool in its own folder. VALGRIND_LIB would do instead of climbing
        # out of it, but the program would see that in its environment.
        name = "../" * 32 + str(self.tool).removesuffix(f"-{PLATFORM}")
        # By path, so that the program inherits no descriptor, and no file is ever left behind.
        own = Path("/proc/self").resolve()
        paths = [f"--{option}={own}/fd/{file}" for option, file in files.items()]
        return ["valgrind", f"--tool={name}", *OPTIONS, *paths, "--", *self.words]


class _Pipe:
    """It has no end of file, since the tool opens it afresh after each `exec`."""

    def __init__(self, file: int, process: subprocess.Popen[bytes]) -> None:
        self.file, self.process = file, process
        self.poller = select.poll()
        self.poller.register(file, select.POLLIN)

    def frames(self) -> Iterator[Message | None]:
        with contextlib.suppress(EOFError):
            while True:
                while not self._has_data():
                    yield None
                frame, value, length = self._read(HEADER.itemsize).view(HEADER).item()
                yield Frame(frame), value, self._read(length)
                if frame == Frame.END:
                    return

    def _read(self, length: int) -> NDArray[np.uint8]:
        data, done = np.empty(length, np.uint8), 0
        while done < length:
            if self._has_data():
                done += os.readv(self.file, [data[done:].data])
        return data

    def _has_data(self) -> bool:
        """Wait a moment for it."""
        if self.poller.poll(IDLE_MILLISECONDS):
            return True
        if self.process.poll() is not None and not self.poller.poll(0):
            raise EOFError
        return False
