"""What all policies share: settings, declared state, and how a machine names one."""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Final

import numpy as np
import pydantic

from simulator.compiler import Struct, Table, Vector, inlined, shift_right
from simulator.errors import InputError
from simulator.machine.settings import Settings
from simulator.plugins.lookup import look_up


@dataclasses.dataclass(frozen=True)
class State:
    """A policy's declaration of an array. `shape` is given the policy's settings and geometry."""

    dtype: type
    fill: int
    shape: Callable[[Any], tuple[int, ...]]
    dimensions: int


def per_line(dtype: type, fill: int = 0) -> Any:
    """An array indexed by `[set, way]`."""
    return State(dtype, fill, lambda policy: (policy.sets, policy.ways), 2)


def per_set(dtype: type, fill: int = 0) -> Any:
    """An array indexed by `[set]`."""
    return State(dtype, fill, lambda policy: (policy.sets,), 1)


def table(dtype: type, length: int, fill: int = 0) -> Any:
    """An array of a fixed length."""
    return State(dtype, fill, lambda _: (length,), 1)


class Policy(Settings):
    """Base of every policy. An instance holds only settings, and may be shared by many runs."""

    model_config = pydantic.ConfigDict(ignored_types=(State,))
    role: ClassVar[str]


@inlined
def mix(value: int) -> int:
    """Scramble 64 bits (the SplitMix64 finaliser)."""
    value = (value ^ shift_right(value, 30)) * -0x40A7B892E31B1A47
    value = (value ^ shift_right(value, 27)) * -0x6B2FB644ECCEEE15
    return value ^ shift_right(value, 31)


class CompiledPolicy(Policy):
    """A policy whose methods are compiled. There, `self` also has the state and these fields."""

    if typing.TYPE_CHECKING:
        sets: ClassVar[int]
        ways: ClassVar[int]
        cores: ClassVar[int]
        line_bytes: ClassVar[int]
        random_state: int = 0

    def random(self, count: int) -> int:
        """A whole number from 0 to `count - 1`, from the run's seeded stream."""
        self.random_state += 1
        return (mix(self.random_state) & (2**63 - 1)) % count

    def start(self) -> None:
        """Set up state that a plain fill value cannot. Runs once, as ordinary Python."""


def _declared_state(policy: type) -> dict[str, State]:
    members = {name: value for base in policy.__mro__[::-1] for name, value in vars(base).items()}
    return {name: value for name, value in members.items() if isinstance(value, State)}


@functools.cache
def _running_class(policy: Any) -> Any:
    """The struct that stands for `self` in a policy's methods."""
    final, arrays = typing.cast(Any, Final), typing.cast(Any, {1: Vector, 2: Table})
    fields: dict[str, Any] = dict.fromkeys(["sets", "ways", "cores", "line_bytes"], final[int])
    fields["random_state"] = int
    for name, field in policy.model_fields.items():
        fields[name] = final[field.annotation]
    for name, state in _declared_state(policy).items():
        fields[name] = arrays[state.dimensions][state.dtype]
    methods = {
        name: method
        for name, method in inspect.getmembers(policy, inspect.isfunction)
        if not hasattr(Policy, name)
    }
    return type(policy.__name__, (Struct,), {"__annotations__": fields, **methods})


def start_policy(policy: CompiledPolicy, seed: int, **geometry: int) -> Any:
    """Fresh running state for one cache."""
    policy_class: Any = type(policy)
    scalars = dict(policy) | geometry
    sized = dataclasses.make_dataclass("Sized", scalars)(**scalars)
    arrays: dict[str, Any] = {
        name: np.full(state.shape(sized), state.fill, state.dtype)
        for name, state in _declared_state(policy_class).items()
    }
    running = _running_class(policy_class)(**scalars, **arrays, random_state=seed)
    running.start()
    return running


class Choice(str):
    """A policy as a machine holds it: its name, with the configured policy in `.policy`."""

    policy: Any

    def __eq__(self, other: object) -> bool:
        same_settings = not isinstance(other, Choice) or self.describe() == other.describe()
        return str.__eq__(self, other) is True and same_settings

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def describe(self) -> str | dict[str, Any]:
        """Its form in a machine file: the name, or a table of the name and its settings."""
        settings = self.policy.model_dump(mode="json", exclude_none=True)
        return {"name": str(self), **settings} if settings else str(self)

    def current(self) -> Any:
        """The policy as its file stands now."""
        if ".py:" not in self:
            return self.policy
        given = {name: getattr(self.policy, name) for name in self.policy.model_fields_set}
        return look_up(self.policy.role, self)(**given)


def choose(role: str, value: object) -> Choice:
    """Resolve a name, class or configured policy, or a mapping of one (`name`) and its settings."""
    settings = dict(value) if isinstance(value, Mapping) else {"name": value}
    chosen = settings.pop("name", None)
    if isinstance(chosen, Choice):
        name, chosen = str(chosen), chosen.policy
    elif isinstance(chosen, str):
        name = chosen if ":" in chosen else chosen.strip().lower().replace("_", "-")
        chosen = look_up(role, chosen)
    else:
        name = getattr(chosen, "__name__", type(chosen).__name__)
    if isinstance(chosen, Policy):
        settings = {key: getattr(chosen, key) for key in chosen.model_fields_set} | settings
        chosen = type(chosen)
    if not (isinstance(chosen, type) and issubclass(chosen, Policy) and chosen.role == role):
        raise InputError(f"{name} is not a {role} policy")
    choice = Choice(name)
    choice.policy = chosen(**settings)
    return choice


class ChoiceOf:
    """Marks a setting that names a policy: `Annotated[Choice, ChoiceOf("replacement")]`."""

    def __init__(self, role: str) -> None:
        self.role = role

    def __get_pydantic_core_schema__(self, _source: Any, _handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            functools.partial(choose, self.role),
            serialization=core_schema.plain_serializer_function_ser_schema(Choice.describe),
        )
