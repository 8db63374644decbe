"""A digest of all the code and constants that compiling something would read.

It hashes the code objects in memory, not their files: a stale `.pyc` or an edit made after the
import would otherwise store old code under a new key.
"""

import enum
import hashlib
import inspect
import opcode
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from simulator.compiler.structs import Struct, layout

# Their versions are part of the cache key instead.
_LIBRARIES = sys.stdlib_module_names | {"numba", "llvmlite", "numpy", "pydantic"}
_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]


def code_digest(*roots: object) -> str:
    """Changes when any function, struct or constant reachable from the roots changes."""
    digest = hashlib.sha256()
    for item in _reachable(roots):
        if isinstance(item, bytes):
            digest.update(item)
    return digest.hexdigest()


def names_in(*roots: object) -> set[str]:
    """The attributes, globals and strings in all the code that is reachable from the roots."""
    codes = [item for item in _reachable(roots) if isinstance(item, CodeType)]
    return {n for code in codes for n in code.co_names + code.co_consts if isinstance(n, str)}


def _reachable(roots: tuple[object, ...]) -> Iterator[object]:
    """Each object once, and as bytes the plain values that they are made of."""
    seen: dict[int, object] = {}
    stack = list(roots)
    while stack:
        item = stack.pop()
        if isinstance(item, bytes):
            yield item
        elif item is None or isinstance(item, (int, float, complex, str, np.generic, np.dtype)):
            yield f"{item!r};".encode()
        elif isinstance(item, (tuple, list)):
            stack += [*item, len(item)]
        elif id(item) in seen:
            yield getattr(item, "__qualname__", "").encode()
        else:
            if not isinstance(item, (np.ndarray, dict, frozenset, set)):
                seen[id(item)] = item
            yield item
            stack += _parts(item)


def _parts(item: Any) -> list[object]:
    if isinstance(item, CodeType):
        lines = [item.co_firstlineno, item.co_linetable]
        return [item.co_code, item.co_consts, item.co_names, item.co_varnames, *lines]
    if isinstance(item, np.ndarray):
        return [item.dtype, item.shape, item.tobytes()]
    if isinstance(item, (frozenset, set)):
        return [sorted(map(repr, item))]
    if isinstance(item, enum.Enum):
        return [item.value]
    if isinstance(item, (type, FunctionType)):
        if _from_library(item.__module__):
            return [item.__module__, item.__qualname__]
        return _class_parts(item) if isinstance(item, type) else _function_parts(item)
    if isinstance(item, ModuleType):
        return [item.__name__]
    # Compiled functions and intrinsics wrap the function that holds their code.
    options = sorted(getattr(item, "targetoptions", {}).items())
    name = getattr(item, "__name__", type(item).__name__)
    return [name, repr(options), getattr(item, "__wrapped__", None)]


def _from_library(module: str | None) -> bool:
    return module != "__main__" and (module or "").partition(".")[0] in _LIBRARIES


def _class_parts(cls: type) -> list[object]:
    parts: list[object] = [cls.__name__, getattr(cls, "_fields", None)]
    if issubclass(cls, enum.Enum):
        return [*parts, [(member.name, member.value) for member in cls]]
    if issubclass(cls, Struct):
        parts.append(list(layout(cls).items()))
    for base in cls.__mro__:
        if base is not Struct and not _from_library(base.__module__):
            members = sorted(vars(base).items())
            parts += [member for member in members if inspect.isfunction(member[1])]
    return parts


def _function_parts(function: FunctionType) -> list[object]:
    if (function.__module__ or "").startswith(__package__):
        return [function.__qualname__]  # the whole compiler is part of the cache key
    bodies = list(code_bodies(function.__code__))
    names = sorted({name for code in bodies for name in code.co_names})
    loaded = sorted({name for code in bodies for name in _globals_read(code)})
    values = [function.__globals__.get(name) for name in loaded]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    for value in values:  # grows as `package.module.helper` is followed
        if isinstance(value, ModuleType) and not _from_library(value.__name__):
            members = [vars(value)[name] for name in names if name in vars(value)]
            values += [new for new in members if not any(new is old for old in values)]
    hints = [hint if isinstance(hint, type) else None for hint in function.__annotations__.values()]
    return [function.__code__, function.__defaults__, hints, values]


def code_bodies(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_bodies(constant)


def _globals_read(code: CodeType) -> Iterator[str]:
    """`co_names` also lists attributes, which may share a name with an unrelated global."""
    high_bits = 0
    for operation, argument in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            yield code.co_names[(high_bits | argument) >> 1]
        high_bits = (high_bits | argument) << 8 if operation == opcode.EXTENDED_ARG else 0
