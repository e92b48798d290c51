"""A Numba type for 16 float32 values that are worked on at once.

LLVM maps it to whatever vector registers the CPU has. Numba's own vectoriser leaves loops over a
few dozen channels scalar, and cannot vectorise `exp`.
"""

import math
import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_LN2 = math.log(2)
_FLOATS, _WORDS, _HALVES = (
    ir.VectorType(element, LANES) for element in (ir.FloatType(), ir.IntType(32), ir.IntType(16))
)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`load(x, (i, j))` is `x[i, j : j + 16]`, unchecked. An int16 array holds bfloat16."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = builder.load(_pointer(context, builder, signature, values), align=1)
        if array.dtype == types.float32:
            return stored
        return builder.bitcast(builder.shl(builder.zext(stored, _WORDS), _WORDS(16)), _FLOATS)

    return _lanes(array, index), build


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`. It rounds to the nearest bfloat16, and to the even one on a tie."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[2]
        if array.dtype != types.float32:
            bits = builder.bitcast(value, _WORDS)
            odd = builder.and_(builder.lshr(bits, _WORDS(16)), _WORDS(1))
            rounded = builder.add(bits, builder.add(odd, _WORDS(0x7FFF)))
            value = builder.trunc(builder.lshr(rounded, _WORDS(16)), _HALVES)
        builder.store(value, _pointer(context, builder, signature, values), align=1)

    return types.void(array, index, lanes), build


@intrinsic
def zeros(_: Any) -> Any:
    return _lanes(), lambda *_: _FLOATS(0.0)


@intrinsic
def _split_power(_: Any, exponent: Any) -> Any:
    """(2 to the nearest whole exponent, the fraction that is left), within float32's range."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        for within, limit in ((">", _FLOATS(-100.0)), ("<", _FLOATS(100.0))):
            value = builder.select(builder.fcmp_ordered(within, value, limit), value, limit)
        # Adding 1.5 × 2²³ pushes the fraction out, and leaves the whole number in the low bits.
        shifted = builder.fadd(value, magic := _FLOATS(1.5 * 2**23))
        biased = builder.add(builder.bitcast(shifted, _WORDS), _WORDS(127))
        power = builder.bitcast(builder.shl(biased, _WORDS(23)), _FLOATS)
        fraction = builder.fsub(value, builder.fsub(shifted, magic))
        return context.make_tuple(builder, signature.return_type, [power, fraction])

    return types.UniTuple(_lanes, 2)(exponent), build


@intrinsic
def _split_float(_: Any, positive: Any) -> Any:
    """(exponent, mantissa), with the mantissa between √½ and √2."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], _WORDS)
        exponent = builder.ashr(builder.sub(bits, _WORDS(0x3F3504F3)), _WORDS(23))  # that is √½
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _WORDS(23))), _FLOATS)
        parts = [builder.sitofp(exponent, _FLOATS), mantissa]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_lanes, 2)(positive), build


@intrinsic
def _if_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], _FLOATS(0.0)), *values[1:])

    return _lanes(test, then, otherwise), build


@njit(forceinline=True)
def above(value: Any, limit: float, then: Any, otherwise: Any) -> Any:
    return _if_positive(value - limit, then, otherwise)


@njit(forceinline=True)
def clip(value: Any, low: float, high: float) -> Any:
    return above(value, high, zeros() + high, above(value, low, value, zeros() + low))


@njit(forceinline=True)
def exp2(x: Any) -> Any:
    """With a relative error under 4e-6, from the Taylor series."""
    whole, fraction = _split_power(x)
    f = fraction * _LN2
    return whole * (1 + f * (1 + f * (1 / 2 + f * (1 / 6 + f * (1 / 24 + f * (1 / 120))))))


@njit(forceinline=True)
def power(base: Any, exponent: float) -> Any:
    """For a positive base. Its logarithm is from the series of artanh."""
    whole, mantissa = _split_float(base)
    t = (mantissa - 1) / (mantissa + 1)
    logarithm = t * (2 + t * t * (2 / 3 + t * t * (2 / 5 + t * t * (2 / 7))))
    return exp2((whole + logarithm * (1 / _LN2)) * exponent)


@njit(forceinline=True)
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp2(x * (-1 / _LN2)))


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kinds = signature.args[:2]
    index = [
        context.cast(builder, value, index_kind, types.intp)
        for value, index_kind in zip(
            cgutils.unpack_tuple(builder, values[1]), index_kinds, strict=True
        )
    ]
    array = context.make_array(kind)(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(
        first, (_FLOATS if kind.dtype == types.float32 else _HALVES).as_pointer()
    )


def _define(function: Callable[..., Any], instruction: str) -> None:
    """An arithmetic operator on lanes. A number beside them stands for itself in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def spread(value: Any, kind: Any) -> Any:
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, _WORDS(0))

        pairs = zip(values, signature.args, strict=True)
        operands = [value if kind == _lanes else spread(value, kind) for value, kind in pairs]
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(function)(lambda _: lambda a, b: _lanes if _lanes in (a, b) else None)
    for kinds in product((_Lanes, types.Number), repeat=2):
        if _Lanes in kinds:
            lower_builtin(function, *kinds)(build)


for _function, _instruction in {
    operator.add: "fadd",
    operator.iadd: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}.items():
    _define(_function, _instruction)
