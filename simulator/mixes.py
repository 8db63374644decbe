"""Multi-programmed mixes."""

from collections.abc import Sequence
from typing import Any

from simulator.errors import InputError
from simulator.machine.machine import Machine
from simulator.plugins.source import Source
from simulator.results.result import Result
from simulator.simulation import Simulation, simulate


def simulate_mix(
    programs: Sequence[Source], machine: Machine | str = "flat4", **options: Any
) -> Result:
    """As `simulate`, and then each program alone on the machine, to add `weighted_speedup`."""
    if options.get("functional"):
        raise InputError("weighted speedup needs a timed run")
    mix = Simulation(programs, machine, **options)
    result = mix.run()
    seconds = [0.0] * len(programs)
    for core, stats in zip(mix.chip.cores, result.per_core, strict=True):
        seconds[core.asid] = max(seconds[core.asid], stats["seconds"])
    alone = [simulate(program, machine, **options).stats["seconds"] for program in programs]
    if all(seconds):
        result.details["speedups"] = [
            own / mixed for own, mixed in zip(alone, seconds, strict=True)
        ]
        result.stats["weighted_speedup"] = sum(result.details["speedups"])
    return result
