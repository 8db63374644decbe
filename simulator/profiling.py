"""Where a program's instructions, cycles, misses and mispredictions are, by function and line."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator.errors import InputError
from simulator.machine.machine import Machine
from simulator.plugins.source import Source
from simulator.results.callgrind import callgrind_lines
from simulator.results.profile import format_profile
from simulator.results.result import Result
from simulator.results.sharing import CODE_COLUMNS, LINE_COLUMNS
from simulator.results.statistics import CYCLE_STACK
from simulator.results.text import printable
from simulator.results.writing import writing
from simulator.simulation import simulate

if TYPE_CHECKING:
    import pandas as pd

TOP_ROWS = 15


@dataclasses.dataclass(frozen=True, repr=False)
class Profile:
    """A view of a result that was run with `profile=True`, or of a saved one."""

    result: Result
    inputs: Iterable[Path] = ()  # which no output may replace

    def __post_init__(self) -> None:
        if not {"functions", "lines"} <= self.result.details.keys():
            raise InputError("this result has no profile; run it with profile=True")

    @property
    def functions(self) -> "pd.DataFrame":
        """A row for each function, the costliest first."""
        return self._frame("functions")

    @property
    def lines(self) -> "pd.DataFrame":
        """A row for each source line of each function, the costliest first."""
        return self._frame("lines")

    @property
    def sharing(self) -> "pd.DataFrame":
        """A row for each cache line that cores took from each other, the most misses first."""
        return self._frame("sharing", LINE_COLUMNS)

    @property
    def sharing_code(self) -> "pd.DataFrame":
        """For the first hundred of those, a row for each source line and core that used it."""
        return self._frame("sharing_code", CODE_COLUMNS)

    def _frame(self, name: str, columns: Sequence[str] = ()) -> "pd.DataFrame":
        """`columns` are for a run that had no such table."""
        import pandas as pd

        return pd.DataFrame(self.result.details.get(name) or {column: [] for column in columns})

    def format(self, top: int = TOP_ROWS) -> str:
        """The first rows of each table."""
        result = self.result
        totals = [
            f"{result.stats[name]:,} {name.removeprefix('core_')}"
            for name in ("instructions", "core_cycles")
            if name in result.stats
        ]
        notes = "\n".join(f"Note: {note}" for note in result.notes)
        title = ", ".join([printable(result.title), *totals]) + self._stack()
        return "\n\n".join(filter(None, [title, *format_profile(result.details, top), notes]))

    def _stack(self) -> str:
        """A line with the parts of the CPI stack that have at least a hundredth of it."""
        stats = self.result.stats
        total = stats.get("core_cycles") or 1
        parts = sorted(
            (-stats.get(name, 0) / total, name.partition(".")[2]) for name in CYCLE_STACK
        )
        shown = ", ".join(f"{name} {-share:.0%}" for share, name in parts if share <= -0.01)
        threads = f", summed over {len(self.result.per_core)} cores" * (
            len(self.result.per_core) > 1
        )
        return shown and f"{threads}\nCycles: {shown}"

    def __repr__(self) -> str:
        return self.format()

    def write_callgrind(self, path: str | os.PathLike[str]) -> None:
        """For KCachegrind and `callgrind_annotate`."""
        with (
            writing(Path(path), self.inputs) as partial,
            partial.open("w", encoding="utf-8") as file,
        ):
            file.writelines(f"{line}\n" for line in callgrind_lines(self.result))


def profile(source: Source, machine: Machine | str = "flat4", **options: Any) -> Profile:
    """Run a program, and count by function and line. `Options` lists the keywords."""
    result = simulate(source, machine, **options | {"profile": True})
    return Profile(result, source.files() if isinstance(source, Source) else ())
