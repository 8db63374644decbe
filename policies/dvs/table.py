"""Rusu et al.'s table of the best action in each state, before any learner approximates it."""

from typing import Any, ClassVar

from pydantic import PrivateAttr

from policies.dvs._training.model import Model, State
from policies.dvs._training.samples import SAMPLE, actions
from simulator import InputError
from simulator.plugins import Frequencies, Governor, Interval, Period, setting


class Table(Governor):
    """Looks up the last interval's state in the table from `archsim dvs train`.

    Each core decides for itself. A shared domain runs as fast as any core asks.
    """

    interval: ClassVar[str | None] = f"{SAMPLE} instructions"  # or what it was trained with
    reads_rules: ClassVar[bool] = True

    model: Model | None = setting(None, "What `train` gave, in place of the file in `dvs.rules`")

    _model: Model = PrivateAttr()
    _actions: list[dict[str, int]] = PrivateAttr()

    def start(self, run: Any) -> None:
        path = run.machine.dvs.rules
        if not (self.model or path):
            raise InputError("set dvs.rules to a file from `archsim dvs train`")
        self._model = self.model or Model.load(path)
        self._model.check_machine(run.machine)
        self._actions = actions(self._model.domains)

    def period(self) -> Period:
        return Period(self._model.sample, "instructions")

    def decide(self, interval: Interval) -> Frequencies:
        chosen: dict[str, int] = {}
        for number, core in enumerate(interval.cores):
            if not core.instructions:
                continue
            own = {name: d for name, d in interval.domains.items() if d.core in (None, number)}
            state = {"cpi": core.cpi, "l2pi": core.l2pi, "mpi": core.mpi}
            wanted = self.look_up(state | {d.part: d.frequency for d in own.values()})
            for name, domain in own.items():
                chosen[name] = max(chosen.get(name, 0), wanted[domain.part])
        return chosen

    def look_up(self, state: State) -> dict[str, int]:
        model = self._model
        return self._actions[model.table[model.states.number(state)]]
