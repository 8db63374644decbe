"""Hooks: a policy's code, compiled on its own and reached by the engine through an address."""

import functools
import operator
from collections.abc import Callable
from typing import Any, Final

from numba import types
from numba.core import cgutils, errors
from numba.extending import intrinsic, lower_builtin, type_callable

from simulator.compiler.calls import call_checked
from simulator.compiler.diagnosis import WRONG_RETURN, explain_refusal
from simulator.compiler.library import entry_point
from simulator.compiler.lowering import WORD, struct_type
from simulator.compiler.structs import Struct, layout
from simulator.errors import PolicyError


class Event(Struct):
    """What a hook is told: a struct of scalars, which prints them all."""

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value}" for name, value in self.__getstate__().items())
        return f"{type(self).__name__}({fields})"


class Hook(Struct):
    """A function `(receiver, event) -> int` of two structs."""

    function: Final[int]  # 0 where the policy leaves this hook out
    receiver: Struct  # the policy, or what passes the call on to Python
    policy: Struct
    failed: bool = False  # set as an exception passes, so that the policy can be named


def whole_number(value: Any) -> int:
    """What a policy's method returned, which must be an integer: numba would round a float."""
    return operator.index(value)


@type_callable(whole_number)
def _type_whole_number(_context: Any) -> Any:
    def typer(value: Any) -> Any:
        returned = value.type if isinstance(value, types.Optional) else value
        if not isinstance(returned, (types.Integer, types.Boolean)):
            raise errors.TypingError(f"{WRONG_RETURN} {returned} where an integer is needed")
        return types.int64

    return typer


@lower_builtin(whole_number, types.Any)
def _lower_whole_number(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.cast(builder, arguments[0], signature.args[0], types.int64)


@functools.cache
def _compile(function: Callable[..., int], receiver: types.Type, event: types.Type) -> Any:
    """Keyed by types, which are named by their code: running a file again compiles nothing."""
    dispatcher = entry_point(function, {"boundscheck": True})
    dispatcher.compile(types.int64(receiver, event))
    return dispatcher.overloads[receiver, event]


def machine_code(function: Callable[..., int], receiver: Any, event: Any) -> int:
    """The address of a function compiled for two struct classes, or loaded from disk."""
    result = _compile(function, struct_type(receiver), struct_type(event))
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def compile_hook(function: Callable[[Any, Any], int] | None, policy: Struct, event: type) -> Hook:
    """Compile for the policy's class. Indexing is bounds-checked."""
    try:
        address = machine_code(function, type(policy), event) if function else 0
    except (errors.NumbaError, errors.UnsupportedBytecodeError, TypeError, KeyError) as error:
        cause = explain_refusal(error, type(policy))
        raise PolicyError(f"{type(policy).__name__} does not compile: {cause}") from None
    return Hook(function=address, receiver=policy, policy=policy)


@intrinsic
def call_hook(_context: Any, hook: Any, event: Any) -> Any:
    """Call by numba's own convention, since a C callback would swallow exceptions."""

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        words = builder.bitcast(arguments[0], WORD.as_pointer())
        field = {name: builder.gep(words, [WORD(f.offset)]) for name, f in layout(Hook).items()}
        signature = types.int64(types.voidptr, types.voidptr)
        prototype = context.call_conv.get_function_type(types.int64, signature.args)
        function = builder.inttoptr(builder.load(field["function"]), prototype.as_pointer())
        receiver = builder.inttoptr(builder.load(field["receiver"]), cgutils.voidptr_t)
        blame = functools.partial(builder.store, WORD(1), field["failed"])
        return call_checked(context, builder, function, signature, [receiver, arguments[1]], blame)

    return types.int64(hook, event), lower
