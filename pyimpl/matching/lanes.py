"""Two steps of the search on all 32 slots of a node at once; Numba would take them one by one.

LLVM fits the vectors to the processor at hand. Every array must be contiguous float64.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

SLOTS = 32
CALIPER = 1 + 1e-12  # columns with a caliper come in units of its width
VECTOR = ir.VectorType(ir.DoubleType(), SLOTS)


def _constant(value: float) -> Any:
    return VECTOR([value] * SLOTS)


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), SLOTS)(None))


def _rows(builder: Any, array: Any, row: Any = None) -> Any:
    first = builder.bitcast(array.data, VECTOR.as_pointer())
    return first if row is None else builder.gep(first, [row])


def _box_distances(typing: Any, lows: Any, highs: Any, x: Any, stretch: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lows, highs, x, stretch, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )

        def larger(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)

        def entry(array: Any, k: Any) -> Any:
            return _repeat(builder, builder.load(builder.gep(array.data, [k])))

        def gap(k: Any) -> Any:
            low, high = (builder.load(_rows(builder, ends, k), align=8) for ends in (lows, highs))
            centre = entry(x, k)
            outside = larger(builder.fsub(low, centre), builder.fsub(centre, high))
            return larger(outside, _constant(0.0))

        total = cgutils.alloca_once_value(builder, _constant(0.0))
        with cgutils.for_range(builder, stretch.nitems) as loop:
            apart = gap(loop.index)
            square = builder.fmul(builder.fmul(apart, apart), entry(stretch, loop.index))
            builder.store(builder.fadd(builder.load(total), square), total)
        with cgutils.for_range(builder, x.nitems, start=stretch.nitems) as loop:
            beyond = builder.fcmp_ordered(">", gap(loop.index), _constant(CALIPER))
            infinite = _constant(float("inf"))
            builder.store(builder.select(beyond, infinite, builder.load(total)), total)
        builder.store(builder.load(total), _rows(builder, out), align=8)

    return types.void(lows, highs, x, stretch, out), generate


def _at_most(typing: Any, values: Any, bound: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(values)(context, builder, arguments[0])
        loaded = builder.load(_rows(builder, array), align=8)
        close = builder.fcmp_ordered("<=", loaded, _repeat(builder, arguments[1]))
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
