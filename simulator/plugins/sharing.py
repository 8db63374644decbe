"""The tables that several policies of one machine have in common."""

from typing import Any

from simulator.errors import PolicyError
from simulator.plugins.lru import LruTable
from simulator.plugins.state import State


def contents(value: Any) -> Any:
    """A declaration's array or number."""
    return value.entries if isinstance(value, LruTable) else value


class SharedTables:
    """One of each name for a core, or for the chip if a shared cache's policy declares it.

    A machine's shared caches are built before the rest.
    """

    def __init__(self) -> None:
        self._tables: dict[tuple[str, int | None], tuple[Any, Any, str]] = {}
        self._users: dict[object, tuple[str, str, str]] = {}

    def join(self, policy: Any, core: int | None, name: str, state: State, fresh: Any) -> Any:
        """The table that a policy is to use: `fresh`, unless another policy already has it."""
        if not state.shared:
            self._refuse_two_copies(policy, name, state)
            return fresh
        key = (name, None) if (name, None) in self._tables else (name, core)
        new = contents(fresh)
        form = isinstance(fresh, LruTable), new.dtype, new.shape, str(new.ravel()[:1].tolist())
        table, first_form, first = self._tables.setdefault(key, (fresh, form, policy.__name__))
        if form != first_form:
            raise PolicyError(f"{first} shares it with another type, shape or fill")
        return table

    def _refuse_two_copies(self, policy: Any, name: str, state: State) -> None:
        """One declaration in two classes looks like one table."""
        declarer = next(base for base in policy.__mro__ if name in vars(base))
        user = policy.role, declarer.__qualname__, policy.__name__
        first = self._users.setdefault(state.origin, user)
        if first[:2] != user[:2]:
            raise PolicyError(
                f"{first[2]} has the same declaration, but each would get its own copy: "
                "wrap it in shared(), or declare it once for each"
            )
