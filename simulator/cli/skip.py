"""`archsim skip`: the policy and ratio that save the most time within a bound on accuracy."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from simulator.cli import options
from simulator.cli.output import print_json, print_notes, print_table
from simulator.cli.sources import input_files, prepare
from simulator.curves import plot_format
from simulator.errors import InputError
from simulator.files import atomic_output, check_output
from simulator.threads import Workload, tune_skipping
from simulator.threads.tuning import RATIOS


def command(
    workload: Annotated[str, Argument(help="A live workload, such as scalparc.")],
    max_loss: Annotated[
        float, options.share_option("Validation accuracy that may be lost, as 0.02 or 2%.")
    ] = 0.01,
    policies: Annotated[
        str, Option(metavar="A,B", help="Those to try; by default all that suit the machine.")
    ] = "",
    ratios: Annotated[str, Option(metavar="A,B", help="Those to try.")] = ",".join(
        map(str, RATIOS)
    ),
    seeds: Annotated[int, Option(min=1, help="Runs of each, which are averaged.")] = 3,
    machine: options.MachineName = "flat4",
    changes: options.Changes = None,
    jobs: Annotated[int | None, Option(min=1, help="Processes; one for each core.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Save the front.")] = None,
    json: options.Json = False,
) -> None:
    """Find the best skipping policy and ratio for an accuracy bound."""
    parsed = options.parse_changes(changes)
    for key in {"skip.policy", "skip.ratio"} & parsed.keys():
        raise InputError(f"{key} is what is searched for; use --policies and --ratios")
    (source,), resolved = prepare([workload], machine, parsed, None)
    if not isinstance(source, Workload):
        raise InputError(f"{workload} is a trace, and only a live workload has an accuracy")
    if plot:
        check_output(plot, input_files([source], machine, parsed))
        plot_format(plot)
    names, shares = (
        [w.strip() for w in text.split(",") if w.strip()] for text in (policies, ratios)
    )
    tuning = tune_skipping(source, resolved, max_loss, names, shares, seeds=seeds, jobs=jobs)
    if plot:
        with atomic_output(plot) as partial:
            tuning.plot().savefig(partial, format=plot_format(plot))
    saving = "A saving includes any change in the work done, such as a smaller tree."
    notes = [*tuning.notes, saving]
    if json:
        rows = tuning.table.to_dict("records")
        return print_json({"best": tuning.best, "table": rows, "notes": notes})
    table = tuning.table.assign(on_front=tuning.table["on_front"].map({True: "yes", False: ""}))
    print_table(list(table), table.to_numpy().tolist())
    best = "policy {policy}, ratio {ratio:g} ({reached:.1%} were skipped), saving {saving:.1%}"
    print("\nBest:", best.format(**tuning.best), end="\n\n")
    print_notes(notes)
