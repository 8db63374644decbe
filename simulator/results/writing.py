"""Writing a file of results."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from simulator.files import atomic_output


@contextlib.contextmanager
def writing(path: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """As `atomic_output`, and an error such as a full disk names the file."""
    try:
        with atomic_output(path, inputs) as partial:
            yield partial
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def json_pieces(value: Any, margin: str = "\n") -> Iterator[str]:
    """JSON with a line for each key, so that only one column is held as text at a time."""
    if isinstance(value, dict) and value and all(isinstance(key, str) for key in value):
        for position, (key, inner) in enumerate(value.items()):
            yield f"{',' if position else '{'}{margin} {json.dumps(key)}: "
            yield from json_pieces(inner, f"{margin} ")
        yield f"{margin}}}"
    else:
        yield json.dumps(value, allow_nan=False, separators=(",", ":"))
