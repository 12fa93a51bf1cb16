"""Overlap: whether every row that an estimand is about has rows like it in the other arm."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd

from pyimpl import balancing, logistic, plotting
from pyimpl.arrays import Bools, Floats
from pyimpl.data import Data
from pyimpl.diagnostics import implied
from pyimpl.errors import InputError
from pyimpl.options import Count, Range, conform
from pyimpl.result import Result, Text
from pyimpl.runtime import single_threaded_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POOR = "Poor overlap"
ARMS = ("control", "treated")
# A row is unsupported if its chance of the other arm is below this and a tenth of the average.
UNSUPPORTED = 0.01
MAX_UNSUPPORTED_SHARE = 0.01
# A learner's propensities can part the arms and yet stay well away from 0 and 1.
MAX_BEYOND_SHARE = 0.5
STRAY_SHARE = 0.025  # of the smaller arm's rows, which do not count towards an arm's range
MIN_EFFECTIVE_SHARE = 0.1  # of the smaller arm's rows
# A summary fits its logit to at most this many numbers, and only where it cannot overfit much.
SUMMARY_CELLS = 2_000_000
SUMMARY_COLUMNS = 500
ROWS_PER_COLUMN = 5


@dataclass(frozen=True, repr=False, eq=False)
class Overlap:
    """`propensity` is the estimator's own, or else a logit's on the covariates.

    `weights` are the estimator's own, or else the inverse propensities for its estimand.
    `remarks` says what is poor, and is empty if nothing is.
    """

    data: Data
    estimand: str
    propensity: pd.Series[float]
    weights: pd.Series[float]
    remarks: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """By arm: rows, Kish's effective rows, the largest weight's share, and the propensities."""
        rows = []
        for arm in (0, 1):
            w, e = (x.to_numpy()[self.data.d == arm] for x in (self.weights, self.propensity))
            rows.append(
                {
                    "n_obs": len(w),
                    "effective_size": effective_size(w),
                    "largest_share": np.abs(w).max() / w.sum(),
                    "n_negative": int((w < 0).sum()),
                    "min_propensity": e.min(),
                    "median_propensity": np.median(e),
                    "max_propensity": e.max(),
                }
            )
        return pd.DataFrame(rows, index=ARMS)

    def extreme_weights(self, n: int = 5) -> pd.DataFrame:
        """The `n` rows that hold the largest shares of their arm's weight."""
        d, w = self.data.d.astype(np.intp), self.weights.to_numpy()
        shares = w / np.bincount(d, w)[d]
        table = self.propensity.to_frame().assign(arm=np.take(ARMS, d), weight=w, share=shares)
        return table.iloc[np.argsort(-np.abs(shares), kind="stable")[: conform(n, Count, "n")]]

    @cached_property
    def threshold(self) -> float:
        """The trimming that minimises the variance (Crump, Hotz, Imbens and Mitnik 2009)."""
        e, w = self.propensity.to_numpy(), self.data.row_weights
        two_sided = self.estimand in ("ATE", "ATO")
        rows = slice(None) if two_sided else self.data.d == (self.estimand == "ATT")
        chance = {"ATT": 1 - e, "ATC": e}.get(self.estimand, e * (1 - e))[rows]
        order = np.argsort(-chance)
        cost, w = 1 / np.maximum(chance[order], 1e-300), w[rows][order]
        # Rows are kept while their variance is at most twice the mean of those kept.
        limits = 2 * np.cumsum(w * cost) / np.cumsum(w)
        last = np.flatnonzero(cost <= limits)[-1]
        if last == len(cost) - 1:
            return 0.0
        return float(0.5 - np.sqrt(0.25 - 1 / limits[last]) if two_sided else 1 / limits[last])

    def kept(self, threshold: float | None = None) -> Bools:
        """The rows whose propensity is at least `threshold` from each end that is divided by."""
        threshold = conform(threshold, Annotated[float, Range(0, 0.5)] | None, "threshold")
        return self.propensity.between(*self._bounds(threshold)).to_numpy()

    def trim(self, threshold: float | None = None) -> Data:
        """The data on the rows `kept`, by default by Crump's rule. Refit the estimator to them.

        The estimand is then the effect among those rows.
        """
        kept = self.kept(threshold)
        if len(np.unique(self.data.d[kept])) < 2:
            raise InputError("Trimming leaves an arm without rows. Lower the threshold.")
        return self.data.subset(kept)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each arm's propensities, mirrored, with the ends that `trim` would cut shaded."""
        ax, edges = plotting.axes(ax), np.linspace(0, 1, 41)
        for arm, sign in [(1, 100), (0, -100)]:
            rows = self.data.d == arm
            w = self.data.row_weights[rows]
            shares = np.histogram(self.propensity[rows], edges, weights=w / w.sum())[0]
            ax.stairs(sign * shares, edges, fill=True, label=f"{ARMS[arm]} ({rows.sum():,} rows)")
        low, high = self._bounds(None)
        for start, end in [(0, low), (high, 1)]:
            ax.axvspan(start, end, color="0.5", alpha=0.2, linewidth=0)
        ax.yaxis.set_major_formatter(lambda share, _: f"{abs(share):g}%")
        name = plotting.literal(self.data.treatment)
        ax.set(xlim=(0, 1), xlabel=f"Propensity of {name}", ylabel="Share of the arm")
        ax.legend(frameon=False)
        return ax

    def summary(self) -> Text:
        """The table, what trimming would do, and the remarks."""
        low, high = self._bounds(None)
        rule = f"Crump's rule keeps {self.kept().sum():,} rows, from {low:.3g} to {high:.3g}."
        table = self.table.to_string(float_format="{:.4g}".format)
        return Text(
            "\n".join([f"Overlap for the {self.estimand}", "", table, "", rule, *self.remarks])
        )

    def _bounds(self, threshold: float | None) -> tuple[float, float]:
        threshold = self.threshold if threshold is None else threshold
        return balancing.propensity_bounds(self.estimand.replace("ATO", "ATE"), threshold)

    def __repr__(self) -> str:
        return str(self.summary())


def overlap(result: Result) -> Overlap:
    """The overlap behind a result. `IPW().fit(data).overlap()` needs no other estimator."""
    data = result.data
    if not implied.has_two_arms(data):
        raise InputError(
            "Overlap is about the two arms of one binary treatment, with no instrument."
        )
    e = implied.own_propensity(result)
    if e is None:
        if not _can_model(result.adjusted_for):
            raise InputError(
                f"A logit on {len(data.names)} covariates would separate {data.n_obs} rows by "
                "chance. Learn the propensity, as in IPW(treatment_learner=Lasso())."
            )
        e = _logit(result, data.n_obs)
    weights = _matched_weights(result)
    weights = implied.implied_weights(result) if weights is None else weights
    if weights is None:
        weights = implied.inverse_propensity_weights(result, e, 1 / data.n_obs)
    return Overlap(
        data,
        result.estimator.estimand,
        pd.Series(e, index=data.index, name="propensity"),
        pd.Series(weights, index=data.index, name="weight"),
        _judge(result, e),
    )


def remarks(result: Result) -> tuple[str, ...]:
    """`overlap(result).remarks` at a bounded cost, or nothing where overlap does not apply."""
    if not implied.has_two_arms(result.data):
        return ()
    if (e := implied.own_propensity(result)) is not None:
        return _judge(result, e)
    n_columns = (X := result.adjusted_for).shape[1]
    if not 0 < n_columns <= SUMMARY_COLUMNS or not _can_model(X):
        return ()
    return _judge(result, _logit(result, max(SUMMARY_CELLS // n_columns, 20 * n_columns)))


def effective_size(weights: Floats) -> float:
    """The number of equally weighted rows whose mean would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _can_model(X: Floats) -> bool:
    return bool(len(X) >= ROWS_PER_COLUMN * X.shape[1])


@single_threaded_blas()
def _logit(result: Result, most_rows: int) -> Floats:
    """A logit's propensities. Beyond `most_rows`, each arm is sampled and weighted back up."""
    data, X = result.data, result.adjusted_for
    if np.isnan(X.sum()):
        X = np.where(np.isnan(X), np.nan_to_num(pd.DataFrame(X).mean()), X)
    w, samples = data.row_weights.copy(), []
    for arm in (0, 1):
        rows = np.flatnonzero(data.d == arm)
        if data.n_obs > most_rows and len(rows) > most_rows // 2:
            w[rows] *= len(rows) / (most_rows // 2)
            rows = np.random.default_rng(arm).choice(rows, most_rows // 2, replace=False)
        samples.append(rows)
    among = np.sort(np.concatenate(samples))
    return logistic.logit(X, data.d[among], w[among] / w.mean(), among=among).predict(X)


def _matched_weights(result: Result) -> Floats | None:
    """The weights of a result that states its own, and may have dropped rows."""
    return None if type(result).weights is Result.weights else result.weights.to_numpy()


def _beyond(e: Floats, treated: Bools) -> Bools:
    """The treated rows above the controls' range, and the controls below that of the treated."""
    strays = int(STRAY_SHARE * min(treated.sum(), (~treated).sum()))
    highest = -np.partition(-e[~treated], strays)[strays]
    lowest = np.partition(e[treated], strays)[strays]
    return np.asarray(np.where(treated, e > highest + 1e-8, e < lowest - 1e-8))


@single_threaded_blas()
def _judge(result: Result, e: Floats) -> tuple[str, ...]:
    data, estimand = result.data, result.estimator.estimand
    if estimand not in ("ATE", "ATT", "ATC"):  # overlap weights are about the rows that overlap
        return ()
    w, treated = data.row_weights, data.d == 1
    used = np.ones(data.n_obs, bool) if (own := _matched_weights(result)) is None else own > 0
    share, target = w @ treated / w.sum(), data.target(estimand) & used
    of_other_arm, expected = np.where(treated, 1 - e, e), np.where(treated, 1 - share, share)
    unsupported = target & (of_other_arm < np.minimum(UNSUPPORTED, expected / 10))

    findings = []
    if (fraction := w @ unsupported / (w @ target)) > MAX_UNSUPPORTED_SHARE:
        findings.append(
            f"{fraction:.0%} of the rows that the {estimand} is about ({unsupported.sum():,}) have "
            f"less than a {UNSUPPORTED:.0%} chance of being in the other arm"
        )
    elif (fraction := w @ (target & _beyond(e, treated)) / (w @ target)) > MAX_BEYOND_SHARE:
        findings.append(
            f"{fraction:.0%} of the rows that the {estimand} is about have a propensity beyond "
            "nearly all of the other arm's"
        )
    weights = implied.inverse_propensity_weights(result, e, 1 / data.n_obs) * used
    least = MIN_EFFECTIVE_SHARE * min(
        effective_size(w[rows & used]) for rows in (treated, ~treated)
    )
    for name, rows in zip(ARMS, (~treated, treated), strict=True):
        if (size := effective_size(weights[rows])) < least:
            findings.append(
                f"weighted by propensity, the {rows.sum():,} {name} rows count as {size:.3g}"
            )
    advice = "The estimate rests on extrapolation or on few rows: see overlap() and its trim()."
    return (f"{POOR}: {'; '.join(findings)}. {advice}",) if findings else ()
