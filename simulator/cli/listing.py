"""`archsim list`."""

from simulator.catalogue import catalogue
from simulator.cli import options
from simulator.cli.output import print_json, print_table
from traces.opening import SAMPLES


def command(json: options.Json = False) -> None:
    """List the presets, policies, workloads, formats and samples."""
    groups = catalogue() | {"traces": {name: each.description for name, each in SAMPLES.items()}}
    if json:
        print_json(groups)
        return
    for title, entries in groups.items():
        print_table(
            [title[0].upper() + title[1:], ""],
            ((f"  {name}", text) for name, text in entries.items()),
        )
        print()
