"""A sweep's folder: one file for each finished run, named by its key."""

import contextlib
import dataclasses
import secrets
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from simulator.errors import InputError
from simulator.files import check_output
from simulator.results.result import Result
from simulator.results.runs import OUTPUTS

if TYPE_CHECKING:
    from filelock import BaseFileLock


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
        result.save(self.path(key))

    @contextlib.contextmanager
    def in_use(self, inputs: Collection[Path]) -> Iterator[None]:
        """The last sweep to leave clears away the decoded traces, and what killed ones left."""
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file, and a sweep writes a folder")
        runs = self.folder / "runs"
        runs.mkdir(parents=True, exist_ok=True)
        for name in OUTPUTS:
            check_output(self.folder / name, inputs)
        # Not every system has shared locks, so each sweep holds a file of its own.
        entry_lock, own = _lock(runs / ".users"), _lock(runs / f".user-{secrets.token_hex(8)}")
        with entry_lock:
            self.decoded.mkdir(exist_ok=True)
            own.acquire()
        try:
            yield
        finally:
            with entry_lock:
                own.release()
                others = [path for path in runs.glob(".user-*") if not _remove_if_free(path)]
                if not others:
                    shutil.rmtree(self.decoded, ignore_errors=True)
                    for partial in runs.glob(".*.partial"):
                        partial.unlink(missing_ok=True)

    def sole_writer(self) -> "BaseFileLock":
        """So that the table, the archive and the report all come from the same sweep."""
        return _lock(self.folder / "runs" / ".writer")


def _lock(path: Path) -> "BaseFileLock":
    """The operating system releases it if its process is killed."""
    from filelock import FileLock

    return FileLock(path)


def _remove_if_free(path: Path) -> bool:
    """False if a sweep still holds the file."""
    try:
        with _lock(path).acquire(blocking=False):
            pass
    except (TimeoutError, PermissionError):  # the second: another user's
        return False
    path.unlink(missing_ok=True)
    return True
