"""Two steps of the search on all 32 slots of a node at once; Numba would take them one by one.

Every array must be contiguous float64.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pyimpl.machine import operands, repeat

SLOTS = 32
CALIPER = 1 + 1e-12  # columns with a caliper come in units of its width
VECTOR = ir.VectorType(ir.DoubleType(), SLOTS)


def _constant(value: float) -> Any:
    return VECTOR([value] * SLOTS)


def _box_distances(typing: Any, lows: Any, highs: Any, x: Any, stretch: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lows, highs, x, stretch, out = operands(context, builder, signature, arguments, VECTOR)

        def larger(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)

        def entry(array: Any, k: Any) -> Any:
            return repeat(builder, array.view(VECTOR.element)[k], SLOTS)

        def gap(k: Any) -> Any:
            centre = entry(x, k)
            outside = larger(builder.fsub(lows[k], centre), builder.fsub(centre, highs[k]))
            return larger(outside, _constant(0.0))

        total = cgutils.alloca_once_value(builder, _constant(0.0))
        with cgutils.for_range(builder, stretch.length) as loop:
            apart = gap(loop.index)
            square = builder.fmul(builder.fmul(apart, apart), entry(stretch, loop.index))
            builder.store(builder.fadd(builder.load(total), square), total)
        with cgutils.for_range(builder, x.length, start=stretch.length) as loop:
            beyond = builder.fcmp_ordered(">", gap(loop.index), _constant(CALIPER))
            infinite = _constant(float("inf"))
            builder.store(builder.select(beyond, infinite, builder.load(total)), total)
        out[0] = builder.load(total)

    return types.void(lows, highs, x, stretch, out), generate


def _at_most(typing: Any, values: Any, bound: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, bound = operands(context, builder, signature, arguments, VECTOR)
        close = builder.fcmp_ordered("<=", values[0], repeat(builder, bound, SLOTS))
        return builder.zext(builder.bitcast(close, ir.IntType(SLOTS)), ir.IntType(64))

    return types.int64(values, types.float64), generate


def _first_bit(typing: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), generate


box_distances: Callable[[Any, Any, Any, Any, Any], None] = intrinsic(_box_distances)
"""`box_distances(lows, highs, x, stretch, out)`: the squared distance from `x` to each slot's box.

The first `len(stretch)` columns add to it. The others make it infinite beyond their caliper.
"""

at_most: Callable[[Any, float], int] = intrinsic(_at_most)
"""`at_most(values, bound)`: a mask with a bit for each slot whose value is at most `bound`."""

first_bit: Callable[[int], int] = intrinsic(_first_bit)
"""`first_bit(mask)`: the position of the lowest bit that is set."""
