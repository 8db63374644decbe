"""Rusu et al.'s governor: learned rules set the core's and the cache's frequencies together."""

from policies.dvs._training.model import State, apply_rules
from policies.dvs.table import Table


class Learned(Table):
    """Follows the rules from `archsim dvs train`."""

    def look_up(self, state: State) -> dict[str, int]:
        model = self._model
        if model.predictions:
            return self._actions[model.predictions[model.states.number(state)]]
        return apply_rules(model.rules or {}, state)
