"""Writing a source in a format that its name or its file's suffix chooses."""

import os
from pathlib import Path

from simulator import InputError
from simulator.plugins import Source, registered
from traces.export import ARCHIVES
from traces.format import format_class


def write_trace(source: Source, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Write a source to a file, which appears only once it is whole.

    Without `format`, the suffix decides. A last suffix of .gz, .xz, .bz2 or .zst compresses.
    """
    target = Path(path)
    format_class(format or _by_suffix(target)).write(source, target)


def _by_suffix(path: Path) -> str:
    suffix = (path.with_suffix("") if path.suffix.lower() in ARCHIVES else path).suffix.lower()
    formats = {each: name for name in registered("format") for each in format_class(name).suffixes}
    if suffix not in formats:
        raise InputError(f"end {path} in one of {', '.join(formats)}, or name a format with --to")
    return formats[suffix]
