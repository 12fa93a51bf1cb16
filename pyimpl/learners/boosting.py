"""Gradient-boosted trees, on XGBoost."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.learners.base import FlexibleLearner, Predictor, Training
from pyimpl.learners.undersmoothing import slack
from pyimpl.learners.validation import (
    Blend,
    Validated,
    Validation,
    best_blend,
    losses,
    refit_on_folds,
    unit_weights,
)
from pyimpl.options import Count, NonNegative, Positive, Range

Subsample = Annotated[float, Range(1e-6, 1)]

CHECK_EVERY, MIN_GAIN = 5, 1e-4
MAX_PATIENCES = 5  # undersmoothing ends so far past the least loss, even if the loss is flat
LARGE = 20_000
SKETCHED_ROWS = 20_000
# XGBoost's name for each option that it takes as it is.
PARAMETERS = {
    "learning_rate": "eta",
    "min_child_weight": "min_child_weight",
    "subsample": "subsample",
    "colsample_bytree": "colsample_bytree",
    "colsample_bylevel": "colsample_bylevel",
    "colsample_bynode": "colsample_bynode",
    "l2": "lambda",
    "l1": "alpha",
    "min_split_loss": "gamma",
    "max_delta_step": "max_delta_step",
    "max_bins": "max_bin",
}


class Boosting(FlexibleLearner):
    """XGBoost, stopped early by cross-validation unless `n_rounds` is given.

    n_rounds: how many trees, grown on all rows. By default a model grows on each of `n_folds`
        splits until `patience` rounds bring no gain on the held-out rows, or up to `max_rounds`.
        The prediction is the mean of those models.
    max_depth: the most splits above a leaf; 0 is no limit. Default: 6 with `n_rounds`, and else
        3, or from 20,000 rows on the best blend of a model of 3 and one of 6.
    undersmooth: go on past the least held-out loss while the loss stays near it. Stopping at the
        least suits a prediction, but leaves shrinkage that biases an effect.
    l2, l1, min_split_loss, max_bins: XGBoost's lambda, alpha, gamma and max_bin. The other
        options have its names.
    """

    n_rounds: Count | None = None
    learning_rate: Positive = 0.1
    max_depth: Annotated[int, Range(0)] | None = None
    min_child_weight: NonNegative = 1.0
    subsample: Subsample = 0.7
    colsample_bytree: Subsample = 1.0
    colsample_bylevel: Subsample = 1.0
    colsample_bynode: Subsample = 0.5
    l2: NonNegative = 10.0
    l1: NonNegative = 0.0
    min_split_loss: NonNegative = 0.0
    max_delta_step: NonNegative = 0.0
    max_bins: Annotated[int, Range(2, 2**16)] = 256
    n_folds: Annotated[int, Range(2)] = 5
    patience: Count = 20
    max_rounds: Count = 2000
    undersmooth: bool = True

    def depths(self, *, large: bool) -> tuple[int, ...]:
        """The values of `max_depth` that get a model, with `LARGE` rows or with fewer."""
        if self.max_depth is not None:
            return (self.max_depth,)
        return (6,) if self.n_rounds else (3, 6) if large else (3,)

    def fit(self, training: Training) -> Predictor:
        if self.n_rounds is None:
            return self.validate(training, Validation.draw(training, self.n_folds)).model
        task = _Task(self, training)
        matrix = task.matrix(np.arange(len(training.y)))
        booster = task.booster(task.depths[0], matrix)
        for k in range(self.n_rounds):
            booster.update(matrix, k)
        return task.model(booster, self.n_rounds)

    def validate(self, training: Training, validation: Validation) -> Validated:
        if self.n_rounds is not None:
            return refit_on_folds(self, training, validation)
        task, rows = _Task(self, training), validation.held_out
        y, weights = task.y[rows], task.weights[rows]
        # Finding the bins costs as much as a hundred rounds, so the folds share them.
        bins = task.matrix(task.typical_rows())
        matrices = [(task.matrix(a, bins), task.unbinned(b)) for a, b in validation.splits]

        allowed = 1 + slack(len(task.y))

        def grow(depth: int) -> Validated:
            folds = [(task.booster(depth, train, test), train, test) for train, test in matrices]
            least, least_at, n_rounds, kept = np.inf, 0, 0, y
            for k in range(self.max_rounds):
                for booster, train, _ in folds:
                    booster.update(train, k)
                if k % CHECK_EVERY and k + 1 < self.max_rounds:
                    continue
                held_out = np.concatenate(
                    [booster.predict(test, validate_features=False) for booster, _, test in folds],
                    dtype=np.float64,
                )
                loss = float(weights @ losses(y, held_out, training.binary))
                if loss < least * (1 - MIN_GAIN):
                    least, least_at = loss, k
                is_near = k == least_at or (self.undersmooth and loss <= least * allowed)
                if is_near:
                    n_rounds, kept = k + 1, held_out
                if k >= least_at + self.patience * (MAX_PATIENCES if is_near else 1):
                    break
            models = [task.model(booster, n_rounds) for booster, _, _ in folds]
            return Validated(Blend.mean(models), task.y_units.restore(kept))

        fits = list(map(grow, task.depths))
        return fits[0] if len(fits) == 1 else best_blend(fits, training, validation)

    def takes_missing(self) -> bool:
        return True


@dataclass(frozen=True)
class _Units:
    """A change of units for values that XGBoost would spoil; ordinary ones stay as they are.

    It computes in float32, which blurs a column such as a time stamp, and it makes no split that
    gains under 1e-6, which is every split of a tiny target.
    """

    origin: Floats
    unit: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        width = high - low
        origin = np.where(np.abs(low) > 100 * width, low, 0)
        is_extreme = (width > 0) & (width < 1) | (width > 1e12)
        return cls(origin, 2.0 ** np.where(is_extreme, np.frexp(width)[1] - 4, 0))

    def convert(self, values: Floats) -> Floats:
        return ((values - self.origin) / self.unit).astype(np.float32, order="C")

    def restore(self, values: Floats) -> Floats:
        return self.origin + self.unit * values.astype(np.float64)


class _Task:
    """The training rows and the options, as XGBoost takes them."""

    def __init__(self, learner: Boosting, training: Training) -> None:
        self.x_units, self.y_units = _Units.of(training.X), _Units.of(training.y)
        self.X, self.y = self.x_units.convert(training.X), self.y_units.convert(training.y)
        self.weights, self.is_weighted = unit_weights(training), training.weights is not None
        self.depths = learner.depths(large=len(self.y) >= LARGE)
        options, unit = learner.options(), float(self.y_units.unit)
        for name, power in {"l1": 1, "max_delta_step": 1, "min_split_loss": 2}.items():
            options[name] /= unit**power
        self.seed = training.stream.seed()
        self.parameters = {theirs: options[ours] for ours, theirs in PARAMETERS.items()} | {
            "objective": "binary:logistic" if training.binary else "reg:squarederror",
            "nthread": training.runtime.n_jobs,
            "seed": self.seed,
            "seed_per_iteration": True,  # or boosters that share a thread share their draws
        }

    def typical_rows(self) -> Ints:
        """A sample to find bins from, with the extremes, so that a rare category keeps its bin."""
        n_rows = len(self.y)
        if n_rows <= SKETCHED_ROWS:
            return np.arange(n_rows)
        random = np.random.default_rng(self.seed)
        extremes = [(end.reduce(self.X) == self.X).argmax(axis=0) for end in (np.fmin, np.fmax)]
        return np.concatenate([random.choice(n_rows, SKETCHED_ROWS, replace=False), *extremes])

    def matrix(self, rows: Ints, bins: Any = None) -> Any:
        """These rows in bins: their own, or those of another matrix."""
        import xgboost

        return xgboost.QuantileDMatrix(
            self.X[rows],
            self.y[rows],
            weight=self.weights[rows] if self.is_weighted else None,
            ref=bins,
            max_bin=self.parameters["max_bin"],
            nthread=self.parameters["nthread"],
        )

    def unbinned(self, rows: Ints) -> Any:
        import xgboost

        return xgboost.DMatrix(self.X[rows], nthread=self.parameters["nthread"])

    def booster(self, depth: int, *matrices: Any) -> Any:
        import xgboost

        return xgboost.Booster(self.parameters | {"max_depth": depth}, matrices)

    def model(self, booster: Any, n_rounds: int) -> Predictor:
        return _Boosted(booster[:n_rounds], self.x_units, self.y_units)


@dataclass(frozen=True)
class _Boosted:
    booster: Any
    x_units: _Units
    y_units: _Units

    def predict(self, X: Floats) -> Floats:
        return self.y_units.restore(self.booster.inplace_predict(self.x_units.convert(X)))
