"""Writing outputs so that a failure loses nothing."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from simulator.errors import InputError


def check_output(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse an output that cannot be written or is an input, before any work is done."""
    target = Path(path)
    for each in map(Path, inputs):
        both_exist = target.exists() and each.exists()
        if target.samefile(each) if both_exist else target.resolve() == each.resolve():
            raise InputError(f"{target} is an input or another output; choose another name")
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a regular file, so it cannot be the output")
    if not target.parent.is_dir():
        raise InputError(f"{target} cannot be written: there is no folder {target.parent}")


@contextlib.contextmanager
def atomic_output(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only if the block finishes."""
    check_output(path, inputs)
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
