"""Reading a user's TOML file, and saying what it is if it is something else."""

import re
import tomllib
from pathlib import Path
from typing import Any

from simulator.errors import InputError


def read_toml(path: Path, expected: str) -> dict[str, Any]:
    """`expected` says what such a file is. The caller adds the path to an error."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"this is not UTF-8 text. {expected}") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1].strip()
        cause = f"{error}: {line[:60]!r}" if line else str(error)
        if kind := _resemblance(text, line):
            cause += f". This looks like {kind}"
        raise InputError(f"{cause}. {expected}") from None


def _resemblance(text: str, bad_line: str) -> str | None:
    if re.match(r"\s*(\[\s*)?\{", text):
        return "JSON"
    if re.match(r"\s*<", text):
        return "XML"
    has_sections = re.search(r"^\s*\[[\w .-]+\]", text, re.MULTILINE)
    if not has_sections and re.match(r"---|%YAML|- |[\w.-]+:(\s|$)", bad_line):
        return "YAML"
    if has_sections and re.match(r";|[\w.-]+\s*:|\[\w+ [\w ]+\]", bad_line):
        return "INI"
    if re.match(r"""[\w .-]+=\s*[^\s"'\[{]""", bad_line) and not _parses(bad_line):
        return "INI, or TOML with a value that needs quotes"
    return None


def _parses(line: str) -> bool:
    try:
        return bool(tomllib.loads(line))
    except tomllib.TOMLDecodeError:
        return False
