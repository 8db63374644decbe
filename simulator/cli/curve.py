"""`archsim trace curve`."""

import csv
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from simulator.analysis.causes import CAUSES
from simulator.cli import options
from simulator.cli.output import print_json, print_table
from simulator.cli.run import print_top_pcs
from simulator.curves import MissCurve, Stream, lines_in, miss_curve, plot_format
from simulator.errors import InputError
from simulator.files import atomic_output, check_output
from simulator.settings.units import format_bytes
from traces import open_trace


def command(
    trace: Annotated[str, Argument(metavar="TRACE", help="A trace file or folder, or -.")],
    line: Annotated[int, Option(metavar="BYTES", min=4, help="The line size.")] = 64,
    stream: Annotated[Stream, Option(help="Which accesses the cache sees.")] = "all",
    sizes: Annotated[
        str | None, Option(metavar="A,B", help="The sizes to list, if not powers of two.")
    ] = None,
    miss_causes: options.MissCauses = False,
    top_pcs: options.TopPcs = None,
    cache: Annotated[
        str | None,
        Option(metavar="SIZE:WAYS", help="The cache that those two explain; 32KiB:8 unless set."),
    ] = None,
    fast_forward: options.FastForward = 0,
    warmup: options.Warmup = 0,
    limit: options.Limit = None,
    ignore_sizes: options.IgnoreSizes = False,
    format: options.Format = None,
    columns: options.Columns = None,
    filtered: options.Filtered = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Save the table here.")] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Save a plot as .png, .svg or .pdf.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Show the misses of fully associative LRU caches of every size."""
    wanted = sizes.split(",") if sizes else []
    for size in wanted:
        lines_in(size, line)
    source = open_trace(trace, format, columns=columns, filtered=filtered)
    for path in filter(None, (out, plot)):
        check_output(path, source.files())
    if plot:
        plot_format(plot)
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"{out}: the table is saved as .csv; a plot goes to --plot")
    explained = cache or ("32KiB:8" if miss_causes or top_pcs else None)
    if explained and explained.count(":") != 1:
        raise InputError(f"--cache takes SIZE:WAYS, such as 32KiB:8, not {explained!r}")

    run: dict[str, Any] = {"fast_forward": fast_forward, "warmup": warmup, "limit": limit}
    run |= {"ignore_sizes": ignore_sizes, "miss_causes": miss_causes, "top_pcs": top_pcs}
    run |= dict(zip(("size", "ways"), explained.split(":"), strict=True)) if explained else {}
    curve = miss_curve(source, line, stream, **run)
    report = _report(curve, wanted, explained)
    if out:
        with atomic_output(out, source.files()) as partial, partial.open("w", newline="") as file:
            writer = csv.DictWriter(file, report["curve"][0])
            writer.writeheader()
            writer.writerows(report["curve"])
    if plot:
        curve.save_plot(plot, source.files())
    (print_json if json else _print)(report)


def _report(curve: MissCurve, sizes: list[str], explained: str | None) -> dict[str, Any]:
    report: dict[str, Any] = {"source": curve.source, "line": curve.line}
    report |= {"accesses": curve.accesses, "curve": curve.table(sizes), "notes": curve.result.notes}
    if explained:
        stats = {key: curve.result.stats.get(f"{curve.cache}.{key}") for key in ["misses", *CAUSES]}
        report["cache"] = {"geometry": explained} | {
            k: n for k, n in stats.items() if n is not None
        }
    if "top_pcs" in curve.result.details:
        rows = curve.result.details["top_pcs"]
        report["top_pcs"] = [row for row in rows if row["cache"] == curve.cache]
    return report


def _print(report: dict[str, Any]) -> None:
    print(f"{report['source']}: {report['accesses']:,} accesses to {report['line']}-byte lines\n")
    rows = [[format_bytes(row["bytes"]), *list(row.values())[1:]] for row in report["curve"]]
    print_table(["size", *list(report["curve"][0])[1:]], rows)
    if "cache" in report:
        (_, geometry), *counts = report["cache"].items()
        print()
        print_table([f"cache {geometry}", ""], counts)
    print_top_pcs(report.get("top_pcs", []))
    for note in report["notes"]:
        print(f"\nNote: {note}")
