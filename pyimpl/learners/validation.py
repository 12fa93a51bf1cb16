"""Cross-validation inside a learner's own training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self, runtime_checkable

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.crossfit import take_rows
from pyimpl.folds import Folds
from pyimpl.learners.base import Learner, Predictor, Training

ENOUGH_ROWS = 8000
MAX_FOLDS = 20


@dataclass(frozen=True)
class Validation:
    """Folds of the training rows, of which the first `n_used` are held out in turn."""

    folds: Folds
    n_used: int

    @classmethod
    def draw(cls, training: Training, n_folds: int) -> Self:
        """Hold out only as many rows as a judgement needs: on large data, one small fold."""
        n_rows = len(training.y)
        n_folds = min(max(n_folds, min(n_rows // ENOUGH_ROWS, MAX_FOLDS)), n_rows)
        if training.clusters is not None and np.ptp(training.clusters):
            # A model that recognised clusters would look good on rows of those that it has seen.
            labels, codes = np.unique(training.clusters, return_inverse=True)
            n_folds = min(n_folds, len(labels))
            folds = Folds.draw_clusters(training.stream, codes[:, None], n_folds)
        else:
            strata = training.y.astype(np.int64) if training.binary else None
            folds = Folds.draw(training.stream, n_rows, n_folds, strata)
        return cls(folds, min(n_folds, -(-ENOUGH_ROWS * n_folds // n_rows)))

    @property
    def splits(self) -> list[tuple[Ints, Ints]]:
        """The rows to learn from, and those to judge by."""
        return [(self.folds.train(k), self.folds.test(k)) for k in range(self.n_used)]

    @property
    def held_out(self) -> Ints:
        return np.concatenate([self.folds.test(k) for k in range(self.n_used)])


@dataclass(frozen=True)
class Validated:
    """A model, and predictions for `Validation.held_out` that were made without those rows."""

    model: Predictor
    held_out: Floats


@runtime_checkable
class SelfValidating(Protocol):
    """A learner that tunes itself on folds, and so has held-out predictions for nothing."""

    def validate(self, training: Training, validation: Validation) -> Validated: ...


def validate(learner: Learner, training: Training, validation: Validation) -> Validated:
    if isinstance(learner, SelfValidating):
        return learner.validate(training, validation)
    return refit_on_folds(learner, training, validation)


def refit_on_folds(learner: Learner, training: Training, validation: Validation) -> Validated:
    """Fit on each split. The model is the mean of those fits, so none is needed on all rows."""
    models, held_out = [], []
    for train, test in validation.splits:
        part = subset(training, train)
        is_constant = part.y.min() == part.y.max()
        models.append(Constant(part.y[0]) if is_constant else learner.fit(part))
        held_out.append(models[-1].predict(take_rows(training.X, test)))
    return Validated(Blend.mean(models), np.concatenate(held_out))


def best_blend(fits: Sequence[Validated], training: Training, validation: Validation) -> Validated:
    """The convex blend whose held-out predictions have the least squared error."""
    rows, held_out = validation.held_out, np.column_stack([fit.held_out for fit in fits])
    root = np.sqrt(unit_weights(training)[rows, None])
    shares = convex_shares(root * (held_out - training.y[rows, None]))
    return Validated(Blend([fit.model for fit in fits], shares), held_out @ shares)


def convex_shares(errors: Floats) -> Floats:
    """The shares a ≥ 0 with Σa = 1 that minimise |errors @ a|².

    Non-negative least squares of (0, 1) on (errors, 1) gives a multiple of them.
    """
    from scipy import optimize  # slow to load, and most fits never blend

    lengths = np.linalg.norm(errors, axis=0)
    if not lengths.all():
        return np.asarray(np.eye(len(lengths))[lengths.argmin()])
    design = np.vstack([np.linalg.qr(errors / lengths.min())[1], np.ones(len(lengths))])
    multiple: Floats = optimize.nnls(design, np.eye(len(design))[-1])[0]
    return multiple / float(multiple.sum())


def subset(training: Training, rows: Ints) -> Training:
    weights = None if training.weights is None else training.weights[rows]
    clusters = None if training.clusters is None else training.clusters[rows]
    X, y = take_rows(training.X, rows), training.y[rows]
    return replace(training, X=X, y=y, weights=weights, clusters=clusters)


def unit_weights(training: Training) -> Floats:
    """The weights, scaled to a mean of 1."""
    weights = training.weights
    return np.ones(len(training.y)) if weights is None else weights / weights.mean()


def losses(y: Floats, predictions: Floats, binary: bool) -> Floats:
    """Each row's squared error, or its log loss with probabilities bounded as in `cv.glmnet`."""
    if binary:
        return np.asarray(-np.log(np.clip(np.abs(1 - y - predictions), 1e-5, 1 - 1e-5)))
    return (y - predictions) ** 2


@dataclass(frozen=True)
class Constant:
    value: float

    def predict(self, X: Floats) -> Floats:
        return np.full(len(X), self.value)


@dataclass(frozen=True)
class Blend:
    """A weighted mean of models."""

    models: Sequence[Predictor]
    shares: Floats

    @classmethod
    def mean(cls, models: Sequence[Predictor]) -> Self:
        return cls(models, np.full(len(models), 1 / len(models)))

    def predict(self, X: Floats) -> Floats:
        total = np.zeros(len(X))
        for model, share in zip(self.models, self.shares, strict=True):
            if share:
                total += share * model.predict(X)
        return total
