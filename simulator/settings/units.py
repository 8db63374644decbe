"""Quantities with units, as architects write them."""

import re
from fractions import Fraction
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

FEMTOSECONDS = 10**15  # in a second: the engine's unit of time

_QUANTITY = re.compile(r"([0-9][0-9_]*\.?[0-9]*(?:e[+-]?[0-9]{1,2})?|\.[0-9]+)\s*([a-zµ]*)")

# An architect's KB is 1,024 bytes.
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix in ("", "b", "i", "ib")
}
_HERTZ = {"": 1, "hz": 1, "khz": 10**3, "mhz": 10**6, "ghz": 10**9}
_COUNTS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_FEMTOSECONDS = {"fs": 1, "ps": 10**3, "ns": 10**6, "us": 10**9, "µs": 10**9, "ms": 10**12}
_FEMTOSECONDS |= {"s": FEMTOSECONDS}


def _whole_units(value: object, units: dict[str, int], example: str) -> int:
    match = _QUANTITY.fullmatch(str(value).strip().lower())
    if not match or match[2] not in units:
        raise ValueError(f"{value!r} is not {example}")
    amount = Fraction(match[1]) * units[match[2]]
    if amount.denominator != 1:
        raise ValueError(f"{value!r} is {'too fine for' if match[2] else 'not'} {example}")
    return int(amount)


def parse_bytes(value: object) -> int:
    return _whole_units(value, _BYTES, "a size such as 64 or 32KiB")


def parse_hertz(value: object) -> int:
    return _whole_units(value, _HERTZ, "a frequency such as 800MHz or 2.5GHz")


def parse_count(value: object) -> int:
    return _whole_units(value, _COUNTS, "a count such as 5000, 50k or 10M")


def parse_femtoseconds(value: object) -> int:
    return _whole_units(value, _FEMTOSECONDS, "a time with its unit, such as 50ns or 1.5ms")


def parse_share(value: object) -> float:
    text = str(value).strip()
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ValueError(f"{value!r} is not a share such as 0.03 or 3%") from None


def _largest_whole_unit(amount: int, units: dict[str, int]) -> str:
    name = max((unit for unit in units if amount % units[unit] == 0), key=units.__getitem__)
    return f"{amount // units[name]}{name}"


def format_bytes(amount: int) -> str:
    return _largest_whole_unit(amount, {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30})


def format_hertz(amount: int) -> str:
    return _largest_whole_unit(amount, {"Hz": 1, "kHz": 10**3, "MHz": 10**6, "GHz": 10**9})


def format_femtoseconds(amount: int) -> str:
    return _largest_whole_unit(amount, _FEMTOSECONDS) if amount else "0ns"


Bytes = Annotated[int, BeforeValidator(parse_bytes)]
Count = Annotated[int, BeforeValidator(parse_count)]
Hertz = Annotated[int, BeforeValidator(parse_hertz), PlainSerializer(format_hertz)]
Duration = Annotated[int, BeforeValidator(parse_femtoseconds), PlainSerializer(format_femtoseconds)]
