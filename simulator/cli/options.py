"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from simulator.errors import InputError
from simulator.settings.units import parse_count, parse_share


def _parser(parse: Callable[[str], float]) -> Callable[[str], float]:
    """One whose reason for refusing a value reaches the user, which typer would replace."""

    def parser(text: str) -> float:
        try:
            return parse(text)
        except ValueError as error:
            raise InputError(str(error)) from None

    return parser


def count_option(help: str) -> Any:
    """An option that takes a count such as 5000, 50k or 10M."""
    return Option(parser=_parser(parse_count), metavar="N", help=help)


def share_option(help: str) -> Any:
    """An option that takes a share such as 0.02 or 2%."""
    return Option(parser=_parser(parse_share), metavar="SHARE", help=help)


MachineName = Annotated[
    str,
    Option("--machine", metavar="PRESET|FILE", help="A preset, a TOML file or ChampSim's JSON."),
]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
]
Functional = Annotated[bool, Option("--functional", help="Counts only, with no time.")]
FastForward = Annotated[int, count_option("Instructions per thread to pass over first.")]
Warmup = Annotated[int, count_option("Then so many to simulate but not count.")]
Limit = Annotated[int | None, count_option("Then so many to measure.")]
Function = Annotated[
    str | None, Option(metavar="NAME", help="Record only during calls of this function.")
]
Program = Annotated[
    str | None,
    Option("--program", metavar="NAME", help="Record this program, which the command starts."),
]
IgnoreSizes = Annotated[bool, Option("--ignore-sizes", help="Never split an access across lines.")]
MissCauses = Annotated[
    bool, Option("--miss-causes", help="Split misses into compulsory, capacity and conflict.")
]
TopPcs = Annotated[int | None, Option(metavar="N", min=1, help="List the N PCs that miss most.")]
Format = Annotated[
    str | None, Option("--format", metavar="NAME", help="The trace format, if not recognised.")
]
Columns = Annotated[
    str | None,
    Option(metavar="SPEC", help="Describe a text trace: 'time kind:0=load,1=store address:hex'."),
]
Filtered = Annotated[
    bool | None,
    Option("--filtered/--no-filtered", help="Whether the trace holds a cache's misses."),
]
Seed = Annotated[int, Option(min=0, max=2**63 - 1, help="Seeds every random choice.")]
Out = Annotated[Path | None, Option(metavar="PATH", help="Save the result here.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]


def parse_changes(pairs: list[str] | None) -> dict[str, str]:
    """`KEY=VALUE` options as a mapping for `Machine.set`."""
    changes = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"expected KEY=VALUE, not {pair!r}")
        changes[key.strip()] = value.strip()
    return changes


def take_under(prefix: str, changes: dict[str, Any]) -> dict[str, Any]:
    """Take out the changes whose keys have a prefix, and drop it."""
    keys = [key for key in changes if key.startswith(prefix)]
    return {key.removeprefix(prefix): changes.pop(key) for key in keys}
