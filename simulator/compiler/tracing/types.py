"""The types of traced arrays and their rows. `tracing.py` has what indexing one does."""

import functools
import operator
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import NativeValue, infer_getattr, models, register_model, unbox
from numpy.typing import NDArray

from simulator.compiler.lowering import struct_type
from simulator.compiler.structs import address_of
from simulator.compiler.tracing.tape import Tape

LIKE_PLAIN = ("shape", "size", "ndim", "dtype", "itemsize")
VIEW_PARTS = ("data", "nitems", "itemsize", "shape", "strides")


class TracedArray:
    """An array on its way into compiled code, where indexing it records the access."""

    def __init__(self, array: NDArray[Any], offset: int, tape: Tape) -> None:
        self.array, self.offset, self.tape = array, offset, address_of(tape)
        self._numba_type_ = traced_type(numba.typeof(array))


class TracedType(types.IterableType):
    def __init__(self, plain: types.Array) -> None:
        self.plain = plain
        super().__init__(f"traced({plain})")

    @property
    def iterator_type(self) -> Any:
        return TracedIterator(self)

    @property
    def item_type(self) -> Any:
        """What one whole number selects."""
        if self.plain.ndim > 1:
            layout = "C" if self.plain.layout == "C" else "A"
            return TracedType(self.plain.copy(ndim=self.plain.ndim - 1, layout=layout))
        return self.wrap(self.plain.dtype)

    def wrap(self, selected: types.Type) -> Any:
        """The traced form of what indexing the plain array gives."""
        if isinstance(selected, types.Array):
            return TracedType(selected)
        return RowType(selected) if isinstance(selected, types.Record) else selected

    def field(self, name: str) -> Any:
        if name not in getattr(self.plain.dtype, "fields", ()):
            return None
        return TracedType(self.plain.copy(dtype=self.plain.dtype.typeof(name), layout="A"))


traced_type = functools.cache(TracedType)


class RowType(types.Type):
    """An element of a structured array. It touches memory only when a field is used."""

    def __init__(self, record: types.Record) -> None:
        self.record = record
        super().__init__(f"row({record})")


class TracedIterator(types.SimpleIteratorType):
    def __init__(self, array: TracedType) -> None:
        self.array = array
        super().__init__(f"iter({array})", array.item_type)


def _place() -> list[tuple[str, Any]]:
    """No part has an owner, so passing these to a helper counts no references."""
    return [
        ("data", types.voidptr),
        ("offset", types.int64),  # simulated less host address
        ("tape", struct_type(Tape)),
    ]


@register_model(TracedType)
class _ArrayModel(models.StructModel):
    def __init__(self, manager: Any, array: TracedType) -> None:
        extents = types.UniTuple(types.intp, array.plain.ndim)
        sizes = [("nitems", types.intp), ("itemsize", types.intp)]
        members = [*_place(), *sizes, ("shape", extents), ("strides", extents)]
        super().__init__(manager, array, members)


@register_model(RowType)
class _RowModel(models.StructModel):
    def __init__(self, manager: Any, row: RowType) -> None:
        super().__init__(manager, row, _place())


@register_model(TracedIterator)
class _IteratorModel(models.StructModel):
    def __init__(self, manager: Any, iterator: TracedIterator) -> None:
        members = [("array", iterator.array), ("index", types.EphemeralPointer(types.intp))]
        super().__init__(manager, iterator, members)


def as_plain(context: Any, builder: Any, array: TracedType, value: Any) -> Any:
    """numba's own array over the same memory."""
    traced = context.make_helper(builder, array, value)
    plain = context.make_array(array.plain)(context, builder)
    for part in VIEW_PARTS[1:]:
        setattr(plain, part, getattr(traced, part))
    plain.data = builder.bitcast(traced.data, plain.data.type)
    return plain


def as_traced(context: Any, builder: Any, array: TracedType, plain: Any, like: Any) -> Any:
    """A plain array's memory, with the offset and tape of `like`."""
    traced = context.make_helper(builder, array)
    for part in VIEW_PARTS[1:]:
        setattr(traced, part, getattr(plain, part))
    traced.data = builder.bitcast(plain.data, cgutils.voidptr_t)
    traced.offset, traced.tape = like.offset, like.tape
    return traced._getvalue()


@unbox(TracedType)
def _unbox(array: TracedType, python_object: Any, c: Any) -> NativeValue:
    parts = [c.pyapi.object_getattr_string(python_object, n) for n in ("array", "offset", "tape")]
    native = c.unbox(array.plain, parts[0])
    place = c.context.make_helper(c.builder, array)
    place.offset, place.tape = c.pyapi.long_as_longlong(parts[1]), c.pyapi.long_as_voidptr(parts[2])
    plain = c.context.make_array(array.plain)(c.context, c.builder, native.value)
    traced = as_traced(c.context, c.builder, array, plain, place)
    if c.context.enable_nrt:
        c.context.nrt.decref(c.builder, array.plain, native.value)  # the caller keeps it alive
    for part in parts:
        c.pyapi.decref(part)
    return NativeValue(traced, native.is_error)


@infer_getattr
class _ArrayAttributes(AttributeTemplate):
    key = TracedType

    def generic_resolve(self, array: TracedType, name: str) -> Any:
        if name in LIKE_PLAIN:
            return self.context.resolve_getattr(array.plain, name)
        return array.field(name)


@infer_getattr
class _RowFields(AttributeTemplate):
    key = RowType

    def generic_resolve(self, row: RowType, name: str) -> Any:
        return row.record.typeof(name) if name in row.record.fields else None


def _selected(context: Any, target: Any, index: Any) -> Any:
    """The type of `target[index]`, if it is traced and no copy."""
    if isinstance(index, types.StringLiteral):
        known = isinstance(target, (TracedType, RowType))
        return context.resolve_getattr(target, index.literal_value) if known else None
    parts = index if isinstance(index, types.BaseTuple) else [index]
    basic = all(isinstance(part, (types.Integer, types.SliceType)) for part in parts)
    if not (isinstance(target, TracedType) and basic):
        return None
    plain = context.resolve_function_type(operator.getitem, (target.plain, index), {})
    return target.wrap(plain.return_type)


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, arguments: Any, _keywords: Any) -> Any:
        selected = _selected(self.context, *arguments)
        return None if selected is None else selected(*arguments)


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, arguments: Any, _keywords: Any) -> Any:
        target, index, value = arguments
        selected = _selected(self.context, target, index)
        if selected is None:
            return None
        if isinstance(selected, TracedType):
            return types.none(target, index, types.unliteral(value))
        return types.none(target, index, selected)


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, arguments: Any, _keywords: Any) -> Any:
        return types.intp(*arguments) if isinstance(arguments[0], TracedType) else None
