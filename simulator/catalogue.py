"""Everything that can be chosen by name."""

import inspect

from simulator.machine.machine import presets
from simulator.plugins.registry import ROLES, look_up, registered


def catalogue() -> dict[str, dict[str, str]]:
    """The presets, policies, workloads and formats, each with a line about it."""
    groups = {"presets": {n: p.read_text()[2:].partition(":")[0] for n, p in presets().items()}}
    for role, (title, _) in ROLES.items():
        described = {name: inspect.getdoc(look_up(role, name)) or "" for name in registered(role)}
        groups[title] = {name: text.partition("\n")[0] for name, text in described.items()}
    return groups
