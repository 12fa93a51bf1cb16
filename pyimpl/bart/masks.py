"""Sets of rows as bit masks, and the vector loops over them that Numba cannot write itself.

A mask is uint64 words, padded to whole blocks of `MASK_BLOCK` rows; values are float32, padded to
whole words.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.machine import aligned_zeros, operands, repeat

WORD = 64
MASK_BLOCK = 512
LANES = 16
_VALUES = ir.VectorType(ir.FloatType(), LANES)
_WORDS = ir.VectorType(ir.IntType(WORD), MASK_BLOCK // WORD)


def pack(members: Bools) -> Ints:
    """The mask of each row of `members`."""
    packed = np.zeros((len(members), -(-members.shape[1] // MASK_BLOCK) * MASK_BLOCK // 8), "u1")
    bits = np.packbits(members, axis=1, bitorder="little")
    packed[:, : bits.shape[1]] = bits
    return packed.view(np.uint64)


def blank(*shape: int) -> Floats:
    """Zeros for the loops below: the last axis is padded, and starts on a cache line."""
    return aligned_zeros(*shape[:-1], -(-shape[-1] // WORD) * WORD, dtype=np.float32)


def padded(values: Floats) -> Floats:
    """A copy of `values` for the loops below."""
    copy = blank(len(values))
    copy[: len(values)] = values
    return copy


def _over_rows(builder: Any, mask: Any, n_rows: Any) -> Any:
    """For each quarter of a word: its number, which of its rows are in the mask, and its place."""
    quarters, flags = mask.view(ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES)
    with cgutils.for_range(builder, builder.udiv(n_rows, n_rows.type(WORD))) as loop:
        first = builder.mul(loop.index, n_rows.type(WORD // LANES))
        for quarter in range(WORD // LANES):
            at = builder.add(first, n_rows.type(quarter))
            yield quarter, builder.bitcast(quarters[at], flags), at


def _lane_total(builder: Any, vector: Any, add: Any) -> Any:
    """Add the lanes pairwise, in the same order on every processor."""
    while (half := vector.type.count // 2) > 0:
        order = ir.VectorType(ir.IntType(32), half)
        low, high = (order(list(range(start, start + half))) for start in (0, half))
        vector = add(*(builder.shuffle_vector(vector, vector, part) for part in (low, high)))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _sum_of_products(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    sums = [cgutils.alloca_once_value(builder, _VALUES(None)) for _ in range(WORD // LANES)]
    mask, values, *weights = operands(context, builder, signature, arguments, _VALUES)
    for quarter, inside, at in _over_rows(builder, mask, values.length):
        term = builder.fmul(values[at], weights[0][at]) if weights else values[at]
        term = builder.select(inside, term, _VALUES(None))
        total = builder.fadd(builder.load(sums[quarter]), term, flags=["nsz"])
        builder.store(total, sums[quarter])
    a, b, c, d = map(builder.load, sums)
    total = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
    return builder.fpext(_lane_total(builder, total, builder.fadd), ir.DoubleType())


def _add(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    mask, values, *amounts = operands(context, builder, signature, arguments, _VALUES)
    amounts = [repeat(builder, builder.fptrunc(x, ir.FloatType()), LANES) for x in amounts]
    for _, inside, at in _over_rows(builder, mask, values.length):
        values[at] = builder.fadd(values[at], builder.select(inside, *amounts))


def _split(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    parent, rule, left, right = operands(context, builder, signature, arguments, _WORDS)
    count_bits = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_WORDS, [_WORDS]), f"llvm.ctpop.v{_WORDS.count}i64"
    )
    counts = cgutils.alloca_once_value(builder, _WORDS(None))
    blocks = builder.udiv(parent.length, parent.length.type(_WORDS.count))
    with cgutils.for_range(builder, blocks) as loop:
        rows = parent[loop.index]
        left[loop.index] = passed = builder.and_(rows, rule[loop.index])
        right[loop.index] = builder.xor(rows, passed)
        builder.store(builder.add(builder.load(counts), builder.call(count_bits, [passed])), counts)
    return _lane_total(builder, builder.load(counts), builder.add)


def _masked_sum(_: Any, mask: Any, values: Any) -> Any:
    """The sum of `values` over the rows of `mask`."""
    return types.float64(mask, values), _sum_of_products


def _masked_dot(_: Any, mask: Any, values: Any, weights: Any) -> Any:
    """The weighted sum of `values` over the rows of `mask`."""
    return types.float64(mask, values, weights), _sum_of_products


def _masked_add(_: Any, mask: Any, values: Any, inside: Any, outside: Any) -> Any:
    """Add `inside` to the rows of `mask`, and `outside` to the others."""
    return types.void(mask, values, types.float64, types.float64), _add


def _split_mask(_: Any, parent: Any, rule: Any, left: Any, right: Any) -> Any:
    """Send the rows of `parent` that are in `rule` left and the others right. Count the left."""
    return types.int64(parent, rule, left, right), _split


masked_sum, masked_dot, masked_add, split_mask = map(
    intrinsic, (_masked_sum, _masked_dot, _masked_add, _split_mask)
)
