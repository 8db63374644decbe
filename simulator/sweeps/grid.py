"""The grid of a sweep: every combination of source, machine, varied value and seed, validated."""

import collections
import dataclasses
import inspect
import itertools
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from simulator.driver.driver import share_cores
from simulator.driver.options import Options
from simulator.errors import InputError
from simulator.machine.machine import Machine, presets
from simulator.machine.settings import Settings, flatten
from simulator.plugins.policy import Policy
from simulator.plugins.source import Source
from simulator.results.result import Result
from simulator.results.runs import describe

MOST_RUNS = 100_000
WORKLOAD = "workload."
OWN_COLUMNS = ("source", "machine", "seed", "error")

Programs = tuple[Source, ...]  # one source, or the several of a mix
MachineLike = Machine | str | os.PathLike[str]
Function = Callable[..., Result]


@dataclasses.dataclass(frozen=True)
class Run:
    """One cell of the grid."""

    labels: dict[str, Any]  # its source, machine, varied values and seed, as the table shows them
    programs: Programs
    machine: Machine
    options: dict[str, Any]


class Case(NamedTuple):
    """One value on an axis, and what it changes."""

    label: Any
    changes: dict[str, Any]


def expand(
    sources: Any,
    machines: Any,
    vary: Mapping[str, Any],
    fixed: Mapping[str, Any],
    seeds: int | Iterable[int],
    function: Function,
) -> list[Run]:
    """The runs, in the order of the table's rows. The first that is invalid raises."""
    axes = {key: _cases(key, values) for key, values in _axes(vary)}
    _check_overlap(axes, fixed)
    seeds = range(seeds) if isinstance(seeds, int) else list(seeds)
    named_sources, named_machines = _name_sources(sources), _name_machines(machines)
    count = math.prod(map(len, [named_sources, named_machines, seeds, *axes.values()]))
    if not 0 < count <= MOST_RUNS:
        raise InputError(f"a sweep has from 1 to {MOST_RUNS:,} runs; this one has {count:,}")
    _check_distinct("seeds", list(seeds))

    keywords = _keywords(function)
    by_source: dict[str, list[Run]] = {name: [] for name in named_sources}
    for (name, base), *cases in itertools.product(named_machines.items(), *axes.values()):
        labels = {"machine": name} | {k: c.label for k, c in zip(axes, cases, strict=True)}
        changes = dict(fixed) | {k: v for case in cases for k, v in case.changes.items()}
        options = {key: changes.pop(key) for key in list(changes) if key in keywords}
        workload = {key: changes.pop(key) for key in list(changes) if key.startswith(WORKLOAD)}
        try:
            machine = base.set(changes)
            seeded = [_resolve(options | {"seed": seed}) for seed in seeds]
            for source, programs in _set_workloads(named_sources, workload):
                share_cores(programs, machine.cores)
                by_source[source] += [
                    Run({"source": source, **labels, "seed": o["seed"]}, programs, machine, o)
                    for o in seeded
                ]
        except InputError as error:
            raise type(error)(f"{describe(labels)}: {error}") from None
    return [run for runs in by_source.values() for run in runs]


def _axes(vary: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `l2.size = [...]` as nested tables, which are not named cases."""
    for name, values in vary.items():
        key = prefix + name.strip()
        if isinstance(values, Mapping) and _holds_only_lists(values):
            yield from _axes(values, f"{key}.")
        else:
            yield key, values


def _holds_only_lists(table: Mapping[str, Any]) -> bool:
    leaves = [value for _, value in flatten(table)]
    return bool(leaves) and all(isinstance(value, list) for value in leaves)


def _cases(key: str, values: Any) -> list[Case]:
    if key in OWN_COLUMNS:
        hint = "" if key == "error" else f": give several {key}s instead"
        raise InputError(f"{key} cannot be varied by name{hint}")
    if isinstance(values, Mapping):
        if not all(isinstance(changes, Mapping) for changes in values.values()):
            raise InputError(f"{key} takes a list of values, or a table of settings for each name")
        cases = [Case(name, dict(flatten(changes))) for name, changes in values.items()]
    elif isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{key} takes a list of values, not {values!r}")
    else:
        plain = [value.item() if hasattr(value, "dtype") else value for value in values]
        cases = [Case(_label(value), {key: value}) for value in plain]
    if not cases:
        raise InputError(f"{key} has no values")
    _check_distinct(key, [case.label for case in cases])
    return cases


def _label(value: Any) -> str | int | float:
    """A value as the table shows it."""
    if isinstance(value, (int, float)):
        return value
    if isinstance(value, str) and re.fullmatch(r"(0|[1-9]\d{0,17})(\.\d+)?", value):
        return float(value) if "." in value else int(value)
    if isinstance(value, Policy):
        value = {"name": type(value), **value.model_dump(exclude_unset=True)}
    if isinstance(value, Mapping):
        settings = describe({key: _label(v) for key, v in value.items() if key != "name"})
        name = str(_label(value.get("name", "")))
        return f"{name}({settings})" if name and settings else name or settings
    return "none" if value is None else str(getattr(value, "__name__", value))


def _check_distinct(what: str, labels: Sequence[Any]) -> None:
    for label, count in collections.Counter(labels).items():
        if count > 1:
            raise InputError(f"{label} is given twice among the {what.removesuffix('s')} values")


def _check_overlap(axes: Mapping[str, list[Case]], fixed: Mapping[str, Any]) -> None:
    """Of two values for one setting, one would be ignored."""
    owners = dict.fromkeys(fixed, "fixed for all runs") | {"seed": "given by the seeds"}
    for axis, cases in axes.items():
        for key in dict.fromkeys(key for case in cases for key in case.changes):
            if key in owners:
                raise InputError(f"{key} cannot be varied: it is already {owners[key]}")
            owners[key] = f"varied by {axis}"


def _keywords(function: Function) -> set[str]:
    """The options of a run, and what else the function takes after the source and machine."""
    parameters = list(inspect.signature(function).parameters.values())[2:]
    return {*Options.model_fields, *(p.name for p in parameters if p.kind != p.VAR_KEYWORD)}


def _resolve(options: dict[str, Any]) -> dict[str, Any]:
    """With units parsed and defaults left out, so that equal runs look equal."""
    common = Options(**{key: v for key, v in options.items() if key in Options.model_fields})
    own = {key: value for key, value in options.items() if key not in Options.model_fields}
    return common.model_dump(exclude_defaults=True) | {"seed": common.seed} | own


def _set_workloads(
    sources: Mapping[str, Programs], changes: Mapping[str, Any]
) -> Iterator[tuple[str, Programs]]:
    own = {key.removeprefix(WORKLOAD): value for key, value in changes.items()}
    if own and not any(isinstance(p, Settings) for mix in sources.values() for p in mix):
        raise InputError(f"{next(iter(changes))} would have no effect on a trace")
    for name, programs in sources.items():
        yield name, tuple(p.set(own) if own and isinstance(p, Settings) else p for p in programs)


def _name_sources(given: Any) -> dict[str, Programs]:
    def programs_of(entry: Any) -> Programs:
        programs = tuple(entry) if isinstance(entry, (list, tuple)) else (entry,)
        if not programs or not all(isinstance(program, Source) for program in programs):
            raise InputError(f"{entry!r} is not a source, such as open_trace(path), or a mix")
        return programs

    def long_name(source: Source) -> str:
        return next((f"{path.parent.name}/{source.name}" for path in source.files()), source.name)

    if isinstance(given, Mapping):
        return {str(name): programs_of(entry) for name, entry in given.items()}
    mixes = [programs_of(entry) for entry in _several(given)]
    names = ["+".join(program.name for program in mix) for mix in mixes]
    if len(set(names)) < len(names):
        names = ["+".join(map(long_name, mix)) for mix in mixes]
    return dict(zip(_numbered(names), mixes, strict=True))


def _name_machines(given: Any) -> dict[str, Machine]:
    def load(entry: MachineLike) -> Machine:
        return entry if isinstance(entry, Machine) else Machine.load(entry)

    def name_of(entry: MachineLike) -> str:
        if isinstance(entry, Machine):
            return next((name for name in presets() if Machine.load(name) == entry), "custom")
        return Path(entry).stem

    if isinstance(given, Mapping):
        return {str(name): load(entry) for name, entry in given.items()}
    entries = _several(given)
    return dict(zip(_numbered(list(map(name_of, entries))), map(load, entries), strict=True))


def _several(given: Any) -> list[Any]:
    single = isinstance(given, (str, Source, Machine)) or not isinstance(given, Iterable)
    return [given] if single else list(given)


def _numbered(names: list[str]) -> list[str]:
    counts = collections.Counter(names)
    return [f"{name} #{n}" if counts[name] > 1 else name for n, name in enumerate(names, 1)]
