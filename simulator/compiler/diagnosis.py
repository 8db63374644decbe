"""Turns a failure in a user's code into its cause and the line to look at."""

import dis
import linecache
import re
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType

WRONG_RETURN = "a hook returns"

_NOT_THE_USERS = (str(Path(__file__).parents[1]), *map(sysconfig.get_path, ("stdlib", "purelib")))
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PLACE = re.compile(
    r'File "(.+?)", line (\d+)|(?: at|Raised from) (\S.*?) \((\d+)\)$', re.MULTILINE
)
_DIGEST = re.compile(r"_[0-9a-f]{16}\b")
# Lines with which numba introduces the error of a function that it was compiling for another.
_WRAPPING = re.compile(r"Failed in nopython mode pipeline|- Resolution failure|Internal error at")
_UNDEFINED = re.compile(r"NameError: name '(\w+)'")
_NO_FIELD = re.compile(r"(?:KeyError: |Internal error at resolving .*\n)'(\w+)'")
_ADVICE = {
    "<class 'function'>": "make it a method, or decorate it with numba.njit",
    "Cannot resolve setattr": "declare state in the class body, with register() or counter()",
    "Untyped global name 'super'": "move what both need into a method of its own",
}


def _at(cause: str, places: list[tuple[str, int]]) -> str:
    """With the first of the places that is in the user's code, if any is."""
    for path, line in places:
        if not str(Path(path).resolve()).startswith(_NOT_THE_USERS):
            path = str(Path(path).resolve()) if path.startswith("..") else path
            linecache.checkcache(path)
            return f"{cause}\n  {path}, line {line}: {linecache.getline(path, line).strip()}"
    return cause


def explain_failure(error: BaseException) -> str:
    """An exception from plain Python."""
    if isinstance(error, SyntaxError):
        return _at(f"SyntaxError: {error.msg}", [(error.filename or "", error.lineno or 0)])
    frames = traceback.extract_tb(error.__traceback__)[::-1]
    places = [(f.filename, f.lineno or 0) for f in frames if not f.filename.startswith("<frozen")]
    first_line = str(error).strip().partition("\n")[0]
    return _at(f"{type(error).__name__}: {first_line}", places)


def explain_compiled_failure(error: Exception) -> str:
    """An exception from compiled code, which has no lines."""
    if isinstance(error, TypeError) and re.fullmatch(r"expected Record\(.*, got None", str(error)):
        return "it used a field of None; test first that the table has the entry"
    return f"{type(error).__name__}: {error}"


def _uses_of(name: str, policy: type, *operations: str) -> Iterator[tuple[str, int]]:
    for method in vars(policy).values():
        for step in dis.get_instructions(method) if isinstance(method, FunctionType) else ():
            if step.opname in operations and step.argval == name and step.positions:
                yield method.__code__.co_filename, step.positions.lineno or 0


def explain_refusal(error: Exception, policy: type) -> str:
    """An error from numba, whose page of text starts with the innermost cause and place."""
    text = _COLOUR.sub("", str(error))
    lines = [line.strip() for line in text.splitlines()]
    causes = [line for line in lines if line and not _WRAPPING.match(line)]
    cause = causes[0]
    if own := [line for line in causes if line.startswith(f"TypingError: {WRONG_RETURN}")]:
        cause = own[0].removeprefix("TypingError: ")
    elif cause.startswith("No implementation of function"):
        cause = "these types do not fit: " + causes[1].removeprefix(">>> ")
    places = [(m[1] or m[3], int(m[2] or m[4])) for m in _PLACE.finditer(text)]
    if undefined := _UNDEFINED.match(cause):  # numba places neither this nor the next
        places = list(_uses_of(undefined[1], policy, "LOAD_GLOBAL"))
    elif field := _NO_FIELD.search(f"{type(error).__name__}: {text}"):
        cause = f"the record has no field {field[1]!r}"
        places = list(_uses_of(field[1], policy, "LOAD_ATTR", "STORE_ATTR", "LOAD_CONST"))
    advice = [text for sign, text in _ADVICE.items() if sign in cause]
    cause = _DIGEST.sub("", cause).partition(" Raised from")[0]
    return _at("; ".join([cause, *advice]), places)
