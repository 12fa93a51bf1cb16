"""The lasso and the elastic net, with the penalty chosen as by R's `cv.glmnet`."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Annotated, Literal

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.crossfit import take_rows
from pyimpl.folds import Folds
from pyimpl.learners.base import FlexibleLearner, Predictor, Training
from pyimpl.learners.descent import Quadratic
from pyimpl.learners.moments import Moments
from pyimpl.learners.paths import gaussian_path, logistic_path
from pyimpl.learners.validation import Validated, Validation, losses, unit_weights
from pyimpl.options import Range, Share
from pyimpl.regression import row_blocks

# From here on glmnet works on rows, not cross-products, which changes the order of its steps.
MANY_COLUMNS = 500
MIN_MIX = 1e-3  # no penalty zeroes a ridge regression, so its path starts as if it had this mix


class Lasso(FlexibleLearner):
    """Least squares or the logit, penalised on standardised columns. Its twin is `cv.glmnet`.

    penalty: "lambda.min" has the least cross-validated error, and "lambda.1se" is the largest
        within a standard error of that. A number is glmnet's λ.
    l1_ratio: 1 is the lasso, 0 is ridge regression, and between lies the elastic net.
    n_folds: folds of the cross-validation.
    n_penalties: how many penalties are tried, evenly spaced on the log scale.
    min_ratio: the least penalty over the largest. Default: 1e-4, or 0.01 with fewer rows than
        columns.
    """

    penalty: Literal["lambda.1se", "lambda.min"] | Annotated[float, Range(0)] = "lambda.1se"
    l1_ratio: Share = 1.0
    n_folds: Annotated[int, Range(3)] = 10
    n_penalties: Annotated[int, Range(3, 10_000)] = 100
    min_ratio: Annotated[float, Range(1e-6, 1, strict=True)] | None = None

    def fit(self, training: Training) -> Predictor:
        n_rows = len(training.y)
        n_folds = min(self.n_folds, n_rows) if isinstance(self.penalty, str) else 1
        folds = Folds.draw(training.stream, n_rows, n_folds)
        return self.validate(training, Validation(folds, n_folds if n_folds > 1 else 0)).model

    def validate(self, training: Training, validation: Validation) -> Validated:
        X, y, weights, folds = training.X, training.y, unit_weights(training), validation.folds
        crossed = not training.binary and X.shape[1] < MANY_COLUMNS
        parts = training.runtime.map(
            lambda k: Moments.of(X, y, weights, folds.test(k), crossed=crossed),
            range(folds.n_folds),
        )

        def path_without(fold: int) -> _Path:
            moments = reduce(add, (part for k, part in enumerate(parts) if k != fold))
            return self._path(training, weights, np.flatnonzero(folds.cells != fold), moments)

        path, *inner = training.runtime.map(path_without, range(-1, validation.n_used))
        # Folds of one or two rows say little about the spread of errors, so rows stand in.
        by_row = len(y) < 3 * folds.n_folds

        def errors(fold: int) -> Floats:
            """A row per group of held-out rows: its weight, then its loss at each penalty."""
            model, rows, groups = inner[fold].at(path.penalties), folds.test(fold), []
            for block in (rows[b] for b in row_blocks(len(rows), len(path.penalties))):
                loss = losses(y[block, None], model.predict(take_rows(X, block)), training.binary)
                table = np.column_stack([np.ones(len(block)), loss])
                groups.append(weights[block, None] * table if by_row else weights[block] @ table)
            return np.vstack(groups) if by_row else np.sum(groups, axis=0, keepdims=True)

        if isinstance(self.penalty, str):
            totals = np.vstack(training.runtime.map(errors, range(len(inner))))
            chosen = path.penalties[self._choose(totals[:, 1:] / totals[:, :1], totals[:, 0])]
        else:
            chosen = self.penalty
        held_out = [p.at(chosen).predict(take_rows(X, folds.test(k))) for k, p in enumerate(inner)]
        return Validated(path.at(chosen), np.concatenate([np.empty(0), *held_out]))

    def _choose(self, errors: Floats, sizes: Floats) -> int:
        """The position of the penalty, from the mean errors of groups of these sizes."""
        mean = np.average(errors, axis=0, weights=sizes)
        best = int(mean.argmin())
        if self.penalty == "lambda.min" or len(sizes) == 1:
            return best
        variance = np.average((errors[:, best] - mean[best]) ** 2, weights=sizes)
        return int(np.argmax(mean <= mean[best] + np.sqrt(variance / (len(sizes) - 1))))

    def _path(self, training: Training, weights: Floats, rows: Ints, moments: Moments) -> "_Path":
        """The solutions on these rows, standardised anew and at penalties of their own."""
        mean, scale, n_columns = moments.mean, moments.scale, training.X.shape[1]
        kept = np.flatnonzero(scale[:-1])
        if not len(kept) or not scale[-1]:
            flat = LassoModel(mean[:-1], np.zeros((n_columns, 1)), mean[-1:], binary=False)
            return _Path(np.zeros(1), flat)

        y, shares = training.y[rows], weights[rows] / moments.weight
        # The Gaussian target is standardised, and the penalties with it.
        unit = 1.0 if training.binary else scale[-1]
        beta = np.zeros(len(kept) + training.binary)
        if moments.products.ndim == 2:
            correlations = moments.products[kept] / (moments.weight * scale[kept, None])
            columns, gradient = correlations[:, kept] / scale[kept], correlations[:, -1] / unit
            shares, slack = np.empty(0), gradient.copy()
        else:
            columns = np.ones((len(beta), len(rows)))
            for column, k in zip(columns, kept, strict=False):
                np.subtract(training.X[:, k].take(rows), mean[k], out=column)
                column /= scale[k]
            slack = shares * (y - mean[-1]) / unit
            gradient = columns[: len(kept)] @ slack
        columns = np.ascontiguousarray(columns)
        problem = Quadratic(columns, shares.copy(), np.ones(len(beta)), slack, beta)

        ratio = self.min_ratio or (0.01 if len(rows) < n_columns else 1e-4)
        largest = np.abs(gradient).max() / max(self.l1_ratio, MIN_MIX)
        penalties = largest * ratio ** np.linspace(0, 1, self.n_penalties)
        path = np.zeros((self.n_penalties, len(beta)))
        if training.binary:
            path[0, -1] = beta[-1] = np.log(mean[-1] / (1 - mean[-1]))
            size = logistic_path(problem, y, shares, gradient, penalties, self.l1_ratio, path)
            intercept = path[:size, -1]
        else:
            size = gaussian_path(problem, gradient, penalties, self.l1_ratio, path)
            intercept = np.full(size, mean[-1])
        slopes = np.zeros((n_columns, size))
        slopes[kept] = path[:size, : len(kept)].T * (unit / scale[kept, None])
        models = LassoModel(mean[:-1], slopes, intercept, training.binary)
        return _Path(unit * penalties[:size], models)


@dataclass(frozen=True)
class LassoModel:
    """A regression on `X - centre`; or several, if `slopes` has a column for each."""

    centre: Floats
    slopes: Floats
    intercept: Floats
    binary: bool

    def predict(self, X: Floats) -> Floats:
        values: Floats = (X - self.centre) @ self.slopes + self.intercept
        return 1 / (1 + np.exp(-values.clip(-700))) if self.binary else values


@dataclass(frozen=True)
class _Path:
    penalties: Floats
    models: LassoModel

    def at(self, penalties: Floats | float) -> LassoModel:
        """The solutions at other penalties: linear between the known ones, and flat beyond."""
        position = np.interp(-penalties, -self.penalties, np.arange(len(self.penalties)))
        left, right = np.floor(position).astype(int), np.ceil(position).astype(int)
        slopes, intercept = (
            values[..., left] + (position - left) * (values[..., right] - values[..., left])
            for values in (self.models.slopes, self.models.intercept)
        )
        return replace(self.models, slopes=slopes, intercept=intercept)
