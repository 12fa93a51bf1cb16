"""Effect functions for new rows. A fit stores no learner: each is trained on first use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.crossfit import Nuisance, beside, is_featureless
from pyimpl.learners.base import Predictor
from pyimpl.learners.validation import Constant
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime, single_threaded_blas


@dataclass(frozen=True, eq=False)
class OnAllRows:
    """A nuisance learned from every row."""

    nuisance: Nuisance
    seed: int
    runtime: Runtime

    def predict(self, X: Floats) -> Floats:
        with single_threaded_blas():
            return self._trained.predict(np.asfortranarray(X)) if len(X) else np.empty(0)

    @cached_property
    def _trained(self) -> Predictor:
        rows, stream = np.arange(len(self.nuisance.y)), RStream.seeded(self.seed)
        training = self.nuisance.training(rows, stream, self.runtime)
        if is_featureless(training):
            return Constant(float(np.average(training.y, weights=training.weights)))
        return self.nuisance.learner.fit(training)


@dataclass(frozen=True)
class Switched:
    """One model of the covariates and the treatment, with the treatment on less with it off."""

    outcome: Predictor

    def predict(self, X: Floats) -> Floats:
        return self.outcome.predict(beside(X, 1.0)) - self.outcome.predict(beside(X, 0.0))


@dataclass(frozen=True)
class Difference:
    control: Predictor
    treated: Predictor

    def predict(self, X: Floats) -> Floats:
        return self.treated.predict(X) - self.control.predict(X)


@dataclass(frozen=True)
class Crossed:
    """The two arms' models of the effect, blended by the propensity."""

    control: Predictor
    treated: Predictor
    propensity: Predictor

    def predict(self, X: Floats) -> Floats:
        return crossed(self.control.predict(X), self.treated.predict(X), self.propensity.predict(X))


@dataclass(frozen=True)
class Shrunk:
    """A model that keeps only a `share` of its deviations from `level`."""

    model: Predictor
    level: float
    share: float

    def predict(self, X: Floats) -> Floats:
        if not self.share:
            return np.full(len(X), self.level)
        return self.level + self.share * (self.model.predict(X) - self.level)


def crossed(control: Floats, treated: Floats, propensity: Floats) -> Floats:
    """Where most rows are treated, trust the controls' effects: the treated imputed them."""
    return propensity * control + (1 - propensity) * treated
