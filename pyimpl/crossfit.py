"""Out-of-fold predictions: the one cross-fitting routine."""

from collections.abc import Sequence
from dataclasses import dataclass

import joblib
import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.data import is_binary
from pyimpl.errors import InputError
from pyimpl.folds import Folds
from pyimpl.learners.base import Learner, Training
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime


@dataclass(frozen=True, kw_only=True, eq=False)
class Nuisance:
    """The mean of `y` given `X`, learned from the `rows` in this mask and predicted for all."""

    name: str
    learner: Learner
    X: Floats
    y: Floats
    binary: bool
    rows: Bools | None = None
    weights: Floats | None = None

    def check(self) -> None:
        """Refuse a learner that does not suit the target or the data."""
        problems = {
            "it predicts probabilities, and the target is not 0/1": (
                self.binary and not is_binary(self.y)
            ),
            "it takes no weights": self.weights is not None and not self.learner.takes_weights(),
            "it takes no missing covariates": (
                np.isnan(self.X.sum()) and not self.learner.takes_missing()
            ),
        }
        for problem, is_present in problems.items():
            if is_present:
                raise InputError(
                    f"{self.learner!r} cannot learn {self.name}: {problem}. Choose another learner."
                )

    def training(self, rows: Ints, stream: RStream, runtime: Runtime) -> Training:
        """What the learner sees of these rows."""
        if self.rows is not None:
            rows = rows[self.rows[rows]]
        if not len(rows):
            raise InputError(
                f"A fold leaves no row to learn {self.name} from. "
                "Use fewer folds, stratified folds, or more data."
            )
        weights = None if self.weights is None else self.weights[rows]
        return Training(
            take_rows(self.X, rows), self.y[rows], self.binary, weights, stream, runtime
        )

    def error(self, predictions: Floats) -> float:
        """The root mean squared error on the rows that it describes."""
        rows = ~np.isnan(predictions) & (True if self.rows is None else self.rows)
        weights = None if self.weights is None else self.weights[rows]
        return float(np.sqrt(np.average((self.y - predictions)[rows] ** 2, weights=weights)))


@dataclass(frozen=True)
class Job:
    """A nuisance on one split, with a random stream for each cell that is to be predicted."""

    nuisance: Nuisance
    folds: Folds
    streams: Sequence[RStream]


def cross_fit(jobs: Sequence[Job], runtime: Runtime) -> list[Floats]:
    """For each job, every row's prediction from the rows outside its fold.

    All folds of all jobs run side by side through joblib: on threads, unless the caller has
    chosen another backend with `joblib.parallel_config`.
    """
    pieces = [
        (position, cell, stream)
        for position, job in enumerate(jobs)
        for cell, stream in enumerate(job.streams)
        if len(job.folds.test(cell))
    ]
    n_workers = max(1, min(runtime.n_jobs, len(pieces)))
    share = Runtime(runtime.n_jobs // n_workers)
    fitted = joblib.Parallel(
        n_workers, prefer="threads", return_as="generator", pre_dispatch="all"
    )(
        joblib.delayed(_predict_cell)(jobs[position].nuisance, jobs[position].folds, cell, s, share)
        for position, cell, s in pieces
    )
    predictions = [np.full(len(job.nuisance.y), np.nan) for job in jobs]
    results = runtime.collect(fitted, len(pieces), "Cross-fitting")
    for (position, cell, _), values in zip(pieces, results, strict=True):
        predictions[position][jobs[position].folds.test(cell)] = values
    return predictions


def take_rows(X: Floats, rows: Ints) -> Floats:
    """`X[rows]`, kept column-major."""
    return np.take(X.T, rows, axis=1).T


def _predict_cell(
    nuisance: Nuisance, folds: Folds, cell: int, stream: RStream, runtime: Runtime
) -> Floats:
    training, test = nuisance.training(folds.train(cell), stream, runtime), folds.test(cell)
    if training.y.min() == training.y.max() or not training.X.shape[1]:
        return np.full(len(test), np.average(training.y, weights=training.weights))
    values = nuisance.learner.fit_predict(training, take_rows(nuisance.X, test))
    if not np.isfinite(values).all():
        raise InputError(f"{nuisance.learner!r} predicted a non-number for {nuisance.name}.")
    return values
