"""A sweep's folder: one file for each finished run, named by its key."""

import contextlib
import dataclasses
import fcntl
import json
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from simulator.errors import InputError
from simulator.files import check_output
from simulator.results.result import Result
from simulator.results.runs import OUTPUTS
from simulator.results.writing import writing


@dataclasses.dataclass(frozen=True)
class Store:
    """Any number of sweeps and workers may use one at the same time."""

    folder: Path

    @property
    def decoded(self) -> Path:
        return self.folder / "runs" / "decoded"

    def path(self, key: str) -> Path:
        return self.folder / "runs" / f"{key}.json"

    def load(self, key: str) -> Result | None:
        """None also for a file that a crash of the whole computer has left damaged."""
        try:
            return Result.load(self.path(key))
        except (FileNotFoundError, InputError):
            return None

    def save(self, key: str, result: Result) -> None:
        with writing(self.path(key)) as partial:
            partial.write_text(json.dumps(result.to_dict(), allow_nan=False))

    @contextlib.contextmanager
    def in_use(self, inputs: Collection[Path]) -> Iterator[None]:
        """The last sweep to leave clears away the decoded traces, and what killed ones left."""
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file, and a sweep writes a folder")
        runs = self.folder / "runs"
        runs.mkdir(parents=True, exist_ok=True)
        for name in OUTPUTS:
            check_output(self.folder / name, inputs)
        with (runs / ".users").open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            self.decoded.mkdir(exist_ok=True)
            try:
                yield
            finally:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(self.decoded, ignore_errors=True)
                    for partial in runs.glob(".*.partial"):
                        partial.unlink(missing_ok=True)

    @contextlib.contextmanager
    def sole_writer(self) -> Iterator[None]:
        """So that the table, the archive and the report all come from the same sweep."""
        with (self.folder / "runs" / ".writer").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
