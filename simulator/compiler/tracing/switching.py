"""What a simulated thread needs to leave its compiled code: the engine, and another greenlet."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from simulator.compiler.hooks import Hook
from simulator.compiler.structs import Struct


def entry_hook(function: Any, argument: Struct) -> Hook:
    """A `compiled` function of one struct as a hook, so that callers share its machine code.

    `call_hook` passes an event as well, which the function never reads.
    """
    signature = (argument._numba_type_,)
    function.dispatcher.compile(signature)
    result = function.dispatcher.overloads[signature]
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return Hook(function=address, receiver=argument, policy=argument)


@intrinsic
def call_python(_context: Any, address: Any) -> Any:
    """Call the object with this `id`, such as a greenlet's `switch`. The GIL must be held."""

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        result = python.call(builder.inttoptr(arguments[0], python.pyobj))
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        python.decref(result)
        return context.get_dummy_value()

    return types.none(types.int64), lower
