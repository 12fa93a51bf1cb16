"""The effect of each matched row, with the regression adjustment for what the matches miss."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np

from pyimpl import regression
from pyimpl.arrays import Bools, Floats
from pyimpl.crossfit import take_rows
from pyimpl.errors import InputError
from pyimpl.matching.sets import MatchSets
from pyimpl.runtime import Runtime


@dataclass(frozen=True, eq=False)
class Effects:
    """For each focal row: its weight, and the mean and variance of its contrasts with matches."""

    weights: Floats
    unit: Floats
    within: Floats

    @classmethod
    def of(cls, sets: MatchSets, treated: Bools, outcomes: Floats) -> Self:
        """`outcomes[g]` is the outcome as it is compared with matches from arm g."""
        rows, is_treated = sets.focal, treated[sets.focal]
        matches = sets.moments(np.where(treated, outcomes[1], outcomes[0]))
        unit = np.where(
            is_treated, outcomes[0][rows] - matches.mean, matches.mean - outcomes[1][rows]
        )
        return cls(sets.weights[rows], unit, matches.squares / matches.weight)

    @property
    def estimate(self) -> float:
        return float(self.weights @ self.unit / self.weights.sum())

    @property
    def squares(self) -> Floats:
        """For each focal row, the mean squared gap between its contrasts and the estimate."""
        return (self.unit - self.estimate) ** 2 + self.within


def adjusted_outcomes(
    sets: MatchSets, treated: Bools, y: Floats, Z: Floats, names: Sequence[str], runtime: Runtime
) -> Floats:
    """y − Z'β for each arm, β being fitted to its matches, weighted by how much they are used."""
    outcomes = np.array([y, y])
    for arm in (0, 1):
        focal = sets.focal[treated[sets.focal] != arm]
        if not len(focal):
            continue
        used = np.flatnonzero((sets.reuse > 0) & (treated == arm))
        origin = Z[used[0]]  # from here, a column that is constant among the matches is zero
        among_used = take_rows(Z, used) - origin
        model = regression.least_squares(among_used, y[used], sets.reuse[used], runtime)
        if not model.kept.all():
            both = np.vstack([among_used, Z[focal] - origin])
            needed = regression.least_squares(both, np.zeros(len(both))).kept
            if needed.sum() > model.kept.sum():
                listed = ", ".join(map(repr, compress(names, needed & ~model.kept)))
                lacking = textwrap.shorten(listed, 200, placeholder=" ...")
                raise InputError(
                    f"The bias adjustment is not identified: the {len(used):,} "
                    f"{('control', 'treated')[arm]} row(s) used as matches do not vary in "
                    f"{lacking} apart from the other columns, and the rows matched to them do. "
                    "Leave that out with bias_covariates=, or raise n_matches."
                )
        outcomes[arm] -= regression.LinearModel(
            model.centre + origin, model.solution
        ).linear_predictor(Z)
    return outcomes
