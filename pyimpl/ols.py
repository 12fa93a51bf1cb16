"""Regression adjustment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pyimpl import inference, regression, sandwich
from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator, Feature
from pyimpl.result import Result
from pyimpl.runtime import Runtime
from pyimpl.sandwich import Variance

TREATMENT = 1  # its column in the design


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class OLSResult(Result):
    """`coefficients` are those of the centred covariates, with NaN for a collinear column."""

    coefficients: "pd.Series[float]"
    population_term: float  # what the covariates' sampling adds to the variance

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
        X, d, p = data.X, data.d, len(data.names)
        weights = np.ones(data.n_obs) if data.weights is None else data.weights
        shares = weights * data.target(self.estimand)
        shares /= shares.sum()
        # Measured from a row of the target, a constant centres to zero and a date keeps its digits.
        origin, blocks = X[shares.argmax()], regression.row_blocks(*X.shape)
        centre = sum(shares[rows] @ (X[rows] - origin) for rows in blocks)
        level = data.y.mean()
        y = data.y - level

        def design(rows: slice) -> Floats:
            block = np.empty((len(d[rows]), 2 + p + p * self.interact), order="F")
            block[:, 0], block[:, TREATMENT] = 1, d[rows]
            centred = np.subtract(X[rows], origin, out=block[:, 2 : 2 + p])
            centred -= centre
            if self.interact:
                np.multiply(centred, d[rows, None], out=block[:, 2 + p :])
            return block

        fit = regression.solve(design, y, data.weights, runtime)
        variance, df = sandwich.coefficient_variance(
            design, y, weights, data.clusters, fit, TREATMENT, self.variance, runtime
        )
        population_term = 0.0
        if self.interact and self.population:
            slopes = fit.coefficients[2 + p :]
            deviations = np.concatenate([(X[rows] - origin - centre) @ slopes for rows in blocks])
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
        )
