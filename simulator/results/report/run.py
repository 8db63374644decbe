"""The part of a report that shows one run."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from matplotlib.figure import Figure

from simulator.errors import InputError
from simulator.machine.cache import CACHES
from simulator.results import plots
from simulator.results.places import brief
from simulator.results.plots.style import number
from simulator.results.profile import top_tables
from simulator.results.report.panels import LONGEST_TITLE, Panel, panel
from simulator.results.result import Result
from simulator.results.text import shorten
from simulator.settings.groups import flatten
from simulator.settings.units import format_bytes

PROFILE_ROWS = 30
TILES = {
    "instructions": "instructions",
    "cycles": "cycles",
    "ipc": "instructions per cycle",
    "seconds": "seconds",
    "joules": "joules",
    "weighted_speedup": "weighted speedup",
    "memory.reads": "memory reads",
}
FIGURES: list[tuple[str, str, Callable[[Result], Figure]]] = [
    ("CPI stack", "What each core's cycles were spent on.", plots.cpi_stack),
    (
        "Load latency",
        "From when each load could start until it had its data.",
        plots.latency_histogram,
    ),
    ("Mesh links", "Flits in each direction; traffic keeps to the right.", plots.mesh_links),
    ("Counters over time", "Each step is one interval.", plots.over_time),
    ("Energy", "By component, over the measured region.", plots.energy),
    ("DRAM row buffers", "A conflict has to close another row first.", plots.row_buffer),
]


def describe_run(result: Result, name: str = "") -> dict[str, Any]:
    """What templates/run.html shows."""
    stats, machine = result.stats, result.machine
    return {
        "title": shorten(result.title, LONGEST_TITLE) or "A run",
        "name": name,
        "facts": list(_facts(result)),
        "tiles": [
            (number(float(f"{stats[name]:.4g}")), label)
            for name, label in TILES.items()
            if name in stats
        ],
        "notes": result.notes,
        "caches": [_cache(name, machine[name], stats) for name in CACHES if name in machine],
        "panels": list(_panels(result)),
        "profile": top_tables(result.details, PROFILE_ROWS),
        "brief": brief,
        "outcomes": [(k, v) for k, v in flatten(result.workload) if len(str(v)) <= 200],
        "stats": stats.items(),
        "settings": list(flatten(machine)),
    }


def _facts(result: Result) -> Iterator[str]:
    machine, core = result.machine, result.machine.get("core", {})
    yield f"{machine.get('cores')}-core {core.get('model')} at {core.get('frequency')}"
    if mesh := machine.get("mesh"):
        yield f"{mesh['rows']} x {mesh['columns']} mesh"
    yield machine["dram"]["device"] if "dram" in machine else "fixed-latency memory"
    for name, value in result.run.items():
        if value and name != "sources":
            yield name if value is True else f"{name} {value}"


def _cache(name: str, cache: dict[str, Any], stats: dict[str, float]) -> dict[str, Any]:
    def policy(choice: Any) -> Any:
        return choice["name"] if isinstance(choice, dict) else choice

    misses = stats.get(f"{name}.misses")
    return {
        "cache": name,
        "size": f"{format_bytes(cache['size'])} {'shared' if cache['shared'] else 'private'}",
        "replacement": policy(cache["replacement"]),
        "prefetcher": policy(cache.get("prefetcher", "none")),
        "ways": cache["ways"],
        "latency": cache["latency"],
        "accesses": None if misses is None else misses + stats.get(f"{name}.hits", 0),
        "misses": misses,
        "miss rate": stats.get(f"{name}.miss_rate"),
        "MPKI": stats.get(f"{name}.mpki"),
    }


def _panels(result: Result) -> Iterator[Panel]:
    for title, caption, plot in FIGURES:
        with contextlib.suppress(InputError):  # the run has no such part
            yield panel(title, caption, functools.partial(plot, result))
