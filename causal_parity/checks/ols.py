"""The stages of `OLS`."""

from collections.abc import Iterator

import numpy as np

from causal_parity.stages import Stage, effect, exact
from causal_parity.trial import Trial
from pyimpl.ols import OLS, OLSResult


def ols(trial: Trial[OLS, OLSResult]) -> Iterator[Stage]:
    python, r = trial.python, trial.r
    yield exact("rows", python.n_obs, r.r_output["n_obs"])
    yield exact("columns kept", python.coefficients.notna(), r.coefficients.notna())
    # Per standard deviation of each covariate, so that no unit hides another's error.
    spread = np.r_[1, 1, np.tile(trial.data.X.std(axis=0), 1 + trial.estimator.interact)]
    yield exact("coefficients", python.coefficients * spread, r.coefficients * spread)
    yield from effect(python, r)
    yield exact("degrees of freedom", python.df, r.df)
    # The covariance of the effect's terms, in units that are free of the covariates' own.
    units = spread[1 : len(r.effect_function.coefficients) + 1]
    ours, theirs = (one.effect_function.covariance * np.outer(units, units) for one in (python, r))
    yield exact("covariance of the effect's terms", ours, theirs, scale=(1e-4 * r.estimate) ** 2)
    yield exact("row effects", python.cate, r.cate, scale=float(np.nan_to_num(r.std_error)))
