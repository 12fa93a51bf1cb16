"""The unadjusted contrast."""

from dataclasses import dataclass

import numpy as np

from pyimpl import regression, sandwich
from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.estimator import Estimator, Feature
from pyimpl.result import Result
from pyimpl.runtime import Runtime


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DifferenceResult(Result):
    def _contrast_weights(self) -> Floats:
        return self.data.row_weights

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {"Covariates": "not adjusted for"}


class DifferenceInMeans(Estimator[DifferenceResult]):
    """The treated rows' mean outcome less the controls'. It is causal only under randomisation.

    The variance is Neyman's, with Welch's degrees of freedom. With weights it is HC2, and with
    clusters CR2.
    """

    def _honours(self) -> set[Feature]:
        return {"weights", "clusters", "missing covariates"}

    def _fit(self, data: Data, runtime: Runtime) -> DifferenceResult:
        is_plain = data.weights is None and not data.cluster_names
        estimate, variance, df = _welch(data) if is_plain else _by_regression(data, runtime)
        return DifferenceResult(
            estimator=self, data=data, estimate=estimate, std_error=variance**0.5, df=df
        )


def _welch(data: Data) -> tuple[float, float, float]:
    y = data.y - data.y[0]
    control, treated = arms = y[data.d == 0], y[data.d == 1]
    sizes = np.array([len(arm) for arm in arms])
    parts = np.array([arm.var(ddof=1) for arm in arms]) / sizes
    df = 1 / ((parts / parts.sum()) ** 2 / (sizes - 1)).sum() if parts.any() else len(y) - 2
    return float(treated.mean() - control.mean()), float(parts.sum()), float(df)


def _by_regression(data: Data, runtime: Runtime) -> tuple[float, float, float]:
    def design(rows: slice) -> Floats:
        return regression.with_intercept(data.treatments[rows], np.zeros(1))

    y = data.y - data.y[0]
    fit = regression.solve(design, y, data.weights, runtime)
    variance, df = sandwich.coefficient_variance(
        design, y, data.row_weights, data.clusters, fit, 1, "HC2", runtime
    )
    return float(fit.coefficients[1]), variance, df
