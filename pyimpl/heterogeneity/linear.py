"""An effect that is linear in some columns, with the covariance of its coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from pyimpl import regression, sandwich
from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.errors import InputError
from pyimpl.heterogeneity.tables import inference_table
from pyimpl.regression import SERIAL, row_blocks, with_intercept
from pyimpl.runtime import Runtime

SINGULAR = 1e-10


class JointTest(NamedTuple):
    """An F test that every slope of the effect is zero."""

    statistic: float
    df_numerator: int
    df_denominator: float
    p_value: float


@dataclass(frozen=True, eq=False)
class LinearEffect:
    """τ(x) = [1, x − centre] @ coefficients. A column that was not `kept` is collinear, at 0."""

    centre: Floats
    coefficients: Floats
    kept: Bools
    covariance: Floats
    df: float

    @classmethod
    def fit(
        cls,
        X: Floats,
        y: Floats,
        weights: Floats | None,
        clusters: Ints,
        exposure: Floats | None = None,
        runtime: Runtime = SERIAL,
    ) -> Self:
        """Regress `y` on τ(x), or on `exposure` × τ(x), with HC3 or CR3 variances."""
        weights = np.ones(len(y)) if weights is None else weights
        centre = X[0] + (X - X[0]).mean(axis=0)  # a constant column centres to exactly zero

        def design(rows: slice) -> Floats:
            block = with_intercept(X[rows], centre)
            return block if exposure is None else block * exposure[rows, None]

        fit = regression.solve(design, y, weights, runtime)
        covariance, df = sandwich.covariance(
            design, y, weights, clusters, fit, np.eye(len(fit.kept)), "HC3", runtime
        )
        return cls(centre, fit.coefficients, fit.kept, covariance, df)

    def predict(self, X: Floats) -> Floats:
        return linear_values(X, self.centre, self.coefficients)

    def std_errors(self, X: Floats) -> Floats:
        variances = np.empty(len(X))
        for rows in row_blocks(*X.shape):
            block = with_intercept(X[rows], self.centre)
            variances[rows] = np.einsum("ij,ij->i", block @ self.covariance, block)
        return np.asarray(np.sqrt(variances.clip(0)))

    def table(self, names: Sequence[str], level: float) -> pd.DataFrame:
        """The intercept at x = 0 and the slopes, without collinear columns."""
        origin = np.zeros((1, len(self.centre)))
        estimate = np.r_[self.predict(origin), self.coefficients[1:]]
        std_error = np.r_[self.std_errors(origin), np.sqrt(np.diag(self.covariance)[1:])]
        terms = pd.Index(["(Intercept)", *names], name="term")
        return inference_table(estimate, std_error, level, self.df).set_axis(terms)[self.kept]

    def joint_test(self, clusters: Ints) -> JointTest:
        """Wald's test. With clusters it is scaled as Hotelling's T², since they may be few."""
        tested = 1 + np.flatnonzero(self.kept[1:])
        if not (q := len(tested)):
            raise InputError("The model has no slope of the effect to test. Add a covariate.")
        covariance = self.covariance[np.ix_(tested, tested)]
        scale = np.sqrt(np.diag(covariance)).clip(np.finfo(float).tiny ** 0.5)
        sizes, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
        n_clusters = int(clusters.max(initial=-1)) + 1
        if sizes[0] < SINGULAR or 0 < n_clusters <= q:
            raise InputError(
                f"The data cannot show the joint variance of the effect's {q} slopes: there are "
                "too few clusters, the fit is perfect, or a covariate singles out one row. "
                "Use fewer covariates."
            )
        wald = float(np.sum((self.coefficients[tested] / scale @ directions) ** 2 / sizes))
        df = n_clusters - q if n_clusters else self.df
        statistic = wald / q * (df / (n_clusters - 1) if n_clusters else 1)
        return JointTest(statistic, q, float(df), float(special.fdtrc(q, df, statistic)))


def linear_values(X: Floats, centre: Floats, coefficients: Floats) -> Floats:
    """[1, X − centre] @ coefficients, without a copy of `X`."""
    values = np.empty(len(X))
    for rows in row_blocks(*X.shape):
        values[rows] = (X[rows] - centre) @ coefficients[1:]
    return values + float(coefficients[0])
