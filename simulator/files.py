"""Writing outputs so that a failure loses nothing."""

import contextlib
import os
import secrets
import signal
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from simulator.errors import InputError

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_partials: dict[Path, int] = {}  # the process that is writing each, as a fork inherits them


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


def remove_partials() -> None:
    """For a process that is about to end without unwinding."""
    for partial, writer in _partials.copy().items():
        if writer == os.getpid():
            with contextlib.suppress(OSError):
                partial.unlink()


def _end(number: int, _: object) -> None:
    remove_partials()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives the signal


@contextlib.contextmanager
def _tidy_endings() -> Iterator[None]:
    """A signal that would end the process still does. One that is handled or ignored is left so."""
    allowed = threading.current_thread() is threading.main_thread()
    taken = [each for each in _ENDINGS if allowed and signal.getsignal(each) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _end)
    try:
        yield
    finally:
        for number in taken:
            if signal.getsignal(number) is _end:
                signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def atomic_output(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` only if the block finishes."""
    check_output(path, inputs)
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    with _tidy_endings():
        _partials[partial] = os.getpid()
        try:
            yield partial
            partial.replace(target)
        except OSError as error:
            if str(error.filename) == str(partial):  # a name that the user never gave
                raise OSError(error.errno, error.strerror, os.fspath(path)) from None
            raise
        finally:
            with contextlib.suppress(OSError):  # it is gone, or could never be made
                partial.unlink()
            del _partials[partial]
