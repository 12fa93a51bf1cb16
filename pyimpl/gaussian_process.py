"""A Gaussian process for each arm."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, optimize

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
class _Prior:
    """The covariance 1 + trend a·b + signal exp(−|(a − b) / lengths|² / 2), and the noise."""

    noise: float
    trend: float
    signal: float
    lengths: Floats

    @classmethod
    def of(cls, logs: Floats) -> Self:
        noise, trend, signal = np.exp(logs[:3])
        return cls(noise, trend, signal, np.exp(logs[3:]))

    def curved(self, A: Floats, B: Floats) -> Floats:
        U, V = A / self.lengths, B / self.lengths
        K = U @ V.T
        K -= (U**2).sum(axis=1, keepdims=True) / 2 - np.log(self.signal)
        K -= (V**2).sum(axis=1) / 2
        return np.exp(K, out=K)

    def linear(self, A: Floats, B: Floats) -> Floats:
        return np.asarray(np.c_[np.ones(len(A)), self.trend * A] @ np.c_[np.ones(len(B)), B].T)

    def __call__(self, A: Floats, B: Floats) -> Floats:
        K = self.curved(A, B)
        K += self.linear(A, B)
        return K

    def variance(self, A: Floats) -> Floats:
        return np.asarray(1 + self.trend * (A**2).sum(axis=1) + self.signal)

    def factor(self, K: Floats) -> Floats:
        """The Cholesky factor of `K` plus the noise. It overwrites `K`."""
        K[np.diag_indices_from(K)] += self.noise
        return np.linalg.cholesky(K)


@dataclass(frozen=True, eq=False)
class _Arm:
    """The posterior of one arm's mean outcome, less `level` and in units of `scale`."""

    prior: _Prior
    rows: Floats
    factor: Floats
    weights: Floats
    level: float
    scale: float

    @classmethod
    def fit(cls, Z: Floats, y: Floats, tuning_rows: Ints) -> Self:
        level, scale = float(y.mean()), float(y.std())
        unit = (y - level) / (scale or 1)
        prior = _Prior.of(_tune(Z[tuning_rows], unit[tuning_rows]))
        factor = prior.factor(prior(Z, Z))
        return cls(prior, Z, factor, linalg.cho_solve((factor.T, False), unit), level, scale)

    def mean(self, Z: Floats) -> Floats:
        return self.level + self.scale * (self.prior(Z, self.rows) @ self.weights)

    def mean_and_variance(self, Z: Floats) -> Floats:
        shared = self.prior(Z, self.rows)
        mean = self.level + self.scale * (shared @ self.weights)
        variance = self.prior.variance(Z) - self._explained(shared.T)
        return np.array([mean, self.scale**2 * variance.clip(0)])

    def variance_of_mean(self, Z: Floats) -> float:
        """The posterior variance of the mean over the rows of `Z`."""
        prior = sum(self.prior(block, Z).sum() for block in _blocks(Z))
        shared = sum(self.prior(block, self.rows).sum(axis=0) for block in _blocks(Z))
        return float(max(prior - self._explained(shared), 0) * (self.scale / len(Z)) ** 2)

    def _explained(self, shared: Any) -> Any:
        """What the rows remove of a prior variance, given a column of its covariances with them."""
        whitened = linalg.solve_triangular(self.factor, shared, lower=True, check_finite=False)
        return (whitened**2).sum(axis=0)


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
    prior = _Prior.of(logs)
    U, K = Z / prior.lengths, prior.curved(Z, Z)
    factor = prior.factor(K + prior.linear(Z, Z))
    inverse = linalg.lapack.dpotri(factor, lower=True)[0]
    inverse += np.tril(inverse, -1).T
    weights = inverse @ y
    slope = (inverse - np.outer(weights, weights)) / 2  # in each entry of the covariance
    K *= slope
    by_length = 2 * (K.sum(axis=0) @ U**2 - (U * (K @ U)).sum(axis=0))
    value = y @ weights / 2 + np.log(np.diag(factor)).sum()
    by_variance = prior.noise * np.trace(slope), prior.trend * np.sum(Z * (slope @ Z)), K.sum()
    return float(value), np.r_[by_variance, by_length]


def _blocks(Z: Floats) -> list[Floats]:
    return np.split(Z, range(ROWS_AT_ONCE, len(Z), ROWS_AT_ONCE))
