"""Put a node's rows in the order of one column, in linear time.

Each row gets a slot. Slots rise with the column's value, equal values share one, and there are
at most `SLOTS_PER_ROW` for each row, some perhaps empty.
"""

import numpy as np

from pyimpl.arrays import Ints
from pyimpl.machine import inner_kernel
from pyimpl.trees.lanes import BLOCK, count_below, count_ones

SLOTS_PER_ROW = 2
PADDING = 2**31 - 1


@inner_kernel
def assign_slots(column: Ints, rows: Ints, slots: Ints, keys: Ints, bitmap: Ints) -> int:
    """Fill `slots` and return their number, which is 1 for a constant column."""
    size = len(rows)
    low, high = np.uint32(PADDING), np.uint32(0)
    for i in range(size):
        key = column[rows[i]]
        slots[i] = key
        low, high = min(low, key), max(high, key)
    span = int(np.int64(high) - np.int64(low)) + 1
    if span <= size or (size > BLOCK and span <= SLOTS_PER_ROW * size):
        for i in range(size):
            slots[i] -= low
        return span
    if size <= BLOCK:
        for i in range(BLOCK):
            keys[i] = slots[i] if i < size else PADDING
        for i in range(size):
            slots[i] = count_below(keys, slots[i])
        return size
    for i in range(size):
        slots[i] -= low
    if span > 64 * size:
        # Most words of the bitmap would be empty: first close the gaps between runs of 64 keys.
        for i in range(size):
            keys[i] = slots[i] >> 6
        span = 64 * _close_gaps(keys[:size], (span >> 6) + 1, bitmap)
        for i in range(size):
            slots[i] = keys[i] << 6 | slots[i] & 63
    return _close_gaps(slots[:size], span, bitmap)


@inner_kernel
def _close_gaps(keys: Ints, span: int, bitmap: Ints) -> int:
    """Replace each key by the number of distinct keys below it; return how many there are."""
    one = np.uint64(1)
    marks, before = bitmap[0], bitmap[1]
    n_words = (span >> 6) + 1
    for word in range(n_words):
        marks[word] = 0
    for i in range(len(keys)):
        marks[np.uint64(keys[i] >> 6)] |= one << np.uint64(keys[i] & 63)
    distinct = np.uint64(0)
    for word in range(n_words):
        before[word] = distinct
        distinct += count_ones(marks[word])
    for i in range(len(keys)):
        at, lower = np.uint64(keys[i] >> 6), (one << np.uint64(keys[i] & 63)) - one
        keys[i] = before[at] + count_ones(marks[at] & lower)
    return int(np.int64(distinct))
