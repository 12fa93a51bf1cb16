"""Covariates as small whole numbers in their order, so that no node of a tree has to sort."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pyimpl.arrays import Floats, Ints
from pyimpl.runtime import Runtime


class Features(NamedTuple):
    """Row i has level `codes[j, i]` of column j.

    The level's values run from `lowest[k]` to `highest[k]`, where `k = offsets[j] + level`.
    """

    codes: Ints
    offsets: Ints
    lowest: Floats
    highest: Floats


def rank_features(X: Floats, runtime: Runtime, max_bins: int | None = None) -> Features:
    """Give each distinct value a level, or share at most `max_bins` levels among them."""
    codes = np.empty(X.shape[::-1], np.uint32)

    def rank(column: int) -> tuple[Floats, Floats]:
        x = X[:, column]
        if len(set(x[:64].tolist())) > 32:
            values, levels = np.unique(x, return_inverse=True)
        else:  # NumPy's argsort takes ten times as long as hashing where most values are equal
            levels, values = pd.factorize(x, sort=True)
        if max_bins is None or len(values) <= max_bins:
            codes[column] = levels
            return values, values
        _, first, merged = np.unique(
            _bins(values, np.bincount(levels), max_bins), return_index=True, return_inverse=True
        )
        codes[column] = merged[levels]
        return values[first], values[np.append(first[1:], len(values)) - 1]

    ranked = runtime.map(rank, range(X.shape[1]))
    lowest, highest = [low for low, _ in ranked], [high for _, high in ranked]
    offsets = np.cumsum([0, *map(len, lowest)])
    lows = np.concatenate([np.empty(0), *lowest])
    highs = lows if max_bins is None else np.concatenate([np.empty(0), *highest])
    return Features(codes, offsets, lows, highs)


def _bins(values: Floats, counts: Ints, n_bins: int) -> Ints:
    """Bins even in the mean of quantile and position in the range: quantiles alone blur tails."""
    quantile = (np.cumsum(counts) - counts / 2) / counts.sum()
    position = (values - values[0]) / (values[-1] - values[0])
    bins: Ints = ((quantile + position) / 2 * n_bins).astype(np.intp)
    return bins
