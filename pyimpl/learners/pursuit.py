"""Projection pursuit regression (Friedman and Stuetzle, 1981), with shrunk directions."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import special

from pyimpl.arrays import Floats, Ints
from pyimpl.learners.base import FlexibleLearner, Predictor, Training
from pyimpl.learners.ridges import Ridge, evaluate, refine
from pyimpl.learners.validation import (
    Blend,
    Validated,
    Validation,
    best_blend,
    losses,
    unit_weights,
)
from pyimpl.options import Count, Range

N_COLUMN_STARTS, N_POWER_STEPS = 3, 4
TRIAL_ROWS, TRIAL_STEPS = 4000, 3
N_FINAL_REFITS, REFIT_STEPS = 3, 2
TEMPERATURE = 20  # the evidence is rough, so rivals within about this much of the best count too
MIN_GAIN = 1e-3


class ProjectionPursuit(FlexibleLearner):
    """A sum of smooth functions g(a'x), each of one index; for a probability, in the log odds.

    It suits smooth effects that many covariates share, where trees fail.

    max_terms: terms are added while they gain on held-out rows, up to so many.
    n_folds: a model grows on each split into so many folds. The prediction is their mean.
    """

    max_terms: Count = 12
    n_folds: Annotated[int, Range(2)] = 5

    def fit(self, training: Training) -> Predictor:
        return self.validate(training, Validation.draw(training, self.n_folds)).model

    def validate(self, training: Training, validation: Validation) -> Validated:
        rows, weights, splits = validation.held_out, unit_weights(training), validation.splits
        fits = [_Fit(training, weights, np.sort(train)) for train, _ in splits]
        tests = [training.X[test] for _, test in splits]
        models, stages, previous = [fit.model([], []) for fit in fits], [], np.inf
        while True:
            held_out = np.concatenate([m.predict(X) for m, X in zip(models, tests, strict=True)])
            stages.append(Validated(Blend.mean(models), held_out))
            loss = float(weights[rows] @ losses(training.y[rows], held_out, training.binary))
            if len(stages) > self.max_terms or loss >= previous * (1 - MIN_GAIN):
                return best_blend(stages, training, validation)
            models, previous = training.runtime.map(_Fit.add_term, fits), loss


@dataclass(frozen=True)
class _Model:
    centre: Floats
    directions: Floats
    splines: Floats
    intercept: float
    binary: bool

    def predict(self, X: Floats) -> Floats:
        total = np.full(len(X), self.intercept)
        for index, spline in zip(self.directions @ (X - self.centre).T, self.splines, strict=True):
            total += _values(spline, index)
        return np.asarray(special.expit(total)) if self.binary else total


class _Fit:
    """A model that is growing on some of the training rows."""

    def __init__(self, training: Training, weights: Floats, rows: Ints) -> None:
        self.columns = np.ascontiguousarray(training.X.T.take(rows, axis=1))
        varies = self.columns.min(axis=1) < self.columns.max(axis=1)
        self.centre = self.columns.mean(axis=1)
        self.columns -= self.centre[:, None]
        self.scale = np.sqrt(np.vecdot(self.columns, self.columns) / len(rows))
        self.scale[~varies] = np.inf
        self.columns /= self.scale[:, None]

        self.binary, self.weights, y = training.binary, weights[rows], training.y[rows]
        mean = float(np.average(y, weights=self.weights))
        if self.binary:
            self.intercept, self.unit, self.y = special.logit(np.clip(mean, 1e-9, 1 - 1e-9)), 1.0, y
        else:
            self.intercept, self.unit = mean, float(y.std()) or 1.0
            self.y = (y - mean) / self.unit
        self.ridges: list[Ridge] = []
        self.total = np.zeros(len(rows))

    def add_term(self) -> _Model:
        """Go on with the best of a few starts, and refit the earlier terms around it.

        In the model returned, the new term is a mean over the starts, weighted by their evidence.
        """
        y, w = self._working(0.0)
        every = -(-len(y) // TRIAL_ROWS)
        columns, y, w = (np.ascontiguousarray(a[..., ::every]) for a in (self.columns, y, w))
        trials = [Ridge.along(start) for start in _starts(columns, y, w)]
        scores = np.array([refine(t, columns, y, w, self.binary, TRIAL_STEPS) for t in trials])
        best = trials[scores.argmin()]
        term: Floats = np.zeros(len(self.y))
        for _ in range(N_FINAL_REFITS):
            term = self._refit(best, term)
        earlier, self.ridges = self.ridges, [*self.ridges, best]
        for ridge in self.ridges if earlier else []:
            self._refit(ridge, self._term(ridge))
        if every > 1:  # the rivals have seen only a sample
            return self.model(self.ridges, [1.0] * len(self.ridges))
        odds = special.softmax(-scores / TEMPERATURE)
        return self.model(earlier + trials, [1.0] * len(earlier) + list(odds))

    def model(self, ridges: list[Ridge], shares: list[float]) -> _Model:
        kept = [(ridge, share) for ridge, share in zip(ridges, shares, strict=True) if share > 1e-6]
        directions = np.reshape([ridge.direction for ridge, _ in kept], (-1, len(self.scale)))
        splines = np.array([self.unit * share * ridge.coefficients for ridge, share in kept])
        return _Model(self.centre, directions / self.scale, splines, self.intercept, self.binary)

    def _refit(self, ridge: Ridge, term: Floats) -> Floats:
        """Improve one ridge, whose values were `term`, and return its new values."""
        refine(ridge, self.columns, *self._working(term), self.binary, REFIT_STEPS)
        fitted = self._term(ridge)
        self.total += fitted - term
        return fitted

    def _term(self, ridge: Ridge) -> Floats:
        return _values(ridge.coefficients, ridge.direction @ self.columns)

    def _working(self, term: Floats | float) -> tuple[Floats, Floats]:
        """What is left for one term to fit, and its weights: for log odds, by a Newton step."""
        if not self.binary:
            return self.y - self.total + term, self.weights
        p = special.expit(self.intercept + self.total)
        # This bounds the step, which would overshoot at a rare outcome.
        variance = np.maximum(p * (1 - p), np.abs(self.y - p) / 2 + 1e-4)
        return (self.y - p) / variance + term, self.weights * variance


def _values(coefficients: Floats, index: Floats) -> Floats:
    values, slopes = np.empty(len(index)), np.empty(len(index))
    evaluate(coefficients, index, values, slopes)
    return values


def _starts(columns: Floats, y: Floats, w: Floats) -> list[Floats]:
    """Directions in which y slopes or bends: two of all columns, and the best single columns."""
    pull = w * (y - w @ y / w.sum())
    bends = np.abs(columns)
    bends -= bends.mean(axis=1, keepdims=True)
    slope = columns @ pull
    bend = bends @ pull / (np.sqrt(np.vecdot(bends, bends) / len(y)) + 1e-6)
    strength = np.hypot(slope, bend)
    singles = np.arange(len(columns)) == np.argsort(-strength)[:N_COLUMN_STARTS, None]
    # Towards the principal Hessian direction (Li, 1992), which finds a pure interaction too.
    hessian = np.copysign(strength, slope)
    for _ in range(N_POWER_STEPS):
        hessian = columns @ (pull * (hessian @ columns))
        hessian /= np.linalg.norm(hessian) or 1.0
    return [slope, hessian, *singles.astype(float)]
