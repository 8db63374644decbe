"""Operations on many bytes at once, for decoders. They work in compiled code only.

Each reads a fixed width from a byte array, so the array needs that much padding at its end.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from simulator.compiler.arrays import checked_index
from simulator.compiler.intrinsics import splat

BYTE, WORD = ir.IntType(8), ir.IntType(64)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, held: Any) -> Any:
    """To a value of type `held` at `arguments[0][arguments[1]]`, with both ends bounds-checked."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    last = builder.add(arguments[1], WORD(context.get_abi_sizeof(held) - 1))
    checked_index(context, builder, last, array.nitems)
    first = checked_index(context, builder, arguments[1], array.nitems)
    return builder.bitcast(builder.gep(array.data, [first]), held.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any, held: Any) -> Any:
    return builder.load(_pointer(context, builder, signature, arguments, held), align=1)


def _each(vector: Any, value: int) -> Any:
    return vector.type([value] * vector.type.count)


def _mask(builder: Any, bits: Any) -> Any:
    return builder.zext(builder.bitcast(bits, ir.IntType(bits.type.count)), WORD)


@intrinsic
def word_at(_context: Any, data: Any, start: Any) -> Any:
    """The 8 bytes from `data[start]` on, little-endian."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(context, builder, signature, arguments, WORD)

    return types.int64(data, types.int64), lower


@intrinsic
def byte_mask(_context: Any, data: Any, start: Any, value: Any) -> Any:
    """A mask with bit i set where `data[start + i] == value`, for the next 64 bytes."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _load(context, builder, signature, arguments, ir.VectorType(BYTE, 64))
        return _mask(builder, builder.icmp_unsigned("==", vector, splat(builder, arguments[2], 64)))

    return types.int64(data, types.int64, types.uint8), lower


@intrinsic
def alphanumeric_mask(_context: Any, data: Any, start: Any) -> Any:
    """As `byte_mask`, for the bytes that are ASCII letters or digits."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        text = _load(context, builder, signature, arguments, ir.VectorType(BYTE, 64))
        digit = builder.sub(text, _each(text, ord("0")))
        letter = builder.sub(builder.or_(text, _each(text, 0x20)), _each(text, ord("a")))
        digits = builder.icmp_unsigned("<", digit, _each(text, 10))
        letters = builder.icmp_unsigned("<", letter, _each(text, 26))
        return _mask(builder, builder.or_(digits, letters))

    return types.int64(data, types.int64), lower


def _leading_digits(data: Any, hexadecimal: bool) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        text = _load(context, builder, signature, arguments, ir.VectorType(BYTE, 16))
        value = builder.sub(text, _each(text, ord("0")))
        valid = builder.icmp_unsigned("<", value, _each(text, 10))
        if hexadecimal:
            letter = builder.sub(builder.or_(text, _each(text, 0x20)), _each(text, ord("a")))
            value = builder.select(valid, value, builder.add(letter, _each(text, 10)))
            valid = builder.or_(valid, builder.icmp_unsigned("<", letter, _each(text, 6)))
        count = builder.cttz(builder.not_(_mask(builder, valid)), ir.IntType(1)(1))

        pairs = builder.and_(value, _each(text, 15))
        pairs = builder.bitcast(pairs, ir.VectorType(ir.IntType(16), 8))
        pairs = builder.lshr(builder.mul(pairs, _each(pairs, 0x1001)), _each(pairs, 8))
        packed = builder.bswap(builder.bitcast(builder.trunc(pairs, ir.VectorType(BYTE, 8)), WORD))
        unused = builder.and_(builder.mul(count, WORD(-4)), WORD(63))
        digits = builder.lshr(packed, unused)
        return context.make_tuple(builder, signature.return_type, [digits, count])

    return types.UniTuple(types.int64, 2)(data, types.int64), lower


@intrinsic
def hex_digits(_context: Any, data: Any, start: Any) -> Any:
    """The value and count of the hex digits at `data[start]`, up to 16. No digits, no value."""
    return _leading_digits(data, hexadecimal=True)


@intrinsic
def decimal_digits(_context: Any, data: Any, start: Any) -> Any:
    """As `hex_digits` for decimal digits, which come back four bits each."""
    return _leading_digits(data, hexadecimal=False)
