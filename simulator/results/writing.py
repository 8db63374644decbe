"""Writing a file of results."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from simulator.files import atomic_output


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    """As `atomic_output`, and an error such as a full disk names the file."""
    try:
        with atomic_output(path) as partial:
            yield partial
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
