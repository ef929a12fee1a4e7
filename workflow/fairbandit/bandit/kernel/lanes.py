"""Vectors of LANES floats for the kernels, since LLVM will not vectorise loops as short as ours.

It turns each operation here into whatever vector instructions the machine has, or into none.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from fairbandit.bandit.kernel.layout import LANES

Lanes = Any  # A vector exists only in compiled code, so Python has no type for it.

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_PLACES = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES, _FLOATS = _LanesType("lanes"), types.float64[::1]
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes a kernel function of one that emits its instructions. An array arrives as a pointer."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(target: Any, builder: Any, _: Any, values: Any) -> Any:
            operands = [
                target.make_array(kind)(target, builder, value).data if kind is _FLOATS else value
                for kind, value in zip(parameters, values, strict=True)
            ]
            return emit(builder, *operands)

        typed = result(*parameters), generate
        by_arity = (lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed)
        return intrinsic(by_arity[len(parameters) - 1])

    return define


@_operation(_LANES, _FLOATS, types.intp)
def load(builder: Any, array: Any, at: Any) -> Any:
    """`array[at : at + LANES]`"""
    return builder.load(builder.bitcast(builder.gep(array, [at]), _VECTOR.as_pointer()), align=8)


@_operation(types.void, _FLOATS, types.intp, _LANES)
def store(builder: Any, array: Any, at: Any, lanes: Any) -> None:
    """`array[at : at + LANES] = lanes`"""
    builder.store(lanes, builder.bitcast(builder.gep(array, [at]), _VECTOR.as_pointer()), align=8)


@_operation(_LANES, types.float64)
def spread(builder: Any, value: Any) -> Any:
    """`value` in every lane."""
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _PLACES(None))


@_operation(_LANES, _LANES, _LANES, _LANES)
def plus_product(builder: Any, total: Any, one: Any, other: Any) -> Any:
    """`total + one * other`"""
    return builder.fadd(total, builder.fmul(one, other))


@_operation(_LANES, _LANES, _LANES)
def maximum(builder: Any, one: Any, other: Any) -> Any:
    return _larger(builder, one, other)


@_operation(_LANES, _LANES, _LANES)
def exceeds(builder: Any, one: Any, other: Any) -> Any:
    """1.0 where `one > other`, and else 0.0."""
    return builder.uitofp(builder.fcmp_ordered(">", one, other), _VECTOR)


@_operation(_LANES, _LANES, types.intp, _LANES)
def leading(builder: Any, lanes: Any, count: Any, rest: Any) -> Any:
    """The first `count` of `lanes`, and then `rest`."""
    places = ir.VectorType(count.type, LANES)
    first = builder.insert_element(places(None), count, ir.IntType(32)(0))
    counts = builder.shuffle_vector(first, first, _PLACES(None))
    return builder.select(builder.icmp_signed("<", places(list(range(LANES))), counts), lanes, rest)


@_operation(types.float64, _LANES)
def largest(builder: Any, lanes: Any) -> Any:
    for power in reversed(range(LANES.bit_length() - 1)):
        partners = _PLACES([lane ^ (1 << power) for lane in range(LANES)])
        lanes = _larger(builder, lanes, builder.shuffle_vector(lanes, lanes, partners))
    return builder.extract_element(lanes, ir.IntType(32)(0))


@_operation(types.int64, _LANES, _LANES)
def at_least(builder: Any, one: Any, other: Any) -> Any:
    """An integer whose bit i says whether `one[i] >= other[i]`."""
    bits = builder.bitcast(builder.fcmp_ordered(">=", one, other), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@_operation(types.int64, types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_operation(types.int64, types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return builder.cttz(bits, cgutils.false_bit)


def _larger(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", other, one), other, one)
