"""What a learner is: options that turn training rows into predictions."""

from dataclasses import dataclass
from typing import Literal, Protocol

from pyimpl.arrays import Floats, Ints
from pyimpl.options import Options
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime


@dataclass(frozen=True)
class Training:
    """The rows that a learner may see. If `binary`, it predicts the probability that y is 1.

    All its randomness comes from `stream`, and all its threads from `runtime`.
    """

    X: Floats
    y: Floats
    binary: bool
    weights: Floats | None
    stream: RStream
    runtime: Runtime
    clusters: Ints | None = None  # a code per row; inner folds keep each cluster whole


class Predictor(Protocol):
    """A fitted learner. Implementations are picklable classes."""

    def predict(self, X: Floats) -> Floats:
        """The mean of y at each row of `X`."""


class Learner(Options):
    """An immutable specification of a prediction method."""

    def fit(self, training: Training) -> Predictor:
        """A model that can predict any rows later."""
        raise NotImplementedError

    def fit_predict(self, training: Training, X: Floats) -> Floats:
        """Predictions for `X`. Override it where no model needs to be stored."""
        return self.fit(training).predict(X)

    def classifies(self, by_default: bool) -> bool:
        """Whether it models a probability, given whether a learner that can do both would."""
        return by_default

    def check_columns(self, n_columns: int) -> None:
        """Refuse options that do not fit this many covariates."""

    def takes_missing(self) -> bool:
        """Whether `X` may hold NaN."""
        return False

    def takes_weights(self) -> bool:
        """Whether it honours `Training.weights`."""
        return True


class FlexibleLearner(Learner):
    """A learner that regresses or classifies; by default it classifies a 0/1 target."""

    task: Literal["auto", "regression", "classification"] = "auto"

    def classifies(self, by_default: bool) -> bool:
        return by_default if self.task == "auto" else self.task == "classification"
