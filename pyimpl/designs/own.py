"""A design made from the user's own data, with a known effect planted in it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from pyimpl.arrays import Floats
from pyimpl.crossfit import Nuisance
from pyimpl.data import Data, is_binary
from pyimpl.designs.base import Draw, Entropy
from pyimpl.errors import InputError
from pyimpl.estimator import require_arms, require_per_row
from pyimpl.learners.forest import Forest
from pyimpl.learners.scikit import LearnerLike
from pyimpl.options import Clip, Estimand, Options, Range, conform
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime

# Large nodes, so that the functions describe the population and do not memorise its rows.
SMOOTH_FOREST = Forest(min_node_size=50)


@dataclass(frozen=True)
class _Population:
    propensity: Floats
    baseline: Floats
    cate: Floats
    residuals: Floats


class PlantedEffect(Options):
    """Your covariates, with treatment and outcome drawn anew from models fitted to your data.

    `effect` is a number, or a function from your table to each row's effect. A draw takes `n` of
    your rows without replacement (by default all), since twins would flatter flexible methods.
    Its noise is resampled from your controls' residuals, and a 0/1 outcome stays 0/1.
    """

    data: Data
    effect: float | Callable[[Any], Any] = 0.0
    n: Annotated[int, Range(4)] | None = None
    outcome_learner: LearnerLike = SMOOTH_FOREST
    treatment_learner: LearnerLike = SMOOTH_FOREST
    clip: Clip = 0.01

    def _validate(self) -> None:
        data = self.data
        if data.weights is not None or data.cluster_names or data.instrument_names:
            raise InputError("PlantedEffect cannot honour weights, clusters or instruments.")
        if len(data.treatment_names) > 1 or not data.names:
            raise InputError("PlantedEffect needs one treatment and at least one covariate.")
        require_arms(data.treatment, data.d, 10)
        if self.n is not None and self.n > data.n_obs:
            raise InputError(f"PlantedEffect: n={self.n}, but the data have {data.n_obs} rows.")

    def draw(self, seed: int | Sequence[int] = 0) -> Draw:
        """A sample under your own column names. Each seed, or list of seeds, has its own."""
        random = np.random.default_rng(conform(seed, Entropy | tuple[Entropy, ...], "seed"))
        data, population = self.data, self._population
        rows = np.sort(random.choice(data.n_obs, self.n or data.n_obs, replace=False))
        e, baseline = population.propensity[rows], population.baseline[rows]
        d = (random.random(len(rows)) < e).astype(float)
        mean = baseline + d * population.cate[rows]
        frame = data.frame.iloc[rows].copy()
        frame[data.treatment] = d
        if is_binary(data.y):
            frame[data.outcome] = (random.random(len(rows)) < mean).astype(float)
        else:
            frame[data.outcome] = mean + random.choice(population.residuals, len(rows))
        return Draw(Data(frame, **data.roles()), population.cate[rows], e, baseline, self.truth)

    @cached_property
    def truth(self) -> Mapping[Estimand, float]:
        """The ATE, ATT and ATC over all your rows."""
        cate, e = self._population.cate, self._population.propensity
        weights: dict[Estimand, Floats] = {"ATE": np.ones(len(e)), "ATT": e, "ATC": 1 - e}
        return {name: float(np.average(cate, weights=w)) for name, w in weights.items()}

    @cached_property
    def _population(self) -> _Population:
        data, controls = self.data, self.data.d == 0
        planted = self.effect(data.frame.copy()) if callable(self.effect) else self.effect
        cate = require_per_row(data, planted, "PlantedEffect: effect")
        if cate is None:
            raise InputError("PlantedEffect: effect must return each row's effect; got None.")
        propensity = self._learn("the treatment", self.treatment_learner, data.d)
        baseline = self._learn("the outcome", self.outcome_learner, data.y, arm=0)
        if is_binary(data.y):  # make room for the effect, so that it is the one asked for
            if np.abs(cate).max() > 1:
                raise InputError("PlantedEffect: on a 0/1 outcome, effect must lie from -1 to 1.")
            baseline = np.clip(baseline, np.maximum(0, -cate), np.minimum(1, 1 - cate))
        residuals = (data.y - baseline)[controls]
        return _Population(
            np.clip(propensity, self.clip, 1 - self.clip),
            baseline,
            cate,
            residuals - residuals.mean(),
        )

    def _learn(self, name: str, learner: LearnerLike, y: Floats, arm: int | None = None) -> Floats:
        nuisance = Nuisance.of(name, learner, self.data, self.data.X, y, arm)
        nuisance.check()
        training = nuisance.training(np.arange(len(y)), RStream.seeded(0), Runtime.of(None))
        return nuisance.learner.fit_predict(training, self.data.X)
