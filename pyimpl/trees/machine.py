"""Three processor operations that Numba does not offer. LLVM fits each to the machine at hand."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

BLOCK = 64


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, start: Any, lanes: int) -> Any:
    """A pointer to `lanes` elements of a contiguous array, from element `start` on."""
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _count_ones(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), generate


def _count_below(typing: Any, keys: Any, key: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = ir.IntType(32)(0)
        block = builder.load(_vector_at(context, builder, keys, arguments[0], zero, BLOCK), align=4)
        first = builder.insert_element(block.type(None), arguments[1], zero)
        repeated = builder.shuffle_vector(first, first, block.type(None))
        below = builder.icmp_signed("<", block, repeated)
        return builder.ctpop(builder.bitcast(below, ir.IntType(BLOCK)))

    return types.uint64(keys, types.uint32), generate


def _add_row(typing: Any, target: Any, to: Any, source: Any, row: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def locate(kind: Any, array: Any, index: Any) -> Any:
            start = builder.mul(index, index.type(width.literal_value))
            return _vector_at(context, builder, kind, array, start, width.literal_value)

        total, term = locate(target, *arguments[:2]), locate(source, *arguments[2:4])
        added = builder.fadd(builder.load(total, align=8), builder.load(term, align=8))
        builder.store(added, total, align=8)

    return types.void(target, types.intp, source, types.intp, width), generate


count_ones: Callable[[Any], Any] = intrinsic(_count_ones)
"""`count_ones(word)`: how many bits are set."""

count_below: Callable[[Any, Any], Any] = intrinsic(_count_below)
"""`count_below(keys, key)`: `sum(keys[:BLOCK] < key)`, for 32-bit keys below 2**31."""

add_row: Callable[[Any, Any, Any, Any, int], None] = intrinsic(_add_row)
"""`add_row(target, to, source, row, width)`: `target[to] += source[row]`, at a constant width."""
