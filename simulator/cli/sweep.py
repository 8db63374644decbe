"""`archsim sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from simulator.cli import options
from simulator.cli.experiment import Experiment
from simulator.cli.output import print_json, print_notes, print_table
from simulator.cli.progress import ProgressLine
from simulator.cli.report import Baseline, Statistic
from simulator.errors import InputError
from simulator.results.runs import CSV, HDF5, REPORT, Runs
from simulator.sweeps.sweep import Progress

MOST_ROWS_PRINTED = 64
SOME_FAILED = 1  # the exit status


def command(
    context: typer.Context,
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE... | EXPERIMENT.toml",
            help="Workloads and traces, each on its own; a+b is one mix.",
        ),
    ],
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="A setting, workload parameter or option; repeatable."),
    ] = None,
    machines: Annotated[
        list[str] | None,
        Option("--machine", metavar="PRESET|FILE.toml", help="Repeatable. [default: flat4]"),
    ] = None,
    changes: options.Changes = None,
    seeds: Annotated[int | None, Option(metavar="N", min=1, help="Use seeds 0 to N-1.")] = None,
    seed: options.Seed = 0,
    functional: options.Functional = False,
    fast_forward: options.FastForward = 0,
    warmup: options.Warmup = 0,
    limit: options.Limit = None,
    run_once: options.RunOnce = False,
    ignore_sizes: options.IgnoreSizes = False,
    format: options.Format = None,
    columns: options.Columns = None,
    filtered: options.Filtered = None,
    interval: Annotated[
        str | None, Option(metavar="N", help="Also keep statistics every N instructions.")
    ] = None,
    weighted_speedup: Annotated[
        bool,
        Option("--weighted-speedup", help="Also run each program of a mix alone, on the baseline."),
    ] = False,
    mixes: Annotated[
        int | None, Option(metavar="N", min=1, help="Run N random mixes of the sources.")
    ] = None,
    mix_size: Annotated[
        int | None, Option(metavar="N", min=1, help="Programs in each. [default: one a core]")
    ] = None,
    mix_seed: Annotated[int, Option(min=0, help="Seeds the drawing of mixes.")] = 0,
    weights: Annotated[
        str | None, Option(metavar="FILE.csv", help="SimPoint weights: benchmark,trace,weight.")
    ] = None,
    sample: Annotated[
        bool, Option("--sample", help="Estimate each run from representative slices.")
    ] = False,
    baseline: Baseline = None,
    statistic: Statistic = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the runs, table and report here, and resume.")
    ] = None,
    no_report: Annotated[bool, Option("--no-report", help="Write no report.html.")] = False,
    jobs: Annotated[
        int | None, Option(metavar="N", min=1, help="Processes. [default: one for each core]")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the dask cluster at this address.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only validate and list the runs.")] = False,
    json: options.Json = False,
) -> None:
    """Run every combination of sources, machines, settings and seeds."""
    parsed = {
        "machines": [name for given in machines or [] for name in _values("--machine", given)],
        "vary": _parse_vary(vary or []),
        "set": options.parse_changes(changes),
        "baseline": options.parse_changes(baseline),
    }
    # Only what was typed, so that an experiment file keeps the rest, and `--warmup 0` counts.
    typed = {
        name: value
        for name, value in context.params.items()
        if (origin := context.get_parameter_source(name)) and origin.name == "COMMANDLINE"
    }
    plain = set(Experiment.model_fields) - {"sources", "changes"}
    flags = {name: value for name, value in typed.items() if name in plain}
    experiment = _experiment(sources, flags | {k: v for k, v in parsed.items() if v})
    sweep = experiment.sweep()
    if baseline and not (experiment.out or experiment.weighted_speedup):
        raise InputError("--baseline would have no effect: only --out writes a report")
    if dry_run:
        labels = [run.labels for run in sweep.runs]
        if json:
            return print_json({"runs": labels})
        return print_table(list(labels[0]), (list(each.values()) for each in labels))

    state = Progress(0, 0, 0, 0)

    def progress(latest: Progress) -> None:
        nonlocal state
        state = latest
        text = f"{state.reused + state.done:,} of {state.total:,} runs"
        text += f", {state.failed:,} failed" * bool(state.failed)
        line.show(text, state.done / max(state.total - state.reused, 1))

    with ProgressLine(quiet_seconds=0, refresh_seconds=0) as line:
        runs = sweep.run(
            experiment.out, jobs=jobs, cluster=scheduler, report=not no_report, progress=progress
        )
    names = [CSV, HDF5, *[REPORT] * (not no_report)]
    files = [str(experiment.out / name) for name in names] if experiment.out else []
    if json:
        rows = [o.labels | ({"error": o.error} if o.error else o.figures()) for o in runs.outcomes]
        print_json({**state._asdict(), "files": files, "notes": runs.notes(), "runs": rows})
    else:
        _print(runs, state, files)
    if runs.failures:
        raise typer.Exit(SOME_FAILED)


def _values(key: str, text: str) -> list[str]:
    values = [value.strip() for value in text.split(",")]
    if not all(values):
        raise InputError(f"{key} has an empty value in {text!r}")
    return values


def _parse_vary(pairs: list[str]) -> dict[str, list[str]]:
    """A key that is given again gets more values."""
    vary: dict[str, list[str]] = {}
    for pair in pairs:
        ((key, text),) = options.parse_changes([pair]).items()
        vary.setdefault(key, []).extend(_values(key, text))
    return vary


def _experiment(words: list[str], flags: dict[str, Any]) -> Experiment:
    if not any(word.lower().endswith(".toml") for word in words):
        return Experiment(sources=words, **flags)
    if len(words) > 1:
        raise InputError("an experiment file comes alone; a machine file follows --machine")
    return Experiment.load(words[0], **flags)


def _print(runs: Runs, state: Progress, files: list[str]) -> None:
    shown = runs.outcomes[:MOST_ROWS_PRINTED] if files else runs.outcomes
    names = [*(runs.distinguishing() or ["source"]), *runs.headline()]
    cells = [outcome.labels | outcome.figures() for outcome in shown]
    print_table(names, ([row.get(name) for name in names] for row in cells))
    if len(shown) < len(runs.outcomes):
        print(f"... and {len(runs.outcomes) - len(shown):,} more rows")
    print()
    print_notes(runs.notes())
    print(f"{state.done - state.failed:,} run, {state.reused:,} reused, {state.failed:,} failed")
    for failure in runs.failures:
        print(f"failed: {failure}: {failure.error}")
    if files:
        print("wrote", ", ".join(files))
