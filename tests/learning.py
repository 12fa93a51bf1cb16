"""Fit one learner alone, and the data on which to try it."""

import numpy as np

from pyimpl.learners.base import Training
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime, single_threaded_blas


def fit(learner, X, y, *, binary=False, weights=None, clusters=None, seed=0, n_jobs=1):
    rows = np.asfortranarray(X, dtype=float), np.asarray(y, dtype=float)
    with single_threaded_blas():
        stream, runtime = RStream.seeded(seed), Runtime(n_jobs)
        return learner.fit(Training(*rows, binary, weights, stream, runtime, clusters))


def draw(mean, n_rows, n_columns, *, binary=False, seed=0):
    """Normal covariates, and a target with this mean (or log odds) and noise of variance 1."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns))
    if binary:
        return X, (mean(X) + random.logistic(size=n_rows) > 0).astype(float)
    return X, mean(X) + random.normal(size=n_rows)


def unexplained(learner, mean, n_rows, n_columns, *, binary=False):
    """The squared error on new rows, as a share of the true mean's variance."""
    model = fit(learner, *draw(mean, n_rows, n_columns, binary=binary), binary=binary)
    X = draw(mean, 2000, n_columns, seed=1)[0]
    truth = 1 / (1 + np.exp(-mean(X))) if binary else mean(X)
    return np.mean((model.predict(X) - truth) ** 2) / truth.var()
