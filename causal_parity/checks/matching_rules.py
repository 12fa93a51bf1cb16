"""R's numbers where its Matching package is wrong, recomputed from a native fit by R's rules."""

import math
from collections.abc import Collection
from functools import cached_property

import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.matching import MatchingResult, analysis, variance
from pyimpl.matching.search import SLACK, Index
from pyimpl.matching.sets import MatchSets
from pyimpl.matching.space import Space
from pyimpl.runtime import Runtime
from rbridge.wrappers.matching_defects import IN_MATCHES, has_abadie_imbens

FLOOR = 2.0**-26
EPSILON = float(np.finfo(float).eps)


class SpaceInR(Space):
    """The matching columns as R standardises and bounds them."""

    def scales(self, columns: Floats, weights: Floats) -> Floats:
        n, mean = len(weights), _sum(weights * columns) / _sum(weights)
        squares = np.maximum(FLOOR, _sum(weights * columns * columns)) / _sum(weights)
        spread = np.sqrt(n / max(n - 1, 1)) * np.sqrt(np.maximum(squares - mean * mean, 0))
        return np.asarray(np.maximum(FLOOR, spread))

    def widths(self, columns: Floats, weights: Floats, calipers: Floats) -> Floats:
        centred = columns - (columns @ weights / weights.sum())[:, None]
        spread = np.sqrt((centred**2).sum(axis=1) / weights.sum())
        return np.where(calipers == 0, self.spec.tie_tolerance, calipers * spread)

    def mahalanobis(self, standardised: Floats) -> Floats:
        moments = standardised @ standardised.T / standardised.shape[1]
        is_singular = np.linalg.eigvalsh(moments)[0] <= 1e-7
        return np.eye(len(moments)) if is_singular else np.linalg.inv(moments)

    def margin(self) -> float:
        return self.spec.tie_tolerance

    def place(self, exact: Bools, calipers: Floats) -> None:
        if self.spec.tie_tolerance:  # an exact column is one with a caliper of that width
            exact, calipers = np.zeros_like(exact), np.where(exact, 0, calipers)
        super().place(exact, calipers)


class AsInR:
    """What R's rules make of a native fit that is exposed to these `defects`."""

    def __init__(self, python: MatchingResult, defects: Collection[str], runtime: Runtime) -> None:
        self.python, self.defects, self.runtime = python, defects, runtime
        self.spec, self.data = python.estimator, python.data
        self.rematches = any(name in IN_MATCHES for name in defects)

    @cached_property
    def space(self) -> Space:
        kind = SpaceInR if self.rematches else Space
        return kind(self.spec, self.data, self.python.score, self.python.matrix)

    @cached_property
    def fit(self) -> MatchingResult:
        """The native fit, repeated on R's matches where those are others."""
        if not self.rematches:
            return self.python
        return analysis.estimate(self.space, None, self.runtime)

    @property
    def supported(self) -> Bools:
        return self.fit.supported

    @property
    def sets(self) -> MatchSets:
        return self.fit.sets

    @cached_property
    def pairs(self) -> tuple[Ints, Ints, Floats]:
        return self.sets.pairs()

    @property
    def unadjusted_estimate(self) -> float:
        return self.fit.unadjusted_estimate

    @property
    def estimate(self) -> float:
        if "unadjusted" in self.defects:
            return self.fit.unadjusted_estimate
        if "regression" in self.defects:
            return float(np.average(self._contrasts(self._regression[0]), weights=self.pairs[2]))
        return float(self.fit.estimate)

    @property
    def rounding(self) -> float:
        """A bound on the relative error of R's bias regression, which inverts its cross-product."""
        return EPSILON * self._regression[1] if "regression" in self.defects else 0.0

    @property
    def conditional_std_error(self) -> float:
        """R's, provided that the same sums by the right rules give Python's."""
        if "single" not in self.defects:
            right = self._variance(self._contrasts(self._right_outcomes), in_r=False)
            rounding = 1e-12 * self.data.y.std()
            if not np.isclose(np.sqrt(right), self.fit.conditional_std_error, 1e-8, rounding):
                return math.nan
        outcomes = self._regression[0] if "regression" in self.defects else self._right_outcomes
        contrasts = self._contrasts(None if "unadjusted" in self.defects else outcomes)
        if has_abadie_imbens(self.spec):
            return float(np.sqrt(self._variance(contrasts, in_r=True)))
        weights = self.pairs[2]
        gaps = contrasts - np.average(contrasts, weights=weights)
        return float(np.sqrt(weights @ gaps**2) / weights.sum())

    def _contrasts(self, outcomes: Floats | None) -> Floats:
        """Each pair's treated outcome less its control's, adjusted as for the arm of the match."""
        focal, match, _ = self.pairs
        outcomes = np.array([self.data.y] * 2) if outcomes is None else outcomes
        arm = self.data.d[match].astype(int)
        return np.asarray((1 - 2 * arm) * (outcomes[arm, focal] - outcomes[arm, match]))

    @cached_property
    def _right_outcomes(self) -> Floats:
        return analysis.compared_outcomes(self.space, self.fit.sets, self.runtime)

    @cached_property
    def _regression(self) -> tuple[Floats, float]:
        """The outcomes less R's fitted values, and the condition number that R's inverse meets."""
        design = np.column_stack([np.ones(self.data.n_obs), analysis.bias_design(self.space)[0]])
        design[:, 1:] *= (
            np.ptp(design[:, 1:], axis=0) > 0 if self.spec.bias_covariates is None else 1
        )
        outcomes, condition = np.array([self.data.y] * 2), 1.0
        for arm in self.spec.pools:
            root = np.sqrt(self.fit.sets.reuse * (self.data.d == arm))[self.space.supported]
            weighted = root[:, None] * design[self.space.supported]
            gram = weighted.T @ weighted
            if np.linalg.eigvalsh(gram)[0] <= FLOOR:
                gram += FLOOR * weighted.std(axis=0, ddof=1).max() * np.eye(len(gram))
            if np.linalg.cond(gram, 1) * EPSILON > 1:
                inverse = np.linalg.pinv(gram, FLOOR)
            else:
                inverse, lengths = np.linalg.inv(gram), np.sqrt(np.diag(gram))
                condition = max(condition, np.linalg.cond(gram / np.outer(lengths, lengths)))
            slopes = inverse @ (weighted.T @ (root * self.data.y[self.space.supported]))
            outcomes[arm] -= design[:, 1:] @ slopes[1:]
        return outcomes, condition

    def _variance(self, contrasts: Floats, in_r: bool) -> float:
        (focal, match, weights), n, w = self.pairs, self.data.n_obs, self.space.weights
        estimate = np.average(contrasts, weights=weights)
        is_target = self.data.target(self.spec.estimand) & self.space.supported
        own = w * (is_target if in_r else np.isin(np.arange(n), focal))
        reuse = np.bincount(match, weights, n)
        noise: Floats = np.full(n, np.average((contrasts - estimate) ** 2, weights=weights) / 2)
        if self.spec.variance_matches:
            noise = self._noise(in_r)
        if not self.spec.population and not (in_r and self.spec.by):
            return float(noise @ (own + reuse) ** 2 / own.sum() ** 2)
        gaps = np.bincount(focal, weights * contrasts, n) / w - estimate
        # Where the right rule squares a row's weight, R's takes it once.
        once = w if in_r else np.ones(n)
        shared = np.bincount(match, weights**2 / once[focal], n)
        factors = reuse**2 + 2 * reuse * own / once - shared
        return float(((own**2 / once) @ gaps**2 + noise @ factors) / own.sum() ** 2)

    def _noise(self, in_r: bool) -> Floats:
        space, y, n = self.space, self.data.y, self.data.n_obs
        index, rows, w = Index(space, self.runtime), np.flatnonzero(space.supported), space.weights
        row, other, _ = variance.own_arm_neighbours(index, rows).pairs()
        total = np.bincount(row, w[other], n)
        with np.errstate(divide="ignore", invalid="ignore"):
            if not in_r:
                mean = np.bincount(row, w[other] * (y[other] - y[row]), n) / total
                squares = np.bincount(row, w[other] * (y[other] - y[row] - mean[row]) ** 2, n)
                noise = squares / (total - np.bincount(row, w[other] ** 2, n) / total)
                isolated = variance.outcome_variances(index, rows[total[rows] == 0], y - y.mean())
                return np.where(total > 0, noise, isolated)
            arm = space.treated * 1
            others = space.arm_totals(w)[space.groups, arm] - w
            is_short = space.supported & (others < variance.neighbours_needed(space) - SLACK)
            sums = [np.bincount(row, w[other] * y[other] ** k, n) * 1.0 for k in (0, 1, 2)]
            if "isolated" in self.defects:
                sums[0][is_short] = 0
            else:
                blocks = 2 * space.groups + arm
                for k in (0, 1, 2):
                    sums[k][is_short] = np.bincount(blocks, w * y**k)[blocks][is_short]
                sums[0] += is_short * ("whole_arm" in self.defects)
            total, first, second = sums
            noise = (second / total - (first / total) ** 2) * total / (total - 1)
            return np.where(total > 0, noise, 0)


def _sum(values: Floats) -> Floats:
    """As R adds: in order, and in the platform's long double."""
    return np.asarray(np.cumsum(values, axis=-1, dtype=np.longdouble)[..., -1], dtype=float)
