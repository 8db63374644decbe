"""Hooks: a policy's code, compiled on its own and reached by the engine through an address."""

import functools
from collections.abc import Callable
from typing import Any, Final

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from simulator.compiler.library import entry_point
from simulator.compiler.lowering import WORD, struct_type
from simulator.compiler.structs import Struct, layout


class Hook(Struct):
    """A function `(policy, event) -> int` of two structs, bound to its policy."""

    function: Final[int]  # 0 where the policy leaves this hook out
    policy: Struct
    failed: bool = False  # set as an exception passes, so that the policy can be named


@functools.cache
def _compile(function: Callable[..., int], policy: Any, event: Any) -> Any:
    dispatcher = entry_point(function, {"boundscheck": True})
    signature = types.int64(struct_type(policy), struct_type(event))
    dispatcher.compile(signature)
    return dispatcher.overloads[signature.args]


def compile_hook(function: Callable[[Any, Any], int] | None, policy: Struct, event: type) -> Hook:
    """Compile for the policy's class, or load from disk. Indexing is bounds-checked."""
    if function is None:
        return Hook(function=0, policy=policy)
    policy_class: Any = type(policy)
    result = _compile(function, policy_class, event)
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return Hook(function=address, policy=policy)


@intrinsic
def call_hook(_context: Any, hook: Any, event: Any) -> Any:
    """Call by numba's own convention, since a C callback would swallow exceptions."""

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        words = builder.bitcast(arguments[0], WORD.as_pointer())
        field = {name: builder.gep(words, [WORD(f.offset)]) for name, f in layout(Hook).items()}
        convention, pointers = context.call_conv, (types.voidptr, types.voidptr)
        prototype = convention.get_function_type(types.int64, pointers)
        function = builder.inttoptr(builder.load(field["function"]), prototype.as_pointer())
        policy = builder.inttoptr(builder.load(field["policy"]), cgutils.voidptr_t)
        status, value = convention.call_function(
            builder, function, types.int64, pointers, [policy, arguments[1]]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            builder.store(WORD(1), field["failed"])
            convention.return_status_propagate(builder, status)
        return value

    return types.int64(hook, event), lower
