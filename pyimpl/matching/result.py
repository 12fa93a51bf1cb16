"""What a matching fit returns: the estimate, and who was matched to whom."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.data import Data
from pyimpl.diagnostics.inputs import GAMMA
from pyimpl.errors import InputError
from pyimpl.matching.sets import MatchSets
from pyimpl.result import Result, figure

if TYPE_CHECKING:
    from pyimpl.matching.estimator import Matching

SMALL_WEIGHT = 0.25
USED_UP = 0.95


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MatchingResult(Result):
    """`conditional_std_error` treats a propensity score as known, as R does.

    `score` is on the scale that was matched on, and `matrix` is the metric on the standardised
    matching columns, where one was given or searched for. `supported` marks the common support.
    """

    estimator: "Matching"
    conditional_std_error: float
    unadjusted_estimate: float
    sets: MatchSets
    supported: Bools
    score: Floats | None = None
    matrix: Floats | None = None
    balance_p_values: tuple[float, ...] = ()  # what a genetic search raised, from the smallest

    @classmethod
    def build(cls, **fields: Any) -> Self:
        """The result, with what must be said of the rows that it leaves out and of its weights."""
        result = cls(**fields)
        n_target, notes = int(result.data.target(result.estimator.estimand).sum()), []
        if (n_matched := result.n_matched) < n_target:
            notes.append(
                f"{n_target - n_matched:,} of {n_target:,} rows were not matched (see `dropped`), "
                f"so this is the {result.estimand} of the other {n_matched:,}."
            )
        cautions = list(result.cautions)
        if (mean_weight := result.sets.weights.mean()) < SMALL_WEIGHT:
            cautions.append(
                f"Weights count towards n_matches, and these average {mean_weight:.2g}, so each "
                f"match takes about {1 / mean_weight:,.0f} rows. Rescale them to a mean of 1."
            )
        spec = result.estimator
        if not (spec.replacement or spec.caliper or spec.exact):
            used = max(np.mean(result.sets.reuse[result.data.d == arm] > 0) for arm in spec.pools)
            if used >= USED_UP:
                cautions.append(
                    f"Without replacement, {used:.0%} of an arm's rows are used however far they "
                    "lie, so matching removes little bias. Allow replacement, or add a caliper."
                )
        return replace(result, notes=tuple(notes), cautions=tuple(cautions))

    @classmethod
    def from_pairs(cls, focal: Ints, matches: Ints, *, data: Data, **fields: Any) -> Self:
        """The result of a fit that lists its pairs, as positions."""
        sets = MatchSets.from_pairs(focal, matches, data.row_weights.copy())
        return cls.build(data=data, sets=sets, **fields)

    @property
    def n_matched(self) -> int:
        """The number of rows that the estimate averages over."""
        return len(self.sets.focal)

    @property
    def n_pairs(self) -> int:
        """The length of `pairs()`, without building it."""
        return int(self.sets.sizes.sum())

    @property
    def propensity(self) -> Floats | None:
        """The score as probabilities."""
        is_logit = self.score is not None and self.estimator.score_scale == "logit_propensity"
        return np.asarray(special.expit(self.score)) if is_logit else self.score

    @property
    def weights(self) -> "pd.Series[float]":
        """Each row's weight in the matched sample: as a matched row, and as a match of others."""
        weights = self.sets.reuse.copy()
        weights[self.sets.focal] += self.sets.weights[self.sets.focal]
        return pd.Series(weights, index=self.data.index, name="weight")

    @property
    def dropped(self) -> "pd.Series[str]":
        """The reason for each row that lies outside the common support or found no match."""
        spec, data = self.estimator, self.data
        lost = data.target(spec.estimand) | ~self.supported
        lost[self.sets.focal] = False
        rows = np.flatnonzero(lost)
        limits = {
            "within the calipers": spec.caliper is not None,
            "allowed by restrict": bool(spec.restrict),
            "still unused": not spec.replacement,
        }
        otherwise = "too few matches " + " and ".join(why for why, on in limits.items() if on)
        groups, exact = spec.groups(data), data.X[:, spec.layout(data).exact_columns]
        reasons = {
            "outside the common support": ~self.supported,
            "too few matches in its group": self._other_arm([groups]) < 1,
            "too few exact matches": self._other_arm([groups, *exact.T]) < spec.n_matches,
        }
        if not spec.exact:
            del reasons["too few exact matches"]
        fallback = otherwise if any(limits.values()) else "too few matches in its group"
        reason = np.select([x[rows] for x in reasons.values()], list(reasons), fallback)
        return pd.Series(reason, index=data.index[rows], name="reason", dtype=str)

    def pairs(self) -> pd.DataFrame:
        """The row labels of each matched pair, and its weight. Ties make several pairs."""
        treated, control, weights = self.sets.pairs_by_arm(self.data.d == 1)
        labels = flat_labels(self.data)
        return pd.DataFrame(
            {"treated": labels[treated], "control": labels[control], "weight": weights}
        )

    def matched_frame(self, weight: Hashable = "weight") -> pd.DataFrame:
        """The rows of the caller's frame that were used, once each, and a column of `weights`."""
        if weight in self.data.frame.columns:
            raise InputError(
                f"The frame already has a column {weight!r}. "
                'Name the new one: matched_frame(weight="match_weight").'
            )
        weights = self.weights.to_numpy()
        frame = self.data.frame[weights > 0].copy()
        frame[weight] = weights[weights > 0]
        return frame

    def balance(
        self,
        covariates: str | Sequence[Hashable] | None = None,
        *,
        n_bootstrap: int = 0,
        seed: int | tuple[int, ...] = 0,
    ) -> pd.DataFrame:
        """Covariate balance before and after matching: see `pyimpl.diagnostics.balance`."""
        from pyimpl.diagnostics.balance_table import matched_balance

        return matched_balance(self.data, self.sets, covariates, n_bootstrap, seed)

    def rosenbaum_bounds(self, gamma: Any = GAMMA) -> pd.DataFrame:
        """How far hidden bias could move the test and the estimate, for pairs that share no row."""
        from pyimpl.diagnostics.rosenbaum import rosenbaum_bounds

        if self.n_pairs > self.n_matched or self.weights.max() > 1 or self.data.weights is not None:
            raise InputError(
                "Rosenbaum bounds need unweighted pairs that share no row. Match with "
                'n_matches=1, replacement=False and estimand="ATT" or "ATC".'
            )
        treated, control, _ = self.sets.pairs_by_arm(self.data.d == 1)
        return rosenbaum_bounds(self.data.y[treated], self.data.y[control], gamma)

    def _other_arm(self, keys: list[Any]) -> Floats:
        """For each row, the weight of the other arm's rows with the same keys."""
        weights, d = self.sets.weights * self.supported, self.data.d
        arms = pd.DataFrame({0: weights * (1 - d), 1: weights * d})
        totals = arms.groupby(keys).transform("sum").to_numpy()
        return np.where(d == 1, totals[:, 0], totals[:, 1]) + 1e-10

    def _facts(self) -> dict[str, str]:
        spec, is_used = self.estimator, self.sets.reuse > 0
        facts = super()._facts() | {
            "Matched on": spec.metric if isinstance(spec.metric, str) else "a metric matrix",
            "Matched": f"{self.n_matched:,} rows to {is_used.sum():,}, in {self.n_pairs:,} pairs",
        }
        if self.conditional_std_error > 0 and self.std_error != self.conditional_std_error:
            facts["Standard error"] = (
                f"allows for the estimated score ({figure(self.conditional_std_error)} if known)"
            )
        elif self.score is not None:
            facts["Standard error"] = "treats the score as known"
        return facts


def require_matches(spec: "Matching", n_matched: int) -> None:
    """Refuse a fit in which nothing was matched."""
    if not n_matched:
        raise InputError(
            f"No row has {spec.n_matches} match(es) within its caliper, exact columns, group and "
            "restrictions. Loosen them."
        )


def require_overlap(score: Floats, data: Data) -> None:
    """Refuse a fitted logit that tells the arms apart without fail."""
    if score[data.d == 1].min() > score[data.d == 0].max() + 1e-8:
        raise InputError(
            f"The covariates separate the arms of {data.treatment!r} completely, so no row has a "
            "match with a similar propensity score. Leave out the covariates that determine it."
        )


def flat_labels(data: Data) -> "pd.Index[Any]":
    """The row labels, as tuples where they have several levels."""
    return data.index.to_flat_index() if isinstance(data.index, pd.MultiIndex) else data.index
