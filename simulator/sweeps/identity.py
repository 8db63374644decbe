"""The key of a run: a digest of everything that its result depends on."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from simulator.compiler import code_digest
from simulator.machine.settings import Settings
from simulator.plugins.policy import Choice, State
from simulator.plugins.source import Source

ROOT = Path(__file__).parents[2]
PACKAGES = ("simulator", "traces", "policies", "workloads")
# These only present results, so a change to them repeats no run.
PRESENTATION = ("simulator/cli/", "simulator/results/plots/", "simulator/results/report/")
_DATA = (int, float, str, tuple, list, dict, set, Path, np.ndarray, State, Settings, Source)


@functools.cache
def simulator_version() -> str:
    """The release and a digest of its code, which a researcher edits between releases."""
    digest = hashlib.sha256()
    for path in sorted(path for package in PACKAGES for path in (ROOT / package).rglob("*")):
        name = path.relative_to(ROOT).as_posix()
        if path.suffix in (".py", ".toml", ".json") and not name.startswith(PRESENTATION):
            digest.update(name.encode() + path.read_bytes())
    return f"{importlib.metadata.version('archsim')}+{digest.hexdigest()[:16]}"


if hasattr(sys, "ps1"):  # in a notebook, the files may be edited long after they were imported
    simulator_version()


@dataclasses.dataclass
class Identities:
    """Digests of values by their content. Each file is read once, and each object visited once."""

    files: dict[Path, str] = dataclasses.field(default_factory=dict)  # SHA-256 of each one met
    stamps: dict[Path, tuple[int, int]] = dataclasses.field(default_factory=dict)
    code_files: set[Path] = dataclasses.field(default_factory=set)  # those that hold a plug-in
    _known: dict[int, tuple[Any, str]] = dataclasses.field(default_factory=dict)

    def of(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float):
            return repr(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, "cycle"  # holding the value keeps its id from reuse
            digest = hashlib.sha256(type(value).__name__.encode())
            for part in self._parts(value):
                digest.update(part if isinstance(part, memoryview) else f"{part!a};".encode())
            self._known[id(value)] = value, digest.hexdigest()
        return self._known[id(value)][1]

    def equate(self, copy: Any, original: Any) -> None:
        self._known[id(copy)] = copy, self.of(original)

    def _parts(self, value: Any) -> Iterator[str | memoryview]:
        if isinstance(value, Choice):
            yield self.of(value.policy)
            self._named_file(value)
        elif isinstance(value, str):
            yield value
            yield self._named_file(value)
        elif isinstance(value, Path):
            yield self._file(value) if value.is_file() else value.name
        elif isinstance(value, bytes):
            yield memoryview(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield f"{value.dtype}{value.shape}"
            yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        elif isinstance(value, (list, tuple, np.ndarray)):
            yield from map(self.of, value)
        elif isinstance(value, (set, frozenset)):
            yield from sorted(map(self.of, value))
        elif isinstance(value, Mapping):
            yield from sorted(self.of(key) + self.of(item) for key, item in value.items())
        elif isinstance(value, Settings):
            yield from (self.of(type(value)), self.of(dict(value)))
        elif isinstance(value, (type, FunctionType)) or hasattr(value, "__wrapped__"):
            yield from self._code(value)
        else:
            yield self.of(_pickled_state(value))
        if isinstance(value, Source):
            yield from map(self._file, value.files())

    def _code(self, code: Any) -> Iterator[str]:
        if code.__module__.partition(".")[0] in PACKAGES and "<locals>" not in code.__qualname__:
            yield f"{code.__module__}.{code.__qualname__}"  # the simulator's version covers it
            return
        yield code_digest(code)
        # What compiled code cannot read, and so `code_digest` leaves out.
        if isinstance(code, FunctionType):
            globals_read = [code.__globals__.get(name) for name in code.__code__.co_names]
            yield self.of([cell.cell_contents for cell in code.__closure__ or ()])
            yield self.of([code.__defaults__, code.__kwdefaults__])
            yield self.of([each for each in globals_read if isinstance(each, _DATA)])
        elif isinstance(code, type):
            for base in code.__mro__:
                public = {k: v for k, v in vars(base).items() if not k.startswith(("_", "model_"))}
                yield self.of({k: v for k, v in public.items() if isinstance(v, _DATA)})

    def _named_file(self, text: str) -> str:
        """A setting may name a file of rules, or a plug-in as `file.py:Class`."""
        name, is_code, _ = text.partition(".py:")
        name += ".py" * bool(is_code)
        if not os.path.isfile(name):  # noqa: PTH113  (Path's raises for a long name)
            return ""
        if is_code:
            self.code_files.add(Path(name))
        return self._file(Path(name))

    def _file(self, path: Path) -> str:
        if path not in self.files:
            self.stamps[path] = stamp(path)
            with path.open("rb") as file:
                self.files[path] = hashlib.file_digest(file, "sha256").hexdigest()
        return self.files[path]


def _pickled_state(value: Any) -> Any:
    """What would make the value again. For a trace, that is its file and its format."""
    try:
        return [
            list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)
        ]
    except TypeError:  # a lock, an open file or a module, which a function may refer to
        return getattr(value, "__name__", None)


def stamp(path: Path) -> tuple[int, int]:
    """A cheap sign of whether a file has changed since it was hashed."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns
