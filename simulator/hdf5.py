"""Opening HDF5 files, for every format that is stored in one."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simulator.errors import InputError

# Locks fail on some file systems, so the first way has none. But if this process has the file open,
# libhdf5 shares that handle, and only with the same settings. h5py's usual ones come next, and
# another driver does not share at all.
_WAYS_TO_OPEN: list[dict[str, Any]] = [
    {"locking": False},
    {},
    {"locking": False, "driver": "stdio"},
]


def open_hdf5(path: Path, checked: bool = False) -> Any:
    """An h5py file to read. Unless `checked` before, it is refused if it draws on other files."""
    stored = _open(path)
    if not checked and (found := _first_outside(stored)):
        stored.close()
        raise InputError(f"{found}, and archsim reads only HDF5 files that hold all their own data")
    return stored


def _open(path: Path) -> Any:
    import h5py

    faults = []
    for settings in _WAYS_TO_OPEN:
        try:
            return h5py.File(path, rdcc_nbytes=0, **settings)  # whole chunks are read, once each
        except OSError as error:
            faults.append(error)
    if any("already open for write" in str(each) for each in faults):
        raise InputError(
            "a program has it open for writing; close it there, or if that program has ended, "
            "run `h5clear -s` on it"
        )
    raise faults[0]


def _first_outside(stored: Any) -> str | None:
    """Describe the first object whose data is elsewhere. No link out of the file is followed."""
    from h5py import h5d, h5l, h5o

    links: list[tuple[bytes, int]] = []
    stored.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
    for name, kind in links:
        label = name.decode(errors="replace")
        if kind not in (h5l.TYPE_HARD, h5l.TYPE_SOFT):
            return f"{label} is an external link"
        if kind == h5l.TYPE_HARD and isinstance(item := h5o.open(stored.id, name), h5d.DatasetID):
            settings = item.get_create_plist()
            if settings.get_layout() == h5d.VIRTUAL:
                return f"{label} is a virtual dataset"
            if settings.get_external_count():
                return f"{label} has external storage"
    return None


class Hdf5Output(io.FileIO):
    """A new file for h5py to write. libhdf5 does not recover from a failed write, such as on a full
    disk, so the failure is hidden from it until `check`, or the end of the `with` block."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), "w+")
        self.failure: OSError | None = None

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or OSError(error.errno, error.strerror, self.name)

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        with self._noting_failure():
            while rest:
                rest = rest[super().write(rest) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    def check(self) -> None:
        if self.failure:
            raise self.failure from None

    def __exit__(self, *_: object) -> None:
        with self._noting_failure():
            self.close()
        self.check()
