"""Trade a little prediction error for less shrinkage.

The model with the least held-out loss is shrunk towards the mean. Two such nuisances miss the same
confounding, and an orthogonal score's bias is the product of what they miss. Shrinking less removes
that bias at first order, and raises the loss only at second order.
"""

from dataclasses import dataclass

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.learners.base import Predictor, Training
from pyimpl.learners.validation import Validated, Validation, unit_weights

N_SPARE, MAX_SLACK = 16, 0.03
MAX_STRETCH = 2


def slack(n_rows: int) -> float:
    """The share by which the loss may rise: what N_SPARE useless coefficients would cost."""
    return min(N_SPARE / n_rows, MAX_SLACK)


def stretched(fit: Validated, training: Training, validation: Validation) -> Predictor:
    """The model, spread about its mean by the largest factor whose loss is within the slack."""
    rows = validation.held_out
    weights = unit_weights(training)[rows]
    centre = float(np.average(fit.held_out, weights=weights))
    spread, y = fit.held_out - centre, training.y[rows] - centre
    if not (squares := weights @ spread**2):
        return fit.model
    slope = weights @ (spread * y) / squares
    least = weights @ (y - slope * spread) ** 2
    factor = slope + np.sqrt(slack(len(training.y)) * least / squares)
    return _Stretched(fit.model, centre, float(np.clip(factor, 1, MAX_STRETCH)))


@dataclass(frozen=True)
class _Stretched:
    model: Predictor
    centre: float
    factor: float

    def predict(self, X: Floats) -> Floats:
        return self.centre + self.factor * (self.model.predict(X) - self.centre)
