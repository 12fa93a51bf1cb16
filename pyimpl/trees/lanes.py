"""Three processor operations that Numba does not offer."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pyimpl.machine import operands, repeat

BLOCK = 64


def _count_ones(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), generate


def _count_below(typing: Any, keys: Any, key: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), BLOCK)
        keys, key = operands(context, builder, signature, arguments, vector)
        below = builder.icmp_signed("<", keys[0], repeat(builder, key, BLOCK))
        return builder.ctpop(builder.bitcast(below, ir.IntType(BLOCK)))

    return types.uint64(keys, types.uint32), generate


def _add_row(typing: Any, target: Any, to: Any, source: Any, row: Any, width: Any) -> Any:
    if not isinstance(width, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), width.literal_value)
        target, to, source, row, _ = operands(context, builder, signature, arguments, vector)
        target[to] = builder.fadd(target[to], source[row])

    return types.void(target, types.intp, source, types.intp, width), generate


count_ones: Callable[[Any], Any] = intrinsic(_count_ones)
"""`count_ones(word)`: how many bits are set."""

count_below: Callable[[Any, Any], Any] = intrinsic(_count_below)
"""`count_below(keys, key)`: `sum(keys[:BLOCK] < key)`, for 32-bit keys below 2**31."""

add_row: Callable[[Any, Any, Any, Any, int], None] = intrinsic(_add_row)
"""`add_row(target, to, source, row, width)`: `target[to] += source[row]`, at a constant width."""
