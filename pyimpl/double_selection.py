"""Post-double-selection (Belloni, Chernozhukov and Hansen 2014)."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from pyimpl import inference, regression, sandwich
from pyimpl.arrays import Bools, Floats
from pyimpl.data import Data
from pyimpl.diagnostics import implied
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator, Feature
from pyimpl.learners.descent import Quadratic, sweep
from pyimpl.options import Positive
from pyimpl.result import Result
from pyimpl.runtime import Runtime

# The iteration of R's hdm, which decides the borderline covariates.
N_STARTING_COLUMNS = 5
MAX_PASSES = 15
MAX_SWEEPS = 999
TOLERANCE = 1e-5
ZERO = 1e-6

SMALL_GRAM = 1_000  # columns whose cross-products are worth keeping, however few the rows


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DoubleSelectionResult(Result):
    """`is_selected` marks the columns of `X` in the final regression."""

    is_selected: Bools

    @property
    def estimand(self) -> str:
        return "effect"

    @property
    def selected(self) -> list[str]:
        """The names of the covariates that either lasso chose, or that were always kept."""
        return [self.data.names[k] for k in np.flatnonzero(self.is_selected)]

    @property
    def adjusted_for(self) -> Floats:
        return self.data.X[:, self.is_selected]

    @classmethod
    def build(cls, data: Data, is_selected: Bools, is_identified: bool, **fields: Any) -> Self:
        """The result of either path."""
        if not is_identified or is_selected.sum() + 2 >= data.n_obs:
            raise InputError(
                f"The selected covariates determine the treatment {data.treatment!r} or use up "
                "the rows, so its effect is not identified. Leave out those that encode it."
            )
        return cls(data=data, is_selected=is_selected, **fields)

    def _contrast_weights(self) -> Floats:
        return implied.regression_weights(self.data, self.adjusted_for)

    def _facts(self) -> dict[str, str]:
        count = f"{len(self.selected)} of {len(self.data.names)}"
        return super()._facts() | {"Selected": ", ".join([count, *self.selected[:40]])}


class DoubleSelection(Estimator[DoubleSelectionResult]):
    """Regress on the covariates that a lasso picks for the outcome, or for the treatment.

    The penalty is set by theory, not by cross-validation; `penalty_scale` is its constant c. The
    covariates in `keep` always enter the final regression. The model has one constant effect.
    """

    keep: tuple[Hashable, ...] = ()
    penalty_scale: Positive = 1.1

    def kept_columns(self, data: Data) -> Bools:
        """The columns of `X` that `keep` names."""
        columns = [k for name in self.keep for k in data.columns_of(name)]
        return np.isin(np.arange(len(data.names)), columns)

    def _validate(self) -> None:
        if self.estimand != "ATE":
            raise InputError("DoubleSelection has one constant effect; leave estimand as it is.")

    def _honours(self) -> set[Feature]:
        return {"a treatment that is not binary"}

    def _check(self, data: Data) -> None:
        self.kept_columns(data)
        if not (data.X[0] != data.X).any():
            raise InputError("DoubleSelection needs a covariate that varies. Without any, use OLS.")
        if data.y.min() == data.y.max():
            raise InputError(f"Outcome {data.outcome!r} is constant, so no lasso can explain it.")

    def _fit(self, data: Data, runtime: Runtime) -> DoubleSelectionResult:
        varies = np.ptp(data.X, axis=0) > 0
        lasso = _Lasso(data.X if varies.all() else data.X[:, varies], self.penalty_scale)
        is_selected = self.kept_columns(data) & varies
        for chosen in runtime.map(lasso.select, [data.d, data.y]):
            is_selected[varies] |= chosen
        columns = np.flatnonzero(is_selected[varies])

        def design(rows: slice) -> Floats:  # the treatment comes last, to be dropped if spanned
            block = np.column_stack([lasso.Z[rows, columns], d[rows]])
            return regression.with_intercept(block, np.zeros(1))

        n, y, d = data.n_obs, data.y - data.y.mean(), data.d - data.d.mean()
        fit = regression.solve(design, y, None, runtime)
        last = np.eye(len(fit.kept))[-1]
        shares = sandwich.contributions(design, y, np.ones(n), fit, last, "HC0", runtime)
        return DoubleSelectionResult.build(
            data,
            is_selected,
            bool(fit.kept[-1]),
            estimator=self,
            estimate=float(fit.coefficients[-1]),
            std_error=(inference.variance(shares) * n / max(n - len(columns) - 1, 1)) ** 0.5,
        )


class _Lasso:
    """The lasso whose penalty on each column follows the noise in that column's score.

    Everything is standardised, so that the fixed tolerances mean the same in any units.
    """

    def __init__(self, X: Floats, c: float) -> None:
        n, p = X.shape
        self.Z = np.asfortranarray(X - X.mean(axis=0))
        self.Z /= np.sqrt(np.einsum("ij,ij->j", self.Z, self.Z) / (n - 1))
        self.gram = self.Z.T @ self.Z if p <= max(n, SMALL_GRAM) else None
        self.level = -c * np.sqrt(n) * special.ndtri(0.1 / np.log(n) / (2 * p))

    def select(self, target: Floats) -> Bools:
        """Refit with the last pass's least-squares residuals, until those settle."""
        Z, y = self.Z, (target - target.mean()) / target.std(ddof=1)
        scores = y @ Z
        chosen = np.zeros(len(scores), bool)
        strongest = np.argsort(-np.abs(scores), kind="stable")[:N_STARTING_COLUMNS]
        start, residuals = self._refit(y, strongest)
        spread = 1.0
        for k in range(MAX_PASSES):
            loadings = np.sqrt(np.einsum("ij,ij,i->j", Z, Z, residuals**2) / len(y))
            problem = self._problem(y, scores, start.copy())
            _shoot(problem, self.level * loadings * (0.5 if k == 0 else 1))
            if not (chosen := np.abs(problem.beta) >= ZERO).any():
                break
            _, residuals = self._refit(y, np.flatnonzero(chosen))
            previous, spread = spread, float(residuals.std(ddof=1))
            if abs(spread - previous) < TOLERANCE:
                break
        return chosen

    def _refit(self, y: Floats, columns: Any) -> tuple[Floats, Floats]:
        beta = np.zeros(self.Z.shape[1])
        beta[columns] = regression.solve(lambda rows: self.Z[rows, columns], y).coefficients
        return beta, y - self.Z @ beta

    def _problem(self, y: Floats, scores: Floats, beta: Floats) -> Quadratic:
        curvature = np.full(len(beta), len(y) - 1.0)
        if self.gram is None:
            return Quadratic(self.Z.T, np.ones(len(y)), curvature, y - self.Z @ beta, beta)
        return Quadratic(self.gram, np.empty(0), curvature, scores - self.gram @ beta, beta)


def _shoot(problem: Quadratic, penalties: Floats) -> None:
    order, no_ridge, changes = np.arange(len(penalties)), *np.zeros((2, len(penalties)))
    for _ in range(MAX_SWEEPS):
        sweep(problem, order, penalties, no_ridge, changes)
        if np.abs(changes).sum() < TOLERANCE:
            break
