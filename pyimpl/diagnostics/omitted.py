"""The bias from an omitted variable: in a regression, and in an orthogonal score."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pyimpl import balancing, inference, regression
from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.diagnostics.confounding import Sensitivity, strength
from pyimpl.diagnostics.implied import as_clipped
from pyimpl.dml import scores
from pyimpl.errors import InputError
from pyimpl.result import critical_value
from pyimpl.runtime import single_threaded_blas

PERFECT_FIT = 1e-20


class Residuals(NamedTuple):
    """Sums of squares: of y given d and the controls, and of d given the controls."""

    outcome: float
    treatment: float
    df: int


class RegressionSensitivity(Sensitivity):
    """Cinelli and Hazlett (2020). The result's own standard error is the one that is adjusted."""

    @cached_property
    def _residuals(self) -> Residuals:
        return self._regress([])

    @single_threaded_blas()
    def _regress(self, left_out: list[int]) -> Residuals:
        result: Any = self.result
        data, w = result.data, result.data.row_weights
        used = getattr(result, "is_selected", np.ones(len(data.names), bool)).copy()
        used[left_out] = False
        X = data.X[:, used]
        if result.estimator.options().get("interact"):
            X = X - np.average(X, axis=0, weights=w * data.target(result.estimand))
            X = np.hstack([X, X * data.d[:, None]])
        models = [regression.least_squares(X, values, w) for values in (data.y, data.d)]
        u, v = data.y - models[0].predict(X), data.d - models[1].predict(X)
        u -= v * (w * u @ v) / (w * v @ v)
        return Residuals(float(w @ u**2), float(w @ v**2), data.n_obs - models[0].kept.sum() - 2)

    @property
    def _scales(self) -> tuple[float, float]:
        """The bias at unit strength, and the interval's half width with one more regressor."""
        outcome, treatment, df = self._residuals
        if df < 2:
            raise InputError("The regression has no degree of freedom left for a confounder.")
        critical = critical_value(self.level, min(max(self.result.df, 1), df - 1))
        half_width = critical * self.result.std_error * (df / (df - 1)) ** 0.5
        return (outcome / treatment) ** 0.5, half_width

    def _bound(self, outcome_r2: Any, treatment_r2: Any, side: int) -> tuple[Any, Any]:
        bias, half_width = self._scales
        bound = self.result.estimate + side * bias * strength(outcome_r2, treatment_r2)
        return bound, bound + side * half_width * np.sqrt((1 - outcome_r2) / (1 - treatment_r2))

    def _worst(self, share: float) -> float:
        # Explaining more of the outcome adds bias, but also narrows the interval.
        bias, half_width = self._scales
        return min(share, share * bias**2 / (share * bias**2 + half_width**2 or 1))

    def _shares_like(self, columns: list[int]) -> Callable[[float], tuple[float, float]]:
        is_selected = getattr(self.result, "is_selected", None)
        if is_selected is not None and not is_selected[columns].any():
            raise InputError("A benchmark must be in the regression. Name it in keep, and refit.")
        full, short = self._residuals, self._regress(columns)
        if full.outcome <= PERFECT_FIT * short.outcome:
            raise InputError(
                "The regression fits perfectly, so a confounder has nothing to explain."
            )
        # Cohen's f²: the covariates' partial R² over its complement.
        on_outcome = max(short.outcome / full.outcome - 1, 0)
        on_treatment = max(short.treatment / full.treatment - 1, 0)

        def shares(k: float) -> tuple[float, float]:
            r2 = on_treatment / (1 + on_treatment)
            if k * on_treatment >= 1:
                return 1.0, 1.0
            # Given the treatment, the confounder and the covariates are no longer independent.
            collider = k * r2**2 / ((1 - k * r2) * (1 - r2))
            return (k**0.5 + collider**0.5) ** 2 / (1 - collider) * on_outcome, k * on_treatment

        return shares


class Moments(NamedTuple):
    """One split's variances σ² and ν², and how the errors of the estimate and of σν covary."""

    sigma2: float
    nu2: float
    cross: float  # the covariance of the estimate with the scale σν
    spread: float  # the variance of that scale


class ScoreSensitivity(Sensitivity):
    """Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022).

    The bias is at most `strength` times σν, where σ² is the outcome's residual variance and ν² the
    mean square of the Riesz representer. Repeated splits are combined by the median.
    """

    @cached_property
    def _moments(self) -> list[Moments]:
        return _all_moments(self.result)

    def _bound(self, outcome_r2: Any, treatment_r2: Any, side: int) -> tuple[Any, Any]:
        k = side * strength(outcome_r2, treatment_r2)
        scale, cross, spread = np.median(
            [((m.sigma2 * m.nu2) ** 0.5, m.cross, m.spread) for m in self._moments], axis=0
        )
        variance = np.maximum(self.result.std_error**2 + 2 * k * cross + k**2 * spread, 0)
        bound = self.result.estimate + k * scale
        return bound, bound + side * critical_value(self.level) * np.sqrt(variance)

    def _shares_like(self, columns: list[int]) -> Callable[[float], tuple[float, float]]:
        result: Any = self.result
        data, options = result.data, result.estimator.options()
        if options.get("treatment_covariates") or options.get("outcome_covariates"):
            raise InputError("A benchmark needs both models to use the covariates of Data.")
        if options.get("propensity") or {"propensity", "predictions"} & {*result.given}:
            raise InputError(
                "A benchmark refits the models without some covariates, and this fit was given "
                "its propensity or predictions. Use bounds()."
            )
        X = np.delete(data.X, columns, axis=1)
        fewer = Data.from_arrays(
            data.y,
            data.d,
            X,
            weights=data.weights,
            cluster=data.clusters if data.cluster_names else None,
            missing="keep",
        )
        refit = result.estimator.fit(fewer, **{"folds": result.folds} if "model" in options else {})
        pairs = list(zip(self._moments, _all_moments(refit), strict=True))
        gains = [
            (short.sigma2 / full.sigma2 - 1, full.nu2 / short.nu2 - 1) for full, short in pairs
        ]
        on_outcome, on_treatment = np.maximum(np.median(gains, axis=0), 0)
        return lambda k: (k * on_outcome, k * on_treatment)


def _all_moments(result: Any) -> list[Moments]:
    columns = {name: x.reshape(result.n_obs, -1) for name, x in result.predictions.items()}
    if any(np.isnan(x).any() for x in columns.values()):
        raise InputError("A sensitivity analysis needs a prediction for every row: cross-fit.")
    repeats = range(columns["treatment"].shape[1])
    return [_moments(result, {name: x[:, r] for name, x in columns.items()}) for r in repeats]


def _moments(result: Any, fitted: dict[str, Floats]) -> Moments:
    data, w = result.data, result.data.row_weights
    y, d, ones = data.y, data.d, np.ones(data.n_obs)
    if "outcome" in fitted:  # partially linear: the representer is v / E[v²]
        u, v = y - fitted["outcome"], d - fitted["treatment"]
        theta, errors = inference.solve_linear_score(-(v**2), u * v, w)
        squares = (u - theta * v) ** 2
        nu2, nu2_errors = inference.solve_linear_score(-(v**2), ones, w)
    else:
        fitted = fitted | {"treatment": as_clipped(result, fitted["treatment"], 1e-12)}
        a, b = scores.interactive(y, d, fitted, 0, result.estimand)
        errors = inference.solve_linear_score(a, b, w)[1]
        squares, nu2, nu2_errors = _interactive(data, fitted, result.estimand)
    sigma2, sigma2_errors = inference.solve_linear_score(-ones, squares, w)
    scale = max((sigma2 * nu2) ** 0.5, np.finfo(float).tiny)
    scale_errors = (sigma2 * nu2_errors + nu2 * sigma2_errors) / (2 * scale)
    covariance = inference.covariance(np.column_stack([errors, scale_errors]), data.clusters)
    return Moments(sigma2, nu2, *covariance[1])


def _interactive(
    data: Data, fitted: dict[str, Floats], estimand: Any
) -> tuple[Floats, float, Floats]:
    """Each row's squared residual, and ν² with its contributions, over the imputed arms."""
    w, target, e = data.row_weights, data.target(estimand), fitted["treatment"]
    squares, functional, representer = np.zeros((3, data.n_obs))
    for arm in (0, 1):
        if f"outcome_{arm}" in fitted:
            in_arm, weights = data.d == arm, balancing.arm_weights(e, arm, estimand)
            squares += in_arm * (data.y - fitted[f"outcome_{arm}"]) ** 2
            functional += target * weights
            representer += in_arm * weights
    share, share_errors = inference.solve_linear_score(-np.ones(data.n_obs), 1.0 * target, w)
    # The first form is orthogonal to errors in the propensity, but noise can make it negative.
    for signal in (2 * functional - representer**2, representer**2):
        mean, errors = inference.solve_linear_score(-np.ones(data.n_obs), signal, w)
        if mean > 0:
            break
    return squares, mean / share**2, (errors - 2 * mean * share_errors / share) / share**2


ANALYSES: dict[str, type[Sensitivity]] = {
    "OLS": RegressionSensitivity,
    "DoubleSelection": RegressionSensitivity,
    "DML": ScoreSensitivity,
    "AIPW": ScoreSensitivity,
    "TMLE": ScoreSensitivity,
}
