"""The skipping policy and ratio that save the most time within a bound on lost accuracy."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from simulator.errors import InputError
from simulator.machine.machine import Machine
from simulator.plugins.registry import look_up, registered
from simulator.sweeps.sweep import Sweep
from simulator.threads.workload import Workload

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

RATIOS = (0.01, 0.03, 0.1, 0.3)
VALIDATION_SHARE = 0.1
UNSKIPPED = "none"
FIGURES = {
    "seconds": "seconds",
    "skip.reached": "reached",
    "workload.validation_accuracy": "validation_accuracy",
    "workload.accuracy": "accuracy",
}


@dataclasses.dataclass(frozen=True)
class Tuning:
    """`table` has the means over seeds of each policy and ratio, the first being no skipping."""

    table: "pd.DataFrame"
    best: dict[str, Any]  # one of its rows
    notes: Sequence[str] = ()  # of the runs

    def plot(self) -> "Figure":
        """Time against validation accuracy, with the Pareto front."""
        from simulator.results import plots

        accuracy = "validation_accuracy"
        return plots.trade_off(self.table, accuracy, "seconds", "policy", maximise=accuracy)


def tune_skipping(
    workload: Workload,
    machine: Machine | str,
    max_loss: float,
    policies: Sequence[str] = (),
    ratios: Sequence[float | str] = RATIOS,
    **options: Any,
) -> Tuning:
    """Choose by `validation_accuracy` alone, so that the `accuracy` of the choice is unbiased.

    `max_loss` is absolute: 0.01 allows 95% to become 94%. The default policies are all that suit
    the machine. Other keywords, such as `seeds` and `jobs`, go to `sweep`.
    """
    from simulator.results.compare import pareto

    if not 0 <= max_loss <= 1:
        raise InputError(f"the loss allowed is from 0 to 1, such as 0.01 for 1%, not {max_loss}")
    machine = machine if isinstance(machine, Machine) else Machine.load(machine)
    if getattr(workload, "validation_share", None) == 0:
        workload = workload.set({"validation_share": VALIDATION_SHARE})
    skipping = machine.set({"skip.ratio": 0})
    suited = (n for n in registered("skipping") if not look_up("skipping", n)().unsuited(skipping))
    cases: dict[str, dict[str, Any]] = {UNSKIPPED: {"skip.policy": UNSKIPPED, "skip.ratio": 0}}
    for policy in (name for name in policies or suited if name != UNSKIPPED):
        cases |= {f"{policy} {r}": {"skip.policy": policy, "skip.ratio": r} for r in ratios}

    where = {k: options.pop(k) for k in ("out", "jobs", "cluster", "report") if k in options}
    finished = Sweep(workload, machine, {"case": cases}, **options).run(**where)
    runs = finished.table()
    for error in runs["error"].dropna() if "error" in runs else ():
        raise InputError(error)
    if "workload.validation_accuracy" not in runs or "skip.reached" not in runs:
        raise InputError(f"{workload.name} must mark loads and report a validation_accuracy")
    figures = {column: name for column, name in FIGURES.items() if column in runs}
    means = runs.groupby("case")[list(figures)].mean().loc[list(cases)]
    table = means.rename(columns=figures).reset_index(drop=True)
    settings: list[Any] = [machine.set(case).skip for case in cases.values()]
    table.insert(0, "policy", [str(each.policy) for each in settings])
    table.insert(1, "ratio", [each.ratio for each in settings])
    table["saving"] = 1 - table["seconds"] / table["seconds"][0]
    table["loss"] = table["validation_accuracy"][0] - table["validation_accuracy"]
    table["on_front"] = table.index.isin(pareto(table, "seconds", "validation_accuracy").index)
    allowed = table[table["loss"].round(12) <= max_loss]
    return Tuning(table, allowed.nsmallest(1, "seconds").to_dict("records")[0], finished.notes())
