"""What the analyses judge by: doubly robust scores, and effects predicted for unseen rows."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pyimpl import columns, inference
from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.data import Data, is_binary
from pyimpl.errors import EstimationWarning, InputError

if TYPE_CHECKING:
    from pyimpl.varying import RowEffects


@dataclass(frozen=True, eq=False)
class Evidence:
    """For each row: y and d less their out-of-sample means given x, and a doubly robust score."""

    d: Floats
    y_residuals: Floats
    d_residuals: Floats
    scores: Floats
    weights: Floats
    clusters: Ints

    @classmethod
    def of(cls, data: Data, outcome_mean: Floats, propensity: Floats, scores: Floats) -> Self:
        residuals = data.y - outcome_mean, data.d - propensity
        return cls(data.d, *residuals, scores, data.row_weights, data.clusters)

    def take(self, rows: Bools | Ints) -> Self:
        """Some of the rows, with their clusters numbered anew."""
        parts = {name: values[rows] for name, values in vars(self).items()}
        for codes in parts["clusters"].T:
            codes[:] = pd.factorize(codes)[0]
        return type(self)(**parts)

    @property
    def units(self) -> Ints:
        """The number of each row's cluster, or else of the row."""
        return self.clusters[:, 0] if self.clusters.shape[1] else np.arange(len(self.d))

    @property
    def n_units(self) -> int:
        return int(self.units.max(initial=-1)) + 1

    @property
    def df(self) -> float:
        """Degrees of freedom for a mean over these rows."""
        return self.n_units - 1

    def std_error(self, contributions: Floats) -> float:
        """Of a sum of mean-zero contributions, with the divisor of a sample variance."""
        variance = inference.variance(contributions, self.clusters)
        return float(np.sqrt(variance * self.n_units / self.df))

    def mean(self, values: Floats) -> tuple[float, float]:
        """A weighted mean and its standard error."""
        mean, shares = inference.solve_linear_score(-np.ones(len(values)), values, self.weights)
        return mean, self.std_error(shares)

    def require_both_arms(self, what: str, fix: str) -> None:
        for arm, name in enumerate(["control", "treated"]):
            if (size := len(np.unique(self.units[self.d == arm]))) < 2:
                unit = "cluster" if self.clusters.shape[1] else "row"
                raise InputError(f"{what} has {size} {name} {unit}(s), and needs 2. {fix}")


def gather(result: "RowEffects") -> Evidence:
    """A forest's own out-of-bag evidence. For other fits, that of a cross-fitted `TLearner`."""
    from pyimpl.causal_forest import CausalForestResult, average
    from pyimpl.metalearners import TLearner

    if not result.data.names:
        raise InputError("The analyses of row effects need a covariate. Give Data some.")
    if not isinstance(result, CausalForestResult):
        return TLearner().fit(result.data, **_known(result, slice(None))).evidence
    scores = average.scores(result.data, result.out_of_bag, result.estimator.options()["clip"])
    return Evidence.of(result.data, result.outcome_mean, result.propensity, scores)


def _known(result: Any, rows: Bools | slice) -> dict[str, Any]:
    """What a further fit to these rows is given: the propensity, if the caller knew it."""
    return {"propensity": result.propensity[rows]} if "propensity" in result.given else {}


def judge(result: "RowEffects", evaluation: "RowEffects | None") -> "RowEffects":
    """The fit whose rows and evidence an analysis uses."""
    from pyimpl.varying import RowEffects

    for fit in (result, result if evaluation is None else evaluation):
        if not isinstance(fit, RowEffects):
            raise InputError(
                "Pass a fit that has row effects, such as CausalForest().fit(data); "
                f"got a {type(fit).__name__}."
            )
    return result if evaluation is None else evaluation


def held_out(result: "RowEffects", evaluation: "RowEffects | None") -> tuple[Floats, Evidence]:
    """Predicted effects of rows that the predictor has not seen, and those rows' evidence.

    A test takes one half of the fitted rows only. If each half predicted the other, their errors
    would be correlated, and the test would reject too often.
    """
    other = judge(result, evaluation)
    effects = predict_unseen(result, other, n_halves=1)
    judged = np.isfinite(effects)
    return effects[judged], other.evidence.take(judged)


def predict_unseen(result: "RowEffects", other: "RowEffects", n_halves: int) -> Floats:
    """Effects for the rows of `other`. If `result` saw them, refits on halves predict them.

    A row that no refit predicts gets NaN.
    """
    if not has_same_rows(result.data, other.data):
        return result.predict(other.data.frame)
    effects = np.full(result.n_obs, np.nan)
    for half in range(n_halves):
        if half not in result._halves:
            result._halves[half] = _predict_half(result, half)
        rows, values = result._halves[half]
        effects[rows] = values
    return effects


def has_same_rows(first: Data, second: Data) -> bool:
    """Whether two data sets are the same rows in the same order. If not, they may share none."""
    if first is second or (np.array_equal(first.y, second.y) and np.array_equal(first.d, second.d)):
        return True
    common = [name for name in first.names if name in second.names]
    ours, theirs = (_row_keys(data, common) for data in (first, second))
    # Discrete rows also coincide by chance, but then about as often within each data set.
    n_shared = len(np.intersect1d(ours, theirs))
    if n_shared > 5 + 2 * (ours.duplicated().sum() + theirs.duplicated().sum()):
        raise InputError(
            f"The two fits share {n_shared:,} of their rows. Fit them to the same rows in the "
            "same order, or to separate rows."
        )
    return False


def _row_keys(data: Data, names: list[str]) -> "pd.Series[int]":
    X = data.X[:, [data.names.index(name) for name in names]]
    return pd.util.hash_pandas_object(pd.DataFrame(np.c_[data.y, data.d, X]), index=False)


def require_baseline(data: Data, name: Hashable) -> None:
    """Refuse to group or rank rows by their own outcome or treatment."""
    columns.require(data.frame, [name])
    if name in (data.outcome, data.treatment):
        raise InputError(
            f"Column {name!r} is the outcome or the treatment. "
            "Use a column that was fixed before treatment."
        )


def _predict_half(result: "RowEffects", half: int) -> tuple[Bools, Floats]:
    data = result.data
    units = data.units
    # Stratified by arm. The split depends on the data alone, so all fits to them share it.
    n_units = int(units.max()) + 1
    arm = np.bincount(units, data.d) > np.bincount(units) / 2
    place = np.lexsort((np.random.RandomState(0).permutation(n_units), arm)).argsort()
    test = (place[units] % 2 == half) & ~np.isin(units, units[_first_of_each_level(result)])
    try:
        if len(np.unique(units[test])) < 4:
            raise InputError("Too few rows or clusters are left to judge it by.")
        with warnings.catch_warnings(action="ignore", category=EstimationWarning):
            refit = result.estimator.fit(data.subset(~test), **_known(result, ~test))
        return test, refit.predict(data.frame[test])
    except InputError as error:
        raise InputError(
            f"This analysis refits the estimator on half the rows, which failed. {error}"
        ) from error


def _first_of_each_level(result: "RowEffects") -> Ints:
    """Rows that every refit must see, or it could not code a rare category of the other half."""
    rows = [np.empty(0, dtype=np.intp)]
    for design in result._designs():
        labels = [result.data.frame[name] for name, levels in design.levels.items() if levels]
        rows += [np.flatnonzero(~column.duplicated()) for column in labels]
        if design.formula:  # which may make categories of numbers
            dummies = [k for k, column in enumerate(design.X.T) if is_binary(column)]
            rows.append(design.X[:, dummies].argmax(axis=0))
            for source in {design.sources[k] for k in dummies}:
                block = [k for k in dummies if design.sources[k] == source]
                rows.append(design.X[:, block].sum(axis=1).argmin(keepdims=True))
    return np.concatenate(rows)
