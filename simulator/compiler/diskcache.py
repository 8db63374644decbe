"""Compiled code on disk: one atomic file per entry, in the user's own cache folder."""

import contextlib
import functools
import hashlib
import importlib.util
import logging
import os
import pickle
import pkgutil
import sys
import zlib
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, config, serialize
from numba.core.runtime import rtsys

from simulator.compiler.digest import code_digest
from simulator.files import atomic_output

LIMIT_BYTES = 256 * 2**20
CHECKSUM_BYTES = 4

log = logging.getLogger("archsim.compiler")


def cache_folder() -> Path:
    return Path(os.environ.get("ARCHSIM_CACHE_DIR") or platformdirs.user_cache_dir("archsim"))


@functools.cache
def _toolchain() -> str:
    """Everything besides the function itself that decides what machine code comes out."""
    modules = pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}.")
    specs: list[Any] = [importlib.util.find_spec(module.name) for module in modules]
    own_code = [spec.loader.get_code(spec.name) for spec in specs]
    return code_digest(own_code, numba.__version__, np.__version__, sys.version, str(config.OPT))


@functools.cache
def _announce() -> None:
    log.info("compiling, which later runs will not need to do")


class DiskCache(caching.NullCache):
    """What a numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, name: str, digest: str) -> None:
        self.name, self.digest = name, digest

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = (self.digest, _toolchain(), signature, codegen.magic_tuple(), config.BOUNDSCHECK)
        return cache_folder() / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.compiled"

    def load_overload(self, signature: Any, context: Any) -> Any:
        path = self._path(signature, context.codegen())
        try:
            entry = pickle.loads(_read_entry(path))
        except (OSError, pickle.UnpicklingError, ImportError):  # the last: a renamed file
            _announce()
            log.debug("compiling %s", self.name)
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # eviction goes by last use
        # Enough to run machine code. A full refresh imports all of numba's implementations.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *entry)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            return
        path = self._path(signature, result.codegen)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_output(path) as partial:
                entry = serialize.dumps(result._reduce())
                partial.write_bytes(_checksum(path, entry) + entry)
        except OSError as error:
            log.warning("compiled code cannot be kept (%s); set ARCHSIM_CACHE_DIR", error)
            return
        _evict(path.parent)


def _checksum(path: Path, entry: bytes | memoryview) -> bytes:
    """It covers the name too, so that one entry cannot pass for another."""
    return zlib.crc32(entry, zlib.crc32(path.name.encode())).to_bytes(CHECKSUM_BYTES)


def _read_entry(path: Path) -> memoryview:
    """Damaged machine code can still unpickle, and would then crash or give wrong answers."""
    stored = memoryview(path.read_bytes())
    if stored[:CHECKSUM_BYTES] != _checksum(path, stored[CHECKSUM_BYTES:]):
        raise pickle.UnpicklingError(f"{path} is damaged")
    return stored[CHECKSUM_BYTES:]


def _evict(folder: Path) -> None:
    """Drop the least recently used entries over the limit. Another process may do so too."""
    with contextlib.suppress(FileNotFoundError):
        entries = [(path.stat(), path) for path in folder.glob("*.compiled")]
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            if total > LIMIT_BYTES:
                path.unlink()
