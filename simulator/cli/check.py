"""`archsim check`."""

from typing import Annotated

from typer import Argument

from simulator.cli import options
from simulator.cli.output import print_json
from simulator.conformance import check_policy


def command(
    policy: Annotated[str, Argument(metavar="POLICY", help="A name, or FILE.py:Class.")],
    changes: options.Changes = None,
    json: options.Json = False,
) -> None:
    """Test a replacement policy or prefetcher on awkward caches."""
    tried = check_policy(options.parse_changes(changes) | {"name": policy})
    if json:
        print_json({"policy": policy, "passed": tried})
    else:
        print(f"{policy} passed in:", *tried, sep="\n  ")
