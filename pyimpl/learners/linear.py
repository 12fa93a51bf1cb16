"""The parametric learners."""

from pyimpl import logistic, regression
from pyimpl.learners.base import Learner, Predictor, Training


class Linear(Learner):
    """Least squares with an intercept, as R's `lm`."""

    def fit(self, training: Training) -> Predictor:
        return regression.least_squares(training.X, training.y, training.weights, training.runtime)

    def classifies(self, by_default: bool) -> bool:
        return False


class Logit(Learner):
    """Unpenalised logistic regression with an intercept, as R's `glm`."""

    def fit(self, training: Training) -> Predictor:
        return logistic.logit(training.X, training.y, training.weights, training.runtime)

    def classifies(self, by_default: bool) -> bool:
        return True
