"""Regression adjustment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pyimpl import inference, regression, sandwich
from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.diagnostics import implied
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator, Feature
from pyimpl.heterogeneity.linear import JointTest, LinearEffect, linear_values
from pyimpl.runtime import Runtime, single_threaded_blas
from pyimpl.sandwich import Variance
from pyimpl.varying import RowEffects, effect_table

TREATMENT = 1  # its column in the design


@dataclass(frozen=True, eq=False)
class Regressors:
    """The design [1, d, x, d x], a block of rows at a time, with x = X − origin − shift."""

    data: Data
    origin: Floats
    shift: Floats
    interact: bool

    def __call__(self, rows: slice) -> Floats:
        d, p = self.data.d[rows], len(self.origin)
        block = np.empty((len(d), 2 + p + p * self.interact), order="F")
        block[:, 0], block[:, TREATMENT] = 1, d
        centred = np.subtract(self.data.X[rows], self.origin, out=block[:, 2 : 2 + p])
        centred -= self.shift
        if self.interact:
            np.multiply(centred, d[:, None], out=block[:, 2 + p :])
        return block


@dataclass(frozen=True, eq=False)
class _Covariance:
    """That of the treatment's coefficient and its interactions, computed when it is called."""

    design: Regressors
    fit: regression.Solution
    kind: Variance

    def __call__(self) -> Floats:
        data = self.design.data
        contrasts = np.eye(len(self.fit.kept))[:, _effect_columns(data, self.design.interact)]
        problem = self.design, data.y - data.y.mean(), data.row_weights, data.clusters, self.fit
        with single_threaded_blas():
            return sandwich.covariance(*problem, contrasts, self.kind, Runtime.of(None))[0]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class OLSResult(RowEffects):
    """`coefficients` are those of the covariates less `centre`, with NaN for a collinear column.

    The row effects and their variances are computed on first use.
    """

    estimator: "OLS"
    coefficients: "pd.Series[float]"
    centre: Floats
    population_term: float  # what the covariates' sampling adds to the variance
    _covariance: Floats | _Covariance

    @cached_property
    def cate(self) -> Floats:  # type: ignore[override]
        return self._predict(self.data.X)

    @cached_property
    def cate_std_error(self) -> Floats:  # type: ignore[override]
        return self.effect_function.std_errors(self.data.X[:, self._modifiers])

    def effect_coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """The effect where all covariates are 0, and its slope in each."""
        return self.effect_function.table(self.data.names[self._modifiers], level)

    def heterogeneity_test(self) -> JointTest:
        """The F test that no covariate changes the effect, with the fit's kind of variance."""
        if not self.estimator.interact:
            raise InputError("OLS(interact=False) assumes one effect. Fit with interact=True.")
        return self.effect_function.joint_test(self.data.clusters)

    @property
    def _modifiers(self) -> slice:
        return slice(None if self.estimator.interact else 0)

    @property
    def _effect_terms(self) -> Floats:
        return self.coefficients.to_numpy()[_effect_columns(self.data, self.estimator.interact)]

    @cached_property
    def effect_function(self) -> LinearEffect:
        """The treatment's coefficient and its interactions, with their covariance."""
        terms, given = self._effect_terms, self._covariance
        covariance = given() if callable(given) else given
        centre = self.centre[self._modifiers]
        return LinearEffect(centre, np.nan_to_num(terms), ~np.isnan(terms), covariance, self.df)

    def _contrast_weights(self) -> Floats:
        if self.estimator.interact:
            return implied.arm_regression_weights(self.data, self.estimand)
        return implied.regression_weights(self.data, self.data.X)

    def _predict(self, X: Floats) -> Floats:
        used = self._modifiers
        return linear_values(X[:, used], self.centre[used], np.nan_to_num(self._effect_terms))

    def _effects(self, X: Floats | None, level: float) -> pd.DataFrame:
        X = self.data.X if X is None else X
        std_error = self.effect_function.std_errors(X[:, self._modifiers])
        return effect_table(self._predict(X), std_error, level, self.df)

    @property
    def collinear(self) -> list[str]:
        """The columns that were left out."""
        return list(self.coefficients.index[self.coefficients.isna()])

    @classmethod
    def build(
        cls,
        estimator: "OLS",
        data: Data,
        coefficients: Floats,
        confounded: Sequence[int],
        **rest: Any,
    ) -> Self:
        """Label a fit. `confounded` lists the dropped columns that the treatment helps to span."""
        names = ["(Intercept)", str(data.treatment), *data.names]
        names += [f"{data.treatment}:{name}" for name in data.names if estimator.interact]
        for column in confounded:
            if column < 2 + len(data.names):
                raise InputError(
                    f"The covariates up to {names[column]!r} determine the treatment "
                    f"{data.treatment!r}, so its effect is not identified. Leave that covariate "
                    "out, or use fewer covariates than rows."
                )
        dropped = ", ".join(np.array(names)[np.isnan(coefficients)])
        note = f"Left out as collinear: {dropped}."
        caution = (
            f"One arm has no variation of its own in {', '.join(names[k] for k in confounded)}. "
            "The estimate assumes that the effect does not vary in that direction."
        )
        return cls(
            estimator=estimator,
            data=data,
            estimate=float(coefficients[TREATMENT]),
            coefficients=pd.Series(coefficients, index=names),
            notes=(note,) if dropped else (),
            cautions=(caution,) if len(confounded) else (),
            **rest,
        )


class OLS(Estimator[OLSResult]):
    """The coefficient of the treatment in a regression on it and the covariates.

    With `interact`, each arm has its own slopes and the covariates are centred on the rows that
    the estimand averages over, so the coefficient is that average effect. `population` then adds
    the variance of the centring (Imbens and Wooldridge 2009). Without `interact` the model has
    one constant effect, whatever the estimand.
    """

    interact: bool = True
    variance: Variance = "HC2"
    population: bool = True

    def _honours(self) -> set[Feature]:
        return {"weights"} if self.variance in ("classical", "HC3") else {"weights", "clusters"}

    def _fit(self, data: Data, runtime: Runtime) -> OLSResult:
        X, p, weights = data.X, len(data.names), data.row_weights
        shares = weights * data.target(self.estimand)
        shares /= shares.sum()
        # Measured from a row of the target, a constant centres to zero and a date keeps its digits.
        origin, blocks = X[shares.argmax()], regression.row_blocks(*X.shape)
        shift = np.sum([shares[rows] @ (X[rows] - origin) for rows in blocks], axis=0)
        level = data.y.mean()
        y = data.y - level

        design = Regressors(data, origin, shift, self.interact)
        fit = regression.solve(design, y, data.weights, runtime)
        variance, df = sandwich.coefficient_variance(
            design, y, weights, data.clusters, fit, TREATMENT, self.variance, runtime
        )
        population_term = 0.0
        if self.interact and self.population:
            slopes = fit.coefficients[2 + p :]
            deviations = np.concatenate([(X[rows] - origin - shift) @ slopes for rows in blocks])
            population_term = inference.variance(shares * deviations, data.clusters)

        coefficients = np.where(fit.kept, fit.coefficients, np.nan)
        coefficients[0] += level
        return OLSResult.build(
            self,
            data,
            coefficients,
            fit.entangled_with(TREATMENT),
            std_error=float(np.sqrt(variance + population_term)),
            df=df,
            population_term=population_term,
            centre=origin + shift,
            _covariance=_Covariance(design, fit, self.variance),
        )


def _effect_columns(data: Data, interact: bool) -> list[int]:
    """The treatment's column of the design, then those of its interactions."""
    p = len(data.names)
    return [TREATMENT, *range(2 + p, 2 + p + p * interact)]
