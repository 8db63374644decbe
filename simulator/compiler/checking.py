"""Checking mode: the compiled engine calls a policy as plain Python, for print and debuggers."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from simulator.compiler.diagnosis import explain_failure
from simulator.compiler.hooks import Hook, machine_code
from simulator.compiler.lowering import WORD
from simulator.compiler.narrowing import NARROWING
from simulator.compiler.structs import Fixed, Struct, size_in_words
from simulator.errors import PolicyError


class WideArray(np.ndarray[Any, Any]):
    """Behaves as an array does in compiled code: elements widen when read, and wrap when stored.

    In plain numpy, a uint8 of 1 minus 3 is 254.
    """

    def __getitem__(self, index: Any) -> Any:
        return _widen(super().__getitem__(index))

    def __getattr__(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise AttributeError(f"the table has no {name!r}")
        return self[name]

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, _narrow(value, self.dtype))

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: Any = False) -> Any:
        return array.item() if return_scalar else array.view(WideArray)


class WideRecord:
    """The same, for an element with named fields."""

    def __init__(self, element: np.void) -> None:
        vars(self)["_element"] = element

    def __getattr__(self, name: str) -> Any:
        return _widen(self._element[self._field(name)])

    def __setattr__(self, name: str, value: Any) -> None:
        self._element[name] = _narrow(value, self._element.dtype[self._field(name)])

    def __repr__(self) -> str:
        fields = (f"{name}={getattr(self, name)}" for name in self._element.dtype.names)
        return f"Record({', '.join(fields)})"

    def _field(self, name: str) -> str:
        if name not in vars(self)["_element"].dtype.names:
            raise AttributeError(f"the record has no field {name!r}")
        return name


def _widen(value: Any) -> Any:
    if isinstance(value, np.void):
        return WideRecord(value)
    if type(value) is np.ndarray:
        return value.view(WideArray)
    return value.item() if isinstance(value, np.generic) else value


def _narrow(value: Any, dtype: np.dtype[Any]) -> Any:
    if type(value) is int and dtype.kind in "iu":
        return np.uint64(value % 2**64).astype(dtype)
    if dtype.kind in "biu":
        refuse_fraction(value)
    return value._element if isinstance(value, WideRecord) else value


def refuse_fraction(value: Any) -> None:
    """Of a value that is to be stored in an integer."""
    if isinstance(value, (float, np.floating)) and not value.is_integer():
        raise TypeError(NARROWING)


class _Bridge(Struct):
    """Compiled code calls this object, by its address, with the address of an event."""

    python_object: Fixed[int] = 0

    def __getstate__(self) -> dict[str, Any]:
        return {"call": vars(self)["call"]}

    def __setstate__(self, values: dict[str, Any]) -> None:
        vars(self)["call"] = values["call"]
        self.python_object = id(self)

    def __call__(self, address: int) -> int:
        function, policy, event = vars(self)["call"]
        words = (ctypes.c_int64 * size_in_words(event)).from_address(address)
        try:
            return int(function(policy, event._over(np.array(words, np.int64))))
        except Exception as error:
            raise PolicyError(explain_failure(error)) from error


@intrinsic
def _call_python(_context: Any, python_object: Any, event: Any) -> Any:
    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        api = context.get_python_api(builder)
        lock = api.gil_ensure()
        address = api.long_from_longlong(builder.ptrtoint(arguments[1], WORD))
        result = api.call_function_objargs(builder.inttoptr(arguments[0], api.pyobj), [address])
        api.decref(address)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            api.gil_release(lock)
            context.call_conv.return_exc(builder)  # Python's exception is already set
        value = api.long_as_longlong(result)
        api.decref(result)
        api.gil_release(lock)
        return value

    return types.int64(types.int64, event), lower


def _cross(bridge: _Bridge, event: Struct) -> int:
    return _call_python(bridge.python_object, event)


def python_hook(function: Callable[[Any, Any], int] | None, policy: Struct, event: type) -> Hook:
    """As `compile_hook`, but nothing of the policy is compiled."""
    for name, value in policy.__getstate__().items():
        if isinstance(value, np.ndarray):
            setattr(policy, name, value.view(WideArray))
    bridge = _Bridge(call=(function, policy, event))  # type: ignore[call-arg]
    address = machine_code(_cross, _Bridge, event) if function else 0
    return Hook(function=address, receiver=bridge, policy=policy)
