"""What a workload may say of a load or an array. On plain arrays, each does nothing more."""

import operator
from typing import Any

from numba import types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic

from simulator.compiler.functions import inlined
from simulator.compiler.lowering import WORD, StructType, struct_type
from simulator.compiler.tracing.accesses import (
    call_compiled,
    record_access,
    select,
    typed_pointer,
)
from simulator.compiler.tracing.sites import Site
from simulator.compiler.tracing.tape import Tape
from simulator.compiler.tracing.types import TracedType, as_plain
from simulator.records import SKIPPABLE_LOAD


@intrinsic
def skippable(typing: Any, array: Any, index: Any, substitute: Any) -> Any:
    """`array[index]`, or `substitute` if the machine skips this load."""
    plain = getattr(array, "plain", array)
    getting = typing.resolve_function_type(operator.getitem, (plain, index), {})
    if not isinstance(getting.return_type, (types.Number, types.Boolean)):
        return None
    element = typing.unify_types(getting.return_type, substitute)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not isinstance(array, TracedType):
            value = context.get_function(operator.getitem, getting)(builder, arguments[:2])
            return context.cast(builder, value, plain.dtype, element)
        place, stored = select(context, builder, signature.args, arguments)
        loads = record_access(context, builder, place, stored, SKIPPABLE_LOAD)
        value = context.unpack_value(
            builder, stored, typed_pointer(context, builder, place, stored), 1
        )
        value = context.cast(builder, value, stored, element)
        return builder.select(builder.icmp_signed("<", loads, WORD(0)), arguments[2], value)

    return element(array, getting.args[1], element), lower


@intrinsic
def untraced(_typing: Any, array: Any) -> Any:
    """The plain array, for bookkeeping that is no part of the simulated program."""

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if isinstance(array, TracedType):
            return as_plain(context, builder, array, arguments[0])._getvalue()
        return impl_ret_borrowed(context, builder, array, arguments[0])

    return getattr(array, "plain", array)(array), lower


def is_traced(given: Any) -> bool:
    """Whether a numba type is a traced array, or a struct whose class says that it is traced."""
    if isinstance(given, StructType):
        return bool(getattr(given.cls, "traced", False))
    return isinstance(given, TracedType)


@intrinsic
def tape_of(_typing: Any, traced: Any) -> Any:
    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _tape(context, builder, traced, arguments[0])

    return struct_type(Tape)(traced), lower


def _tape(context: Any, builder: Any, traced: Any, value: Any) -> Any:
    if isinstance(traced, StructType):
        return context.get_getattr(traced, "tape")(context, builder, traced, value, "tape")
    return context.make_helper(builder, traced, value).tape


@inlined
def _count_of_loads(tape: Tape) -> int:
    return tape.loads


@intrinsic
def just_loaded(_typing: Any, where: Any, value: Any) -> Any:
    """The value, marked as coming from the latest load. `where` is as for `compute`."""

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if is_traced(where):
            tape = _tape(context, builder, where, arguments[0])
            loads = call_compiled(context, builder, _count_of_loads, [struct_type(Tape)], [tape])
            Site(builder).note_load(loads)
        return arguments[1]

    return (value(where, value), lower) if isinstance(value, types.Number) else None
