"""How well predicted effects hold up on rows that the fit has not seen."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pyimpl import regression, sandwich
from pyimpl.errors import InputError
from pyimpl.heterogeneity.evidence import has_same_rows, held_out, judge, predict_unseen
from pyimpl.heterogeneity.tables import inference_table
from pyimpl.options import Fraction, conform

if TYPE_CHECKING:
    from pyimpl.varying import RowEffects

ROUNDING = 1e-12


def calibration(
    result: "RowEffects", *, level: float = 0.95, evaluation: "RowEffects | None" = None
) -> pd.DataFrame:
    """Slopes of the true effect on the mean prediction, and on each row's deviation from it.

    Both are 1 for a calibrated fit. The p-values are one-sided, and a small one for
    "differential" shows that effects vary. A causal forest uses its out-of-bag effects, as grf
    does. Predictions that do not vary get a slope of 0 and a p-value of 1.
    """
    from pyimpl.causal_forest import CausalForestResult

    conform(level, Fraction, "level")
    if isinstance(result, CausalForestResult) and evaluation is None:
        predicted, evidence = result.cate, result.evidence
    else:
        predicted, evidence = held_out(result, evaluation)
    mean = np.average(predicted, weights=evidence.weights)
    deviations = (predicted - mean) * (np.ptp(predicted) > ROUNDING * abs(mean))
    terms = np.column_stack([np.full(len(predicted), mean), deviations])
    terms *= evidence.d_residuals[:, None]
    problem = (lambda rows: terms[rows].copy()), evidence.y_residuals, evidence.weights
    fit = regression.solve(*problem)
    covariance, df = sandwich.covariance(
        *problem, evidence.clusters, fit, np.eye(2), "HC3", regression.SERIAL
    )
    std_error = np.where(fit.kept, np.sqrt(np.diag(covariance)), np.inf)
    table = inference_table(fit.coefficients, std_error, level, df, one_sided=True)
    table["p_value"] = table["p_value"].where(fit.kept, 1.0)
    return table.set_axis(pd.Index(["mean", "differential"], name="prediction"))


def r_loss(
    result: "RowEffects", *rivals: "RowEffects", evaluation: "RowEffects | None" = None
) -> pd.DataFrame:
    """The held-out mean of (y − m(x) − (d − e(x)) τ(x))² for each fit, and for a constant effect.

    Lower is better. All share the first fit's m and e, or those of `evaluation`. `excess` is
    the distance from the best, and `std_error` is that of the distance.
    """
    other = judge(result, evaluation)
    for rival in rivals:
        if not has_same_rows(result.data, judge(rival, None).data):
            raise InputError("r_loss compares fits to the same rows, and these have other rows.")
    fits = [result, *rivals]
    predictions = [predict_unseen(fit, other, n_halves=2) for fit in fits]
    # A row that some refit had to see, for its rare category, has no prediction from it.
    judged = np.flatnonzero(np.isfinite(predictions).all(axis=0))
    evidence = other.evidence.take(judged)
    u, v, w = evidence.y_residuals, evidence.d_residuals, evidence.weights
    losses = [(u - v * effects[judged]) ** 2 for effects in predictions]
    # The constant of each row is the best one for the other rows, or clusters.
    uv, vv = (np.bincount(evidence.units, w * v * part) for part in (u, v))
    losses.append((u - v * ((uv.sum() - uv) / (vv.sum() - vv))[evidence.units]) ** 2)
    means = [evidence.mean(loss)[0] for loss in losses]
    excess = [evidence.mean(loss - losses[int(np.argmin(means))]) for loss in losses]
    names = pd.Index([*(repr(fit.estimator) for fit in fits), "constant effect"], name="fit")
    return pd.DataFrame(np.c_[means, excess], names, ["r_loss", "excess", "std_error"])
