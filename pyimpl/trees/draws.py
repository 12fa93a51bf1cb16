"""Random draws inside kernels. A `state` is an array of one number, which each draw advances."""

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.machine import inner_kernel
from pyimpl.runtime import kernel


def new_state(random: np.random.Generator, size: int = 1) -> Ints:
    return random.integers(2**63, size=size, dtype=np.uint64)


@inner_kernel
def uniform(state: Ints) -> float:
    """Steele, Lea and Flood's SplitMix64, from 0 to below 1."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(11))) / 2.0**53


@inner_kernel
def draw_next(items: Ints, k: int, state: Ints) -> int:
    """Draw one of `items[k:]` and move it to place k: a step of a shuffle."""
    other = k + int(uniform(state) * (len(items) - k))
    items[k], items[other] = items[other], items[k]
    return int(np.int64(items[k]))


@inner_kernel
def poisson(state: Ints, mean: int, most: int) -> int:
    """A Poisson draw, capped at `most`: the arrivals of a unit-rate process before time `mean`."""
    count, time = 0, -np.log(1 - uniform(state))
    while time < mean and count < most:
        count += 1
        time -= np.log(1 - uniform(state))
    return count


def bootstrap(
    n_trees: int, n_rows: int, size: int, weights: Floats | None, random: np.random.Generator
) -> Ints:
    """How often each tree gets each row in `size` draws, at chances in proportion to `weights`."""
    counts = np.zeros((n_trees, n_rows), np.uint32)
    ends = np.empty(0) if weights is None else np.cumsum(weights * (n_rows / weights.sum()))
    _bootstrap(counts, size, ends, np.empty(len(ends), np.uint32), new_state(random))
    return counts


@kernel
def _bootstrap(counts: Ints, size: int, ends: Floats, first: Ints, state: Ints) -> None:
    """The rows lie side by side from 0 to their number, up to `ends` or else each one wide."""
    n_trees, n_rows = counts.shape
    row = 0
    for whole in range(len(first)):
        while row < n_rows - 1 and ends[row] <= whole:
            row += 1
        first[whole] = row
    for tree in range(n_trees):
        for _ in range(size):
            point = uniform(state) * n_rows
            row = int(point)
            if len(ends):
                row = first[row]
                while row < n_rows - 1 and ends[row] <= point:
                    row += 1
            counts[tree, row] += 1
