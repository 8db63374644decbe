"""Counts by PC: a profile by function and line, and the PCs that miss most in each cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.driver.run import Meter, Run
from simulator.engine.core.profiler import (
    BASE_CYCLES,
    MISPREDICTIONS,
    MISSES,
    PC,
    STEPS,
    WAITS,
    read_profile,
    start_profile,
)
from simulator.engine.core.state import Core
from simulator.errors import InputError
from simulator.results.counts import CYCLE_CAUSES
from simulator.results.profile import by_function_and_line
from simulator.results.statistics import CYCLE_STACK

Rows = NDArray[np.int64]  # as in the engine's table


class PcMeter(Meter):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        for source in run.sources:
            if not source.traits.pcs:
                raise InputError(f"{source.name} has no PCs, so nothing can be counted by PC")
        if run.options.profile and len(run.sources) > 1:
            raise InputError("a profile is of one program, not of a mix")
        for core in run.chip.cores:
            start_profile(core)
        self.closed: dict[int, Rows] = {}

    def after_measuring(self, core: Core) -> None:
        self.closed[core.number] = self._core_rows(core).copy()

    def _core_rows(self, core: Core) -> Rows:
        if core.number in self.closed:
            return self.closed[core.number]
        return read_profile(self.run.chip, core)

    def details(self, counts: dict[str, Any]) -> dict[str, Any]:
        options = self.run.options
        programs = [self._rows(asid) for asid in range(len(self.run.sources))]
        details = self._profile(programs[0]) if options.profile else {}
        if options.top_pcs:
            details["top_pcs"] = list(self._top_pcs(programs, options.top_pcs))
        return details

    def _rows(self, asid: int) -> Rows:
        """A row for each PC of a program, summed over its cores."""
        parts = [np.zeros((0, MISSES + len(self.run.machine.caches)), np.int64)]
        for core in self.run.chip.cores:
            if core.asid == asid and self.run.phases.start:
                parts.append(self._core_rows(core))
        rows = np.concatenate(parts)
        pcs, index = np.unique(rows[:, PC].view(np.uint64), return_inverse=True)
        total = np.zeros((len(pcs), rows.shape[1]), np.int64)
        np.add.at(total, index, rows)
        total[:, PC] = pcs.view(np.int64)
        return total

    def _profile(self, rows: Rows) -> dict[str, Any]:
        """Its columns are named after the statistics that they sum to."""
        source, stats = self.run.sources[0], self.run.statistics()
        columns = {"instructions" if source.traits.instructions else "accesses": rows[:, STEPS]}
        stack = {f"cycles.{cause}": WAITS + n for n, cause in enumerate(CYCLE_CAUSES)}
        stack["cycles.base"] = BASE_CYCLES
        if "cycles" in stats:
            columns["cycles"] = rows[:, list(stack.values())].sum(axis=1)
        known = {name: stack[name] for name in CYCLE_STACK}
        known |= {f"{name}.misses": MISSES + n for n, name in enumerate(self.run.machine.caches)}
        known["branch_mispredictions"] = MISPREDICTIONS
        columns |= {name: rows[:, column] for name, column in known.items() if name in stats}
        return by_function_and_line(rows[:, PC].view(np.uint64), source.symbols, columns)

    def _top_pcs(self, programs: list[Rows], count: int) -> Iterator[dict[str, Any]]:
        """The most misses first."""
        rows = np.concatenate(programs)
        asids = np.repeat(np.arange(len(programs)), [len(each) for each in programs])
        for level, name in enumerate(self.run.machine.caches):
            misses = rows[:, MISSES + level]
            total = int(misses.sum())
            for at in np.argsort(-misses, kind="stable")[: min(count, np.count_nonzero(misses))]:
                pc = f"{int(rows[at, PC]) % 2**64:#x}"
                place = {"cache": name, "program": int(asids[at]), "pc": pc}
                yield place | {"misses": int(misses[at]), "share": int(misses[at]) / total}
