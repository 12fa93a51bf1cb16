"""Rosenbaum's (2002) bounds: how much hidden bias would change a matched-pairs conclusion."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.arrays import Floats
from pyimpl.data import is_binary
from pyimpl.diagnostics.inputs import GAMMA, require_pairs


def rosenbaum_bounds(treated: Any, control: Any, gamma: Any = GAMMA) -> pd.DataFrame:
    """Bounds from the outcomes of independent pairs, if their odds of treatment differ by `gamma`.

    `p_low` and `p_high` bound the one-sided p-value for a positive effect: Wilcoxon's signed-rank
    test, or McNemar's for a 0/1 outcome. Swap the arms to test for a negative one. For other
    outcomes, `estimate_low` and `estimate_high` bound the Hodges-Lehmann estimate.
    """
    outcomes, odds = require_pairs(treated, control, gamma)
    differences = outcomes[0] - outcomes[1]
    signed = differences[differences != 0]
    chances = np.array([np.ones(len(odds)), odds]) / (1 + odds)  # that a pair's sign is positive
    if not len(signed):
        p_values = np.ones_like(chances)
    elif is_binary(outcomes):
        p_values = special.bdtrc((signed > 0).sum() - 1, len(signed), chances)
    else:
        ranks = pd.Series(np.abs(signed)).rank().to_numpy()
        surplus = ranks[signed > 0].sum() - chances * ranks.sum()
        p_values = special.ndtr(-surplus / np.sqrt(chances * (1 - chances) * (ranks @ ranks)))
    table = {"p_low": p_values[0], "p_high": p_values[1]}
    if not is_binary(outcomes):
        halves = np.sort(differences) / 2
        for name, shares in zip(("estimate_low", "estimate_high"), chances, strict=True):
            table[name] = np.array([_walsh_quantile(halves, share) for share in shares])
    return pd.DataFrame(table, index=pd.Index(odds, name="gamma"))


def _walsh_quantile(halves: Floats, share: float) -> float:
    """The shift at which the signed-rank statistic, a count of Walsh averages, is as expected."""
    below = round(share * len(halves) * (len(halves) + 1) / 2, 6)
    ranks = {max(int(np.ceil(below)), 1), int(np.floor(below)) + 1}
    return float(np.mean([_walsh_average(halves, rank) for rank in ranks]))


def _walsh_average(halves: Floats, rank: int) -> float:
    """The `rank`-th smallest of halves[i] + halves[j] for i ≤ j, by bisection on its value."""
    n, low, high = len(halves), 2 * halves[0], 2 * halves[-1]
    starts, ends = np.arange(n), np.full(n, n)  # the j of each i that are still candidates
    while (ends - starts).sum() > 4 * n and low < (middle := (low + high) / 2) < high:
        cuts = np.searchsorted(halves, middle - halves[::-1], side="right")[::-1].clip(starts, ends)
        if (count := int((cuts - starts).sum())) >= rank:
            ends, high = cuts, middle
        else:
            starts, low, rank = cuts, middle, rank - count
        if (is_left := starts < ends).any():
            low = max(low, (halves[is_left] + halves[starts[is_left]]).min())
            high = min(high, (halves[is_left] + halves[ends[is_left] - 1]).max())
    if (ends - starts).sum() > 4 * n:  # all that are left are equal
        return float(high)
    first = np.repeat(np.arange(n), ends - starts)
    second = starts[first] + np.arange(len(first)) - np.searchsorted(first, first)
    return float(np.sort(halves[first] + halves[second])[min(rank, len(first)) - 1])
