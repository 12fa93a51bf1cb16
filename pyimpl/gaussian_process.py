"""A Gaussian process for each arm, on scikit-learn's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, optimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct

from pyimpl import inference
from pyimpl.arrays import Floats, Ints
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator
from pyimpl.options import Count, Seed
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime, single_threaded_blas
from pyimpl.varying import VaryingResult

MAX_ROWS = 10_000
ROWS_AT_ONCE = 1024
PRIOR_SPREAD = 1.0  # of the logarithms of the signal and of each length scale


@dataclass(frozen=True, eq=False)
class _Arm:
    """The posterior of one arm's mean outcome, less `level` and in units of `scale`."""

    process: Any
    level: float
    scale: float

    @classmethod
    def fit(cls, Z: Floats, y: Floats, tuning_rows: Ints) -> Self:
        level, scale = float(y.mean()), float(y.std())
        unit = (y - level) / (scale or 1)
        noise, trend, signal, *lengths = np.exp(_tune(Z[tuning_rows], unit[tuning_rows]))
        kernel = (
            ConstantKernel(signal) * RBF(lengths)
            + ConstantKernel(trend) * DotProduct(0, "fixed")
            + 1
        )
        process = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None)
        return cls(process.fit(Z, unit), level, scale)

    def mean(self, Z: Floats) -> Floats:
        return np.asarray(self.level + self.scale * self.process.predict(Z))

    def mean_and_variance(self, Z: Floats) -> Floats:
        mean, spread = self.process.predict(Z, return_std=True)
        return np.array([self.level + self.scale * mean, (self.scale * spread) ** 2])

    def variance_of_mean(self, Z: Floats) -> float:
        """The posterior variance of the mean over the rows of `Z`."""
        kernel, blocks = self.process.kernel_, _blocks(Z)
        prior = sum(kernel(block, Z).sum() for block in blocks)
        shared = sum(kernel(self.process.X_train_, block).sum(axis=1) for block in blocks)
        explained = linalg.solve_triangular(self.process.L_, shared, lower=True)
        return float(max(prior - explained @ explained, 0) * (self.scale / len(Z)) ** 2)


@dataclass(frozen=True, eq=False)
class _Model:
    arms: list[_Arm]
    centre: Floats
    spread: Floats
    runtime: Runtime

    def predict(self, X: Floats) -> Floats:
        control, treated = (self._by_blocks(arm.mean, X) for arm in self.arms)
        return treated - control

    def predict_with_error(self, X: Floats) -> tuple[Floats, Floats]:
        control, treated = (self._by_blocks(arm.mean_and_variance, X) for arm in self.arms)
        return treated[0] - control[0], np.sqrt(treated[1] + control[1])

    def _by_blocks(self, function: Callable[[Floats], Floats], X: Floats) -> Floats:
        if not len(X):  # which scikit-learn refuses
            return function(np.zeros((1, X.shape[1])))[..., :0]
        with single_threaded_blas():
            parts = self.runtime.map(function, _blocks((X - self.centre) / self.spread))
        return np.concatenate(parts, axis=-1)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GaussianProcessResult(VaryingResult):
    """Posterior means and standard deviations, given the tuned kernels."""

    def _predict_with_error(self, X: Floats) -> tuple[Floats, Floats | None]:
        effect, std_error = self._model().predict_with_error(X)
        return effect, std_error


class GaussianProcess(Estimator[GaussianProcessResult]):
    """Independent smooth priors on the arms' mean outcomes. Intervals widen where an arm is absent.

    Each kernel is linear plus squared-exponential, with a length scale for each covariate. Time
    grows with the cube of the rows, of which there may be 10,000.

    n_tuning_rows: the most rows of an arm that choose its kernel. All rows enter the posterior.
    seed: draws those rows.
    """

    n_tuning_rows: Count = 500
    seed: Seed = 0

    smallest_arm = 5

    def _check(self, data: Data) -> None:
        if not data.names:
            raise InputError("GaussianProcess needs a covariate. Without any, use OLS.")
        if data.n_obs > MAX_ROWS:
            raise InputError(
                f"GaussianProcess takes at most {MAX_ROWS:,} rows, and the data have "
                f"{data.n_obs:,}. Use CausalForest, BCF or RLearner."
            )

    def _fit(self, data: Data, runtime: Runtime) -> GaussianProcessResult:
        centre, stream = data.X.mean(axis=0), RStream.seeded(self.seed)
        spread = np.where(np.ptp(data.X, axis=0), data.X.std(axis=0), np.inf)
        Z, problems = (data.X - centre) / spread, []
        for rows in (data.d == 0, data.d == 1):
            tuning = np.sort(stream.permutation(int(rows.sum()))[: self.n_tuning_rows])
            problems.append((Z[rows], data.y[rows], tuning))
        arms = runtime.map(lambda problem: _Arm.fit(*problem), problems, "Gaussian processes")
        model = _Model(arms, centre, spread, Runtime(runtime.n_jobs))
        cate, cate_std_error = model.predict_with_error(data.X)

        target = data.target(self.estimand)
        estimate, sampling = inference.solve_linear_score(-np.ones(target.sum()), cate[target])
        posterior = sum(runtime.map(lambda arm: arm.variance_of_mean(Z[target]), arms))
        return GaussianProcessResult(
            estimator=self,
            data=data,
            estimate=estimate,
            std_error=float(np.sqrt(posterior + inference.variance(sampling))),
            cate=cate,
            cate_std_error=cate_std_error,
            model=model,
        )


def _tune(Z: Floats, y: Floats) -> Floats:
    """The posterior mode of the log noise, trend, signal and length scales.

    The prior keeps the curved part alive, so that a fit which looks linear still doubts its reach.
    """
    n_varying = int(Z.any(axis=0).sum()) or 1
    typical = np.r_[0, np.full(Z.shape[1], np.log(2 * np.sqrt(n_varying)))]

    def objective(logs: Floats) -> tuple[float, Floats]:
        value, gradient = negative_log_likelihood(logs, Z, y)
        away = (logs[2:] - typical) / PRIOR_SPREAD
        gradient[2:] += away / PRIOR_SPREAD
        return value + float(away @ away) / 2, gradient

    start = np.r_[-1, -2 - np.log(n_varying), typical]
    bounds = [(-11, 1), (-15, 5), *[(-6, 9)] * len(typical)]
    found = optimize.minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-6})
    return np.asarray(found.x)


def negative_log_likelihood(logs: Floats, Z: Floats, y: Floats) -> tuple[float, Floats]:
    """Up to a constant, with its gradient. scikit-learn's needs a rows x rows x columns array."""
    (noise, trend, signal), U = np.exp(logs[:3]), Z / np.exp(logs[3:])
    half_squares = (U**2).sum(axis=1) / 2
    K = signal * np.exp(U @ U.T - half_squares - half_squares[:, None])
    factor = np.linalg.cholesky(K + trend * (Z @ Z.T) + 1 + noise * np.eye(len(y)))
    inverse = linalg.lapack.dpotri(factor, lower=True)[0]
    inverse += np.tril(inverse, -1).T
    weights = inverse @ y
    slope = (inverse - np.outer(weights, weights)) / 2  # in each entry of the covariance
    K *= slope
    by_length = 2 * (K.sum(axis=0) @ U**2 - (U * (K @ U)).sum(axis=0))
    value = y @ weights / 2 + np.log(np.diag(factor)).sum()
    by_variance = noise * np.trace(slope), trend * np.sum(Z * (slope @ Z)), K.sum()
    return float(value), np.r_[by_variance, by_length]


def _blocks(Z: Floats) -> list[Floats]:
    return [Z[start : start + ROWS_AT_ONCE] for start in range(0, len(Z), ROWS_AT_ONCE)]
