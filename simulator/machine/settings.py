"""Validated, immutable settings with help text: the base of machines, policies and workloads."""

import typing
from collections.abc import Mapping
from typing import Any

import pydantic

from simulator.errors import InputError, unknown_name


def setting(default: Any, help: str, **limits: Any) -> Any:
    """Declare a setting. The default is `...` if there is none; limits are `ge`, `gt`, `le`."""
    return pydantic.Field(default, description=help, **limits)


class Settings(pydantic.BaseModel):
    """A group of settings. Bad values raise `InputError`, naming the dotted key."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False
    )

    if not typing.TYPE_CHECKING:

        def __init__(self, /, **values: Any) -> None:
            try:
                super().__init__(**values)
            except pydantic.ValidationError as error:
                raise _explain(type(self), error.errors()[0]) from None

        # Nested groups then validate natively, and report their whole path.
        __init__.__pydantic_base_init__ = True


def _explain(group: type[Settings], error: Mapping[str, Any]) -> InputError:
    path = [part for part in error["loc"] if isinstance(part, str) and part.isidentifier()]
    key = ".".join(path)
    if error["type"] == "extra_forbidden":
        return unknown_name("setting", key, dotted_keys(group))
    if error["type"] == "missing":
        return InputError(f"{key} is required")
    if error["type"] == "model_type":
        return InputError(f"{key} is a section, not a value; set one of the keys inside it")
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
        return InputError(f"{key}: {cause}" if key else cause)
    return InputError(f"{key} = {error['input']!r}: {error['msg'].replace('Input', 'it', 1)}")


def dotted_keys(group: type[Settings]) -> dict[str, pydantic.fields.FieldInfo]:
    """Every key of a group and of the groups inside it, with its default and help."""
    keys = {}
    for name, field in group.model_fields.items():
        keys[name] = field
        for option in typing.get_args(field.annotation) or (field.annotation,):
            if isinstance(option, type) and issubclass(option, Settings):
                keys |= {f"{name}.{key}": inner for key, inner in dotted_keys(option).items()}
    return keys
