"""A trace's bytes: from a file or a pipe, decompressed as they are read."""

import codecs
import contextlib
import io
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simulator import InputError, decompressing

HEAD_BYTES = 2**16
ARCHIVES = (".gz", ".xz", ".bz2", ".zst")
_ZIP = b"PK\x03\x04"
_UNREAD_ARCHIVES = {b"\xff\x06\0\0sNaPpY": "snappy", b"\x04\x22\x4d\x18": "lz4"}


class _ZipChunks:
    """A zip's only file, or the numbered chunks that drmemtrace cuts a thread into, joined."""

    def __init__(self, label: str, raw: Any) -> None:
        if not raw.seekable():
            raise InputError(f"{label}: a zip archive cannot be read from a pipe")
        try:
            archive = zipfile.ZipFile(raw)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            raise InputError(f"{label} is a truncated or damaged zip archive") from None
        names = archive.namelist()
        if len(names) > 1 and not all(name.startswith("chunk.") for name in names):
            raise InputError(f"{label} is a zip archive of several files; unpack it first")
        self.members = map(archive.open, names)
        self.member: Any = io.BytesIO()

    def readinto(self, space: memoryview) -> int:
        count = 0
        while self.member and (count := count + self.member.readinto(space[count:])) < len(space):
            self.member = next(self.members, None)
        return count


class Stream:
    """One pass over a trace's bytes."""

    def __init__(self, label: str, raw: Any) -> None:
        self.label, self.raw = label, raw
        self.unread = memoryview(b"")
        zipped = raw.peek(len(_ZIP)).startswith(_ZIP)
        self.decompressed: Any = _ZipChunks(label, raw) if zipped else decompressing(raw)

    def fill(self, buffer: Any) -> int:
        """Read into a byte array and return how much. Less than all of it means the end."""
        space = memoryview(buffer)
        count = min(len(space), len(self.unread))
        space[:count], self.unread = self.unread[:count], self.unread[count:]
        try:
            return count + self.decompressed.readinto(space[count:])
        except EOFError:
            raise InputError(f"{self.label} is truncated: its archive ends early") from None
        except Exception as error:  # every decompressor has an error class of its own
            raise InputError(f"{self.label} is damaged and cannot be read: {error}") from None

    def peek(self, count: int) -> bytes:
        buffer = bytearray(count)
        head = bytes(buffer[: self.fill(buffer)])
        self.unread = memoryview(head)
        return head


class TraceFile:
    """What a format is given: a file, a folder or a pipe, with its first bytes as `head`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        standard_input = os.fspath(path) == "-"
        self.label = "standard input" if standard_input else os.fspath(path)  # for messages
        self.name = "stdin" if standard_input else Path(path).absolute().name
        self.path = Path("/dev/stdin") if standard_input else Path(path).absolute()
        self.is_folder = self.path.is_dir()
        self.is_pipe = standard_input or not (self.is_folder or self.path.is_file())
        self.head = b""
        self.compressed = False
        self.share_read: float | None = None
        self._pipe: Stream | None = None
        if not self.is_folder:
            stream = Stream(self.label, sys.stdin.buffer if standard_input else self._open())
            self.compressed = stream.decompressed is not stream.raw
            with contextlib.nullcontext() if self.is_pipe else stream.raw:
                self.head = stream.peek(HEAD_BYTES)
            self._pipe = stream if self.is_pipe else None
            self._refuse_wrappers()

    def _refuse_wrappers(self) -> None:
        """A format without a signature might read these as records."""
        head = self.head
        if head[257:265] in (b"ustar\x0000", b"ustar  \x00"):
            raise InputError(f"{self.label} is a tar archive; unpack it with `tar -xf` first")
        for magic, packing in _UNREAD_ARCHIVES.items():
            if head.startswith(magic):
                raise InputError(f"{self.label} is compressed with {packing}; decompress it first")
        marked = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if marked and head[:64].decode("utf-16", "replace").isascii():
            raise InputError(f"{self.label} is UTF-16 text; save it as UTF-8")

    def _open(self) -> Any:
        try:
            # By descriptor, so that the contents and not the suffix choose the decompressor.
            return os.fdopen(os.open(self.path, os.O_RDONLY), "rb")
        except OSError as error:
            raise InputError(f"{self.label}: {error.strerror}") from None

    @contextlib.contextmanager
    def stream(self) -> Iterator[Stream]:
        """The bytes from the start. A pipe gives them once."""
        if self.is_folder:
            raise InputError(f"{self.label} is a folder; this format is read from one file")
        if self.is_pipe and self._pipe is None:
            raise InputError(
                f"{self.label} can be read only once, and this needs it again; "
                "save it first with `archsim trace convert`"
            )
        stream, self._pipe = self._pipe or Stream(self.label, self._open()), None
        with stream.raw:
            yield stream

    @contextlib.contextmanager
    def preview(self) -> Iterator[Stream]:
        """As `stream`, but a pipe is kept in a temporary file, and can then be read once more."""
        with self.stream() as stream:
            if not self.is_pipe:
                yield stream
                return
            copy = tempfile.TemporaryFile(prefix="archsim-")  # noqa: SIM115
            buffer = bytearray(HEAD_BYTES)
            while count := stream.fill(buffer):
                copy.write(buffer[:count])
        copy.seek(0)
        yield Stream(self.label, copy)
        copy.seek(0)
        self._pipe = Stream(self.label, copy)

    def note_progress(self, stream: Stream) -> None:
        if not self.is_pipe:
            self.share_read = stream.raw.tell() / max(os.fstat(stream.raw.fileno()).st_size, 1)
