"""Reading and writing gzip, xz, bzip2 and zstd so that damage is always noticed."""

import bz2
import io
import lzma
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

LEVEL = 3  # of compression; above it, xz is many times slower
_PIECE = 2**17  # bytes handled at a time, which stay in the host's cache
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # pzstd's first frame is skippable


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


class _Streams(io.RawIOBase):
    """Streams one after another. Python's own readers stop silently at one that starts badly."""

    def __init__(self, raw: Any, begin: Callable[[], Any], padded: bool = False) -> None:
        self.raw, self.begin, self.padded = raw, begin, padded
        self.stream = begin()

    def readable(self) -> bool:
        return True

    def readinto(self, space: Any) -> int:
        while len(space):
            packed = b""
            if self.stream.eof:
                if not (packed := self._after(self.stream.unused_data)):
                    break
                self.stream = self.begin()
            elif self.stream.needs_input and not (packed := self.raw.read1(_PIECE)):
                raise EOFError("its archive ends early")
            if plain := self.stream.decompress(packed, min(len(space), _PIECE)):
                space[: len(plain)] = plain
                return len(plain)
        return 0

    def _after(self, unused: bytes) -> bytes:
        """The start of the next stream. xz allows zeros before it, in fours."""
        packed, zeros = unused or self.raw.read1(_PIECE), 0
        while self.padded and packed.startswith(b"\0"):
            rest = packed.lstrip(b"\0")
            packed, zeros = rest or self.raw.read1(_PIECE), zeros + len(packed) - len(rest)
        if zeros % 4:
            raise lzma.LZMAError("the padding after a stream is not a multiple of 4 bytes")
        return packed


def decompressing(raw: Any) -> Any:
    """A reader of a buffered file's contents, or the file itself if it is not compressed.

    Reading raises EOFError if it is cut short, and the decompressor's own error at damage.
    """
    head = raw.peek(6)
    if head.startswith(b"\x1f\x8b"):
        from xopen import xopen

        # With threads, a truncated archive would fail only when it is closed.
        return xopen(raw, "rb", threads=0, format="gz")
    if head.startswith(b"\xfd7zXZ\0"):
        streams = _Streams(raw, lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), padded=True)
    elif head.startswith(b"BZh"):
        streams = _Streams(raw, bz2.BZ2Decompressor)
    elif _ZSTD.match(head):
        zstd = _zstd()
        window = zstd.DecompressionParameter.window_log_max  # `zstd --long` passes the usual limit
        streams = _Streams(raw, lambda: zstd.ZstdDecompressor(options={window: window.bounds()[1]}))
    else:
        return raw
    return io.BufferedReader(streams)


def compressing(path: Path, archive: Any) -> Any:
    """A writer of "gz", "xz", "bz2" or "zst", each with a checksum, or of plain bytes for None."""
    if archive == "zst":
        zstd = _zstd()
        names = zstd.CompressionParameter
        return zstd.open(
            path, "wb", options={names.compression_level: LEVEL, names.checksum_flag: 1}
        )
    from xopen import xopen

    return xopen(path, "wb", format=archive, threads=0, compresslevel=LEVEL)
