"""The regression of a noisy signal of the effect on the covariates."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pyimpl import inference
from pyimpl.arrays import Floats
from pyimpl.crossfit import Nuisance
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.folds import Folds
from pyimpl.learners.forest import Forest
from pyimpl.learners.lasso import Lasso
from pyimpl.learners.pursuit import ProjectionPursuit
from pyimpl.learners.scikit import LearnerLike
from pyimpl.learners.stack import Stack

# The signal is mostly noise, so the members are smoother than those for an outcome.
FINAL_LEARNER = Stack(
    learners=(
        Lasso(penalty="lambda.min", n_penalties=20, min_ratio=0.01),
        Forest(n_trees=40, mtry_ratio=0.5, min_bucket=15, sample_fraction=0.5, max_bins=256),
        ProjectionPursuit(),
    ),
    undersmooth=False,
)
# The mean square of the calibration's t statistic when the effect is constant. It is not 1,
# because each fold helps to predict the folds that predict it.
CHANCE = 2


def final_stage(
    learner: LearnerLike,
    data: Data,
    X: Floats,
    signal: Floats,
    weights: Floats | None,
    arm: int | None = None,
) -> Nuisance:
    """The problem of learning the effect, from all rows or from those of one `arm`."""
    effect = Nuisance.of("the effect", learner, data, X, signal, arm)
    if effect.learner.classifies(False):
        raise InputError(
            f"final_learner must be a regression, and {learner!r} predicts probabilities."
        )
    return replace(effect, binary=False, weights=weights)


def shrink(effect: Nuisance, predictions: Floats, folds: Folds) -> tuple[float, float, Floats]:
    """The mean effect, the share of the predicted variation that holds up, and that variation.

    The share is the out-of-fold calibration slope, at most 1, times James and Stein's factor.
    Ranks instrument the slope, or a few extreme rows of a skewed outcome would decide it.
    """
    w = np.ones(len(predictions)) if effect.weights is None else effect.weights
    totals, sizes = (np.bincount(folds.cells, part) for part in (w * effect.y, w))
    trained_level = ((totals.sum() - totals) / (sizes.sum() - sizes))[folds.cells]
    deviations, level = predictions - trained_level, float(totals.sum() / sizes.sum())
    ranks = pd.Series(deviations).rank().to_numpy()
    instrument = w * (ranks - np.average(ranks, weights=w))
    gain, spread = float(instrument @ (effect.y - level)), float(instrument @ deviations)
    if gain <= 0 or spread <= 0:
        return level, 0.0, deviations
    slope = gain / spread
    errors = instrument * (effect.y - level - slope * deviations)
    doubt = CHANCE * inference.variance(errors, effect.clusters) / gain**2
    return level, min(slope, 1) * max(1 - doubt, 0), deviations
