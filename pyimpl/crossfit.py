"""Out-of-fold predictions: the one cross-fitting routine."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.data import Data, is_binary
from pyimpl.distribute import distribute
from pyimpl.errors import InputError
from pyimpl.folds import Folds
from pyimpl.learners import linear_folds
from pyimpl.learners.base import Learner, Training
from pyimpl.learners.linear import Linear, Logit
from pyimpl.learners.scikit import LearnerLike, as_learner
from pyimpl.rstream import RStream
from pyimpl.runtime import Item, Runtime, Value

MIN_BATCHED_ROWS = 1000  # in a cell: with fewer, `linear_folds` saves nothing


@dataclass(frozen=True, kw_only=True, eq=False)
class Nuisance:
    """The mean of `y` given `X`, learned from the `rows` in this mask and predicted for all.

    With `scenarios`, it is predicted at each of these versions of `X`, and has a column for each.
    """

    name: str
    learner: Learner
    X: Floats
    y: Floats
    binary: bool
    rows: Bools | None = None
    weights: Floats | None = None
    clusters: Ints | None = None  # as `Data.clusters`
    scenarios: Sequence[Floats] = ()

    @classmethod
    def of(
        cls,
        name: str,
        learner: LearnerLike,
        data: Data,
        X: Floats,
        y: Floats,
        arm: int | None = None,
    ) -> Self:
        """With the weights and clusters of `data`, from all its rows or from those of one `arm`."""
        ours = as_learner(learner)
        return cls(
            name=name,
            learner=ours,
            X=X,
            y=y,
            binary=ours.classifies(is_binary(y)),
            rows=None if arm is None else data.d == arm,
            weights=data.weights,
            clusters=data.clusters,
        )

    def pooled(self, arms: Floats) -> Self:
        """One model of all rows with their arm as a covariate, predicted in each arm."""
        scenarios = (beside(self.X, 0.0), beside(self.X, 1.0))
        return replace(self, X=beside(self.X, arms), rows=None, scenarios=scenarios)

    def check(self) -> None:
        """Refuse a learner that does not suit the target or the data."""
        self.learner.check_columns(self.X.shape[1])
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
        codes = self.clusters[rows, 0] if self.clusters is not None and self.clusters.size else None
        return Training(
            take_rows(self.X, rows), self.y[rows], self.binary, weights, stream, runtime, codes
        )

    def error(self, predictions: Floats) -> float:
        """The root mean squared error on the rows that it describes."""
        rows = ~np.isnan(predictions) & (True if self.rows is None else self.rows)
        weights = None if self.weights is None else self.weights[rows]
        return float(np.sqrt(np.average((self.y - predictions)[rows] ** 2, weights=weights)))


@dataclass(frozen=True)
class Job:
    """A nuisance on one split, with a random stream for each cell that is to be predicted.

    In each fold, the job `then` learns this one's fitted values, and gives a second column.
    """

    nuisance: Nuisance
    folds: Folds
    streams: Sequence[RStream]
    then: "Job | None" = None

    @property
    def shape(self) -> tuple[int, ...]:
        """That of its predictions."""
        n_rows, n_columns = len(self.nuisance.y), 2 if self.then else len(self.nuisance.scenarios)
        return (n_rows, n_columns) if n_columns else (n_rows,)


Shared: TypeAlias = tuple[Sequence[Job], Runtime]
Piece: TypeAlias = tuple[int, int]  # a job's position, and a cell


def cross_fit(jobs: Sequence[Job], runtime: Runtime) -> list[Floats]:
    """For each job, every row's prediction from the rows outside its fold.

    All folds of all jobs run side by side: on the runtime's Dask cluster if it has one, and
    otherwise through joblib, on threads unless `joblib.parallel_config` chose another backend.
    """
    runtime = replace(runtime, n_jobs=1) if _is_quick(jobs) else runtime
    done: dict[Piece, Floats] = {}
    for _, values in _side_by_side(_predict_batch, jobs, _linear_batches(jobs), runtime):
        done |= values
    pieces = [
        (position, cell)
        for position, job in enumerate(jobs)
        for cell in range(len(job.streams))
        if len(job.folds.test(cell)) and (position, cell) not in done
    ]
    done |= _side_by_side(_predict_cell, jobs, pieces, runtime)
    predictions = [np.full(job.shape, np.nan) for job in jobs]
    for (position, cell), fitted in done.items():
        predictions[position][jobs[position].folds.test(cell)] = fitted
    return predictions


def _side_by_side(
    function: Callable[[Shared, Item], Value],
    jobs: Sequence[Job],
    items: Sequence[Item],
    runtime: Runtime,
) -> list[tuple[Item, Value]]:
    if not items:
        return []
    n_workers = min(runtime.n_jobs, len(items))
    share = Runtime(1 if runtime.client else runtime.n_jobs // n_workers)
    values = distribute(function, (jobs, share), items, n_workers, runtime.client, "threads")
    return runtime.collect(values, len(items), "Cross-fitting")


def _is_linear(job: Job) -> bool:
    return type(job.nuisance.learner) in (Linear, Logit)  # a subclass may fit otherwise


def _is_quick(jobs: Sequence[Job]) -> bool:
    """Whether all is done before joblib, which polls every 10 ms, would have paid for itself."""
    n_values = sum(job.nuisance.X.size * len(job.streams) for job in jobs)
    return all(map(_is_linear, jobs)) and n_values < 6_000_000


def _linear_batches(jobs: Sequence[Job]) -> list[list[int]]:
    """The positions of linear jobs with the same covariates and split, if its cells are large."""
    batches = defaultdict(list)
    for position, job in enumerate(jobs):
        X = job.nuisance.X
        is_large = len(X) >= job.folds.n_cells * max(X.shape[1], MIN_BATCHED_ROWS)
        if _is_linear(job) and is_large and X.size and len(job.shape) == 1:
            batches[id(X), job.folds].append(position)
    return list(batches.values())


def _predict_batch(shared: Shared, batch: list[int]) -> dict[Piece, Floats]:
    jobs, runtime = shared
    first, nuisances = jobs[batch[0]], [jobs[position].nuisance for position in batch]
    fitted = linear_folds.predict_cells(nuisances, first.folds, len(first.streams), runtime)
    return {
        (position, cell): values
        for position, cells in zip(batch, fitted, strict=True)
        for cell, values in enumerate(cells)
        if values is not None
    }


def take_rows(X: Floats, rows: Ints) -> Floats:
    """`X[rows]`, kept column-major."""
    return np.take(X.T, rows, axis=1).T


def beside(X: Floats, d: Floats | float) -> Floats:
    """`X` with the treatment as its last column."""
    joined = np.empty((len(X), X.shape[1] + 1), order="F")
    joined[:, :-1], joined[:, -1] = X, d
    return joined


def is_featureless(training: Training) -> bool:
    """Whether the mean is all there is to learn. Some learners fail on such rows."""
    return bool(training.y.min() == training.y.max()) or not training.X.shape[1]


def _predict_cell(shared: Shared, piece: Piece) -> Floats:
    (jobs, runtime), (position, cell) = shared, piece
    job, test = jobs[position], jobs[position].folds.test(cell)
    if job.then is None:
        return _predict_rows(job, cell, test, runtime)
    fitted = _predict_rows(job, cell, np.arange(job.shape[0]), runtime)
    then = replace(job.then, nuisance=replace(job.then.nuisance, y=fitted))
    return np.column_stack([fitted[test], _predict_rows(then, cell, test, runtime)])


def _predict_rows(job: Job, cell: int, rows: Ints, runtime: Runtime) -> Floats:
    """Learn from the training rows of a cell, and predict `rows`."""
    nuisance, stream = job.nuisance, deepcopy(job.streams[cell])  # Dask may run a piece twice
    training = nuisance.training(job.folds.train(cell), stream, runtime)
    shape = (len(rows), len(nuisance.scenarios)) if nuisance.scenarios else (len(rows),)
    if is_featureless(training):
        return np.full(shape, np.average(training.y, weights=training.weights))
    parts = [take_rows(X, rows) for X in nuisance.scenarios or [nuisance.X]]
    stacked = parts[0] if len(parts) == 1 else np.asfortranarray(np.vstack(parts))
    values = nuisance.learner.fit_predict(training, stacked)
    if not np.isfinite(values).all():
        raise InputError(f"{nuisance.learner!r} predicted a non-number for {nuisance.name}.")
    return values.reshape(shape, order="F")
