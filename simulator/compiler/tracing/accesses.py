"""Indexing a traced array: the access is bounds-checked, recorded, and then made."""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import (
    RefType,
    iternext_impl,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
)
from numba.extending import intrinsic

from simulator.compiler.functions import inlined
from simulator.compiler.lowering import WORD, struct_type
from simulator.compiler.tracing.sites import Site
from simulator.compiler.tracing.tape import Tape, move_on, write
from simulator.compiler.tracing.types import (
    LIKE_PLAIN,
    RowType,
    TracedIterator,
    TracedType,
    as_plain,
    as_traced,
)
from simulator.records import LOAD, SKIPPABLE_LOAD, STORE


@inlined
def _record(tape: Tape, kind: int, address: int, size: int, pc: int, producer: int) -> int:
    """Returns the count of loads, negated if this one was skipped."""
    write(tape, kind, address, size, pc, producer)
    step, wait = tape.step, False
    if kind != STORE:
        tape.loads += step
    if kind == SKIPPABLE_LOAD:
        tape.unskipped -= step
        wait = tape.unskipped < 0
    loads = tape.loads
    move_on(tape, step, wait)
    return -loads if wait and tape.skipped else loads


def call_compiled(context: Any, builder: Any, function: Any, given: Any, values: Any) -> Any:
    callee = context.typing_context.resolve_value_type(function)
    signature = callee.get_call_type(context.typing_context, tuple(given), {})
    return context.get_function(callee, signature)(builder, values)


def record_access(context: Any, builder: Any, place: Any, element: Any, kind: int) -> Any:
    """Record an access to the element at `place.data`."""
    site = Site(builder)
    address = builder.add(builder.ptrtoint(place.data, WORD), place.offset)
    size = context.get_abi_sizeof(context.get_data_type(element))
    values = [place.tape, WORD(kind), address, WORD(size), site.new_pc(), site.producer()]
    loads = call_compiled(
        context, builder, _record, [struct_type(Tape), *[types.int64] * 5], values
    )
    if kind != STORE:
        site.note_load(loads)  # negative if skipped, and then nothing waits for it
    return loads


def typed_pointer(context: Any, builder: Any, place: Any, element: Any) -> Any:
    return builder.bitcast(place.data, context.get_data_type(element).as_pointer())


def _read(context: Any, builder: Any, place: Any, selected: Any) -> Any:
    if isinstance(selected, RowType):
        return cgutils.make_anonymous_struct(builder, [place.data, place.offset, place.tape])
    record_access(context, builder, place, selected, LOAD)
    return context.unpack_value(
        builder, selected, typed_pointer(context, builder, place, selected), 1
    )


def _write(context: Any, builder: Any, place: Any, selected: Any, value: Any) -> None:
    if isinstance(selected, RowType):  # a whole row is one load and one store
        source, record = context.make_helper(builder, selected, value), selected.record
        record_access(context, builder, source, record, LOAD)
        copy = builder.load(typed_pointer(context, builder, source, record))
        record_access(context, builder, place, record, STORE)
        builder.store(copy, typed_pointer(context, builder, place, record))
    else:
        record_access(context, builder, place, selected, STORE)
        context.pack_value(
            builder, selected, value, typed_pointer(context, builder, place, selected), 1
        )


def _field(context: Any, builder: Any, target: Any, value: Any, name: str) -> Any:
    """An array or a row, moved on to one of its fields."""
    record = target.record if isinstance(target, RowType) else target.plain.dtype
    place = context.make_helper(builder, target, value)
    place.data = builder.gep(place.data, [WORD(record.offset(name))])
    return place


def _checked(context: Any, builder: Any, index: Any, given: Any, length: Any) -> Any:
    index = context.cast(builder, index, given, types.intp)
    if given.signed:
        index = builder.select(
            builder.icmp_signed("<", index, WORD(0)), builder.add(index, length), index
        )
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, length)):
        message = f"an index is out of range in {Site(builder)}"
        context.call_conv.return_user_exc(builder, IndexError, (message,))
    return index


def select(context: Any, builder: Any, given: Any, values: Any) -> tuple[Any, Any]:
    """The place and the type of `target[index]`, with nothing read yet."""
    target, index = given[:2]
    if isinstance(index, types.StringLiteral):
        name = index.literal_value
        place = _field(context, builder, target, values[0], name)
        return place, context.typing_context.resolve_getattr(target, name)

    place = context.make_helper(builder, target, values[0])
    plain = as_plain(context, builder, target, values[0])
    several = isinstance(index, types.BaseTuple)
    parts = cgutils.unpack_tuple(builder, values[1]) if several else [values[1]]
    lengths = cgutils.unpack_tuple(builder, plain.shape)
    whole = [
        _checked(context, builder, part, kind, length)
        for part, kind, length in zip(parts, index if several else [index], lengths, strict=False)
        if isinstance(kind, types.Integer)
    ]
    if len(whole) == target.plain.ndim:
        pointer = cgutils.get_item_pointer(context, builder, target.plain, plain, whole)
        place.data = builder.bitcast(pointer, cgutils.voidptr_t)
        return place, target.wrap(target.plain.dtype)

    typing = context.typing_context
    signature = typing.resolve_function_type(operator.getitem, (target.plain, index), {})
    wanted = context.cast(builder, values[1], index, signature.args[1])
    view = context.get_function(operator.getitem, signature)(builder, [plain._getvalue(), wanted])
    selected = TracedType(signature.return_type)
    view = context.make_array(selected.plain)(context, builder, view)
    value = as_traced(context, builder, selected, view, place)
    return context.make_helper(builder, selected, value), selected


def _get(context: Any, builder: Any, given: Any, values: Any) -> Any:
    place, selected = select(context, builder, given, values)
    if isinstance(selected, TracedType):
        return place._getvalue()
    return _read(context, builder, place, selected)


@lower_builtin(operator.getitem, TracedType, types.Any)
@lower_builtin(operator.getitem, RowType, types.Any)
def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _get(context, builder, signature.args, arguments)


def _fill(view: Any, value: Any) -> None:
    for index in range(len(view)):
        view[index] = value


def _copy(view: Any, source: Any) -> None:
    if len(view) != len(source):
        raise ValueError("a slice is assigned an array of another length")
    backwards = _lies_before(source, view)  # in case they overlap
    for index in range(len(view) - 1, -1, -1) if backwards else range(len(view)):
        view[index] = source[index]


@intrinsic
def _lies_before(_context: Any, one: Any, other: Any) -> Any:
    """Whether `one` starts before `other` and reaches into it."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = map(context.make_helper, [builder] * 2, signature.args, arguments)
        start = builder.ptrtoint(first.data, WORD)
        gap = builder.sub(builder.ptrtoint(second.data, WORD), start)
        length, stride = (builder.extract_value(each, 0) for each in (first.shape, first.strides))
        return builder.icmp_unsigned("<", gap, builder.mul(length, stride))

    return types.boolean(one, other), lower


@lower_builtin(operator.setitem, TracedType, types.Any, types.Any)
@lower_builtin(operator.setitem, RowType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    place, selected = select(context, builder, signature.args, arguments)
    given, value = signature.args[2], arguments[2]
    if isinstance(selected, TracedType):
        source = getattr(given, "plain", given)
        assign = _copy if getattr(source, "ndim", 0) == selected.plain.ndim else _fill
        inner = types.none(selected, given)
        context.compile_internal(builder, assign, inner, [place._getvalue(), value])
    else:
        _write(context, builder, place, selected, value)
    return context.get_dummy_value()


@lower_getattr_generic(TracedType)
def _get_attribute(context: Any, builder: Any, array: Any, value: Any, name: str) -> Any:
    if name not in LIKE_PLAIN:
        return _field(context, builder, array, value, name)._getvalue()
    plain = as_plain(context, builder, array, value)._getvalue()
    return context.get_getattr(array.plain, name)(context, builder, array.plain, plain, name)


@lower_getattr_generic(RowType)
def _get_field(context: Any, builder: Any, row: Any, value: Any, name: str) -> Any:
    place = _field(context, builder, row, value, name)
    return _read(context, builder, place, row.record.typeof(name))


@lower_setattr_generic(RowType)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    row, given = signature.args
    element = row.record.typeof(name)
    value = context.cast(builder, arguments[1], given, element)
    _write(context, builder, _field(context, builder, row, arguments[0], name), element, value)


@lower_builtin(len, TracedType)
def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_helper(builder, signature.args[0], arguments[0])
    return builder.extract_value(array.shape, 0)


@lower_builtin("getiter", TracedType)
def _start_iterating(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    iterator = context.make_helper(builder, signature.return_type)
    iterator.array, iterator.index = arguments[0], cgutils.alloca_once_value(builder, WORD(0))
    return iterator._getvalue()


@lower_builtin("iternext", TracedIterator)
@iternext_impl(RefType.UNTRACKED)
def _next_item(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    iterator = context.make_helper(builder, signature.args[0], arguments[0])
    array, index = signature.args[0].array, builder.load(iterator.index)
    length = _length(context, builder, types.intp(array), [iterator.array])
    more = builder.icmp_signed("<", index, length)
    result.set_valid(more)
    with builder.if_then(more):
        result.yield_(_get(context, builder, (array, types.intp), (iterator.array, index)))
        builder.store(builder.add(index, WORD(1)), iterator.index)
