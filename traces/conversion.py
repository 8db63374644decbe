"""Writing a source in a format that its name or its file's suffix chooses."""

import os
from pathlib import Path

from simulator import InputError
from simulator.plugins import Source
from traces.format import format_by_suffix, format_class, format_suffixes


def write_trace(source: Source, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Write a source to a file, which appears only once it is whole.

    Without `format`, the suffix decides. A last suffix of .gz, .xz, .bz2 or .zst compresses.
    """
    target = Path(path)
    if not (format := format or format_by_suffix(target)):
        suffixes = ", ".join(format_suffixes())
        raise InputError(f"end {path} in one of {suffixes}, or name a format with --to")
    source.require_filtering_known()
    format_class(format).write(source, target)
