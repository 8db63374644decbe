"""The contract for trace formats."""

import abc
from collections.abc import Iterator
from pathlib import Path

from simulator.plugins import Block, Source, skip_steps
from traces.file import TraceFile


class Format(abc.ABC):
    """A way to store traces. It is built on one file, and gives that file as a source."""

    def __init__(self, file: TraceFile) -> None:
        self.file = file

    @classmethod
    def recognise(cls, file: TraceFile) -> float:
        """How well the file fits, from 0 to 1. The best fit wins, if it is at least a half."""
        return 0.0

    @abc.abstractmethod
    def source(self) -> Source:
        """The file's records."""


class StreamFormat(Format, Source):
    """A format of one thread that is read from start to end. It sets `traits` and has `read`."""

    def __init__(self, file: TraceFile) -> None:
        super().__init__(file)
        self.name = file.name

    @abc.abstractmethod
    def read(self) -> Iterator[Block]:
        """Every record, from the start."""

    def source(self) -> Source:
        return self

    def blocks(self, thread: int = 0, start: int = 0) -> Iterator[Block]:
        return skip_steps(self.read(), self.traits, start)

    def files(self) -> list[Path]:
        return [self.file.path]

    def progress(self) -> float | None:
        return self.file.share_read
