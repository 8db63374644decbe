"""`archsim machine`."""

from typing import Annotated

from typer import Argument

from simulator.cli import options
from simulator.cli.output import print_json
from simulator.machine.machine import Machine


def command(
    name: Annotated[str, Argument(metavar="PRESET|FILE")],
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """Print a machine with every setting resolved, as TOML."""
    machine = Machine.load(name).set(options.parse_changes(changes))
    if json:
        print_json(machine.to_dict())
    else:
        print(machine.to_toml(), end="")
