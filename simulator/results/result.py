"""The outcome of one run, and its stored form."""

import dataclasses
import importlib
import itertools
import json
import os
import typing
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from simulator.errors import InputError
from simulator.machine.machine import Machine
from simulator.results.summary import summarise
from simulator.results.writing import json_pieces, writing

FORMAT, VERSION = "archsim result", 1


def report_package() -> ModuleType:
    """The one call from storage up to the report, which is built on it and so is bound late.

    Notebooks look for `_repr_html_` on the result itself, and `Runs.save` includes the report.
    """
    return importlib.import_module("simulator.results.report")


@dataclasses.dataclass(init=False)
class Result:
    """Plain JSON values throughout, so that opening a saved one runs no policy's code."""

    machine: dict[str, Any]  # resolved; `Machine(**result.machine)` builds it again
    stats: dict[str, float]
    per_core: list[dict[str, float]]
    workload: dict[str, Any]  # the workload's own outcomes
    run: dict[str, Any]  # the sources' names, the options and the seed
    details: dict[str, Any]  # histograms, counts per bank and link, intervals, logged accesses
    notes: list[str]  # what the reader should know before trusting a figure

    def __init__(
        self, machine: Machine | dict[str, Any], stats: dict[str, float], **rest: Any
    ) -> None:
        self.machine = machine.to_dict() if isinstance(machine, Machine) else machine
        self.stats = stats
        self.per_core, self.notes = rest.pop("per_core", []), rest.pop("notes", [])
        self.workload, self.run, self.details = (
            rest.pop(k, {}) for k in ("workload", "run", "details")
        )
        if rest:
            raise TypeError(f"a result has no {', '.join(rest)}")

    @property
    def title(self) -> str:
        """Its sources' names, with a count for one that is repeated."""
        names = self.run.get("sources", [])
        repeats = [(name, len(list(same))) for name, same in itertools.groupby(names)]
        return " + ".join(name if count == 1 else f"{count} x {name}" for name, count in repeats)

    def __repr__(self) -> str:
        tables = summarise(self.stats, self.per_core, self.workload, self.details)
        notes = "\n".join(f"Note: {note}" for note in self.notes)
        return "\n\n".join(filter(None, [self.title, *tables, notes]))

    def _repr_html_(self) -> str:
        return report_package().render_fragment(self)

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "version": VERSION, **vars(self)}

    def as_stored(self) -> "Result":
        """As it would be after saving and loading: tuples as lists, and so on."""
        return self.from_dict(json.loads("".join(json_pieces(self.to_dict()))))

    @classmethod
    def from_dict(cls, stored: Any) -> "Result":
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise InputError("not an archsim result")
        if stored.get("version") != VERSION:
            raise InputError(f"a version {stored.get('version')} result needs a newer archsim")
        for field in dataclasses.fields(cls):
            if field.name not in stored:
                raise InputError(f"the result has no {field.name!r}")
            if not isinstance(stored[field.name], typing.get_origin(field.type) or object):
                raise InputError(f"the result's {field.name!r} is damaged")
        return cls(**{field.name: stored[field.name] for field in dataclasses.fields(cls)})

    def save(self, path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> None:
        """Write JSON atomically, and never over one of `inputs`."""
        with writing(Path(path), inputs) as partial, partial.open("w") as file:
            file.writelines(json_pieces(self.to_dict()))
            file.write("\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Result":
        try:
            return cls.from_dict(json.loads(Path(path).read_bytes()))
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
