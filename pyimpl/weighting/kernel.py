"""Kernel matching (Heckman, Ichimura and Todd 1998)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyimpl import inference
from pyimpl.arrays import Floats
from pyimpl.crossfit import Nuisance
from pyimpl.data import Data, is_binary
from pyimpl.errors import InputError
from pyimpl.estimator import Feature
from pyimpl.learners.kernel_sums import Kernel, require_few_rows
from pyimpl.learners.smoother import Smoother
from pyimpl.options import IMPUTED_ARMS, Positive
from pyimpl.runtime import Runtime
from pyimpl.weighting.models import PropensityBased
from pyimpl.weighting.result import WeightingResult

UNADJUSTED = "With bias_adjust=False the interval leaves out the smoothing bias, often the larger."
# The adjusted bias is of order h⁴, which can fall faster than the error in up to seven dimensions.
MOST_SMOOTHED = 7


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class KernelResult(WeightingResult):
    """`bandwidths` has a column for each arm that was smoothed, in the covariates' units."""

    bandwidths: pd.DataFrame
    outcome_weights: Floats  # each arm's mean is its rows' outcomes under these

    def _contrast_weights(self) -> Floats:
        return self.outcome_weights


class KernelRegression(PropensityBased[KernelResult]):
    """Impute each row's other outcome by a local mean of the other arm.

    `on` says what is smoothed over. `bandwidth` is in the arm's standard deviations; by default
    each covariate's is cross-validated in each arm. `bias_adjust` adds the same local mean of the
    leave-one-out residuals (twicing), without which the bias outweighs the standard error.
    `fit` also takes `bandwidths`, as a result has them.
    """

    on: Literal["covariates", "propensity"] = "covariates"
    bandwidth: Positive | None = None
    bias_adjust: bool = True

    @property
    def arms(self) -> tuple[int, ...]:
        """The arms whose outcome is imputed."""
        return IMPUTED_ARMS[self.estimand]

    def models(self, data: Data) -> dict[str, Nuisance | Floats]:
        return self.treatment_model(data) if self.on == "propensity" else {}

    def labelled(self, data: Data, bandwidths: Any) -> pd.DataFrame:
        """Bandwidths as a table of what is smoothed over by arms."""
        names = list(data.names) if self.on == "covariates" else ["propensity"]
        values, shape = np.asarray(bandwidths), (len(names), len(self.arms))
        if values.shape != shape or values.dtype.kind not in "fiu" or not (values > 0).all():
            raise InputError(f"bandwidths must be positive numbers of shape {shape}.")
        arms = [("control", "treated")[arm] for arm in self.arms]
        table = pd.DataFrame(values, index=names, columns=arms, dtype=float)
        if isinstance(bandwidths, pd.DataFrame) and not bandwidths.astype(float).equals(table):
            raise InputError(f"bandwidths must have the rows {names} and the columns {arms}.")
        return table

    def cautions(self, data: Data) -> list[str]:
        """Why the smoothing bias may outweigh the standard error."""
        cautions = [] if self.bias_adjust else [UNADJUSTED]
        n_smoothed = sum(not is_binary(column) for column in data.X.T)
        if self.on == "covariates" and n_smoothed > MOST_SMOOTHED:
            cautions.append(
                f"Smoothing over {n_smoothed} covariates that are not 0/1 leaves a bias, which the "
                'interval leaves out, unless few of them matter. Use on="propensity", or DML.'
            )
        return cautions

    def _validate(self) -> None:
        super()._validate()
        if self.on == "covariates":
            unused = ("treatment_learner", "treatment_covariates", "propensity")
            self._refuse_unused('it needs on="propensity"', *unused)

    def _honours(self) -> set[Feature]:
        return {"clusters"}

    def _check(self, data: Data, *, predictions: Any = None, bandwidths: Any = None) -> None:
        require_few_rows(data.X if self.on == "covariates" else np.empty((data.n_obs, 1)))
        if self.on == "covariates" and not data.names:
            raise InputError("KernelRegression needs covariates. Without, use DifferenceInMeans.")
        if bandwidths is not None:
            self.labelled(data, bandwidths)
        super()._check(data, predictions=predictions)

    def _fit(
        self, data: Data, runtime: Runtime, *, predictions: Any = None, bandwidths: Any = None
    ) -> KernelResult:
        fitted = self._fit_models(data, runtime, predictions)
        X = fitted["treatment"].values[:, None] if fitted else data.X
        if bandwidths is None:
            smoother = Smoother(bandwidth=self.bandwidth)
            members = (data.d == arm for arm in self.arms)
            chosen = [smoother.bandwidths(X[rows], data.y[rows], runtime) for rows in members]
            bandwidths = np.column_stack(chosen)
        table = self.labelled(data, bandwidths)

        level = data.y.mean()
        y, target = data.y - level, data.target(self.estimand) / data.target(self.estimand).sum()
        imputed, weights = np.column_stack([y, y]), target.copy()
        corrections, errors = np.zeros(2), np.zeros((data.n_obs, 2))
        for arm, widths in zip(self.arms, table.to_numpy().T, strict=True):
            own, other = data.d == arm, data.d != arm
            kernel = Kernel(X[own], widths, runtime)
            imputed[other, arm], lent = kernel.smooth(y[own], X[other], target[other])
            left_out, lent_again = kernel.smooth(y[own], X[own], lent, np.arange(own.sum()))
            residuals = y[own] - left_out
            if self.bias_adjust:
                corrections[arm] = lent @ residuals
                lent = 2 * lent - lent_again
            weights[own] += lent
            errors[own, arm] = lent * residuals
            if fitted:  # the weights stand for the odds of the other arm (Hahn and Ridder 2013)
                e = X[:, 0]
                slopes = (1 - 2 * arm) * errors[:, arm] / np.maximum(e * (1 - e), 1e-300)
                errors[:, arm] += fitted["treatment"].propagate(slopes, runtime)

        means = target @ imputed
        errors += target[:, None] * (imputed - means)
        return KernelResult.of_fits(
            self,
            data,
            fitted,
            level + means + corrections,
            inference.covariance(errors, data.clusters),
            clip=0.0,
            given=predictions,
            cautions=self.cautions(data),
            bandwidths=table,
            outcome_weights=weights,
        )
