"""The one place where the loop uses vector instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel.layout import LANES, Index


def weighted_rows(
    out: Floats, at: int, rows: Floats, value: Floats, which: Index, first: int, last: int
) -> None:
    """`out[at : at + LANES] = Σ value[which[i]] · rows[i]` over `first <= i < last`.

    This is the definition; `_vectorised` is what runs, since LLVM will not vectorise so short a
    loop by itself.
    """
    out[at : at + LANES] = value[which[first:last]] @ rows[first:last]


def _vectorised(
    context: Any, out: Any, at: Any, rows: Any, value: Any, which: Any, first: Any, last: Any
) -> Any:
    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), LANES)

        def address(argument: int, offset: Any) -> Any:
            array = target.make_array(signature.args[argument])(
                target, builder, arguments[argument]
            )
            return builder.gep(array.data, [offset])

        def as_vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.as_pointer())

        total = cgutils.alloca_once_value(builder, vector([0.0] * LANES))
        with cgutils.for_range(builder, arguments[6], start=arguments[5]) as loop:
            i = loop.index
            factor = builder.load(address(3, builder.zext(builder.load(address(4, i)), i.type)))
            first_lane = builder.insert_element(vector(None), factor, ir.IntType(32)(0))
            factors = builder.shuffle_vector(
                first_lane, first_lane, ir.VectorType(ir.IntType(32), LANES)(None)
            )
            row = builder.load(as_vector(address(2, builder.mul(i, i.type(LANES)))), align=8)
            builder.store(builder.fadd(builder.load(total), builder.fmul(factors, row)), total)
        builder.store(builder.load(total), as_vector(address(0, arguments[1])), align=8)

    return types.void(out, types.intp, rows, value, which, types.intp, types.intp), generate


add_up: Any = intrinsic(_vectorised)
