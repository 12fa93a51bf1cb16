"""A fit, step by step: the score, the metric, the matches, the effects and their variance."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyimpl import logistic
from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.matching import propensity, variance
from pyimpl.matching.effects import Effects, adjusted_outcomes
from pyimpl.matching.estimator import Matching
from pyimpl.matching.result import MatchingResult, require_matches
from pyimpl.matching.search import Index
from pyimpl.matching.sets import MatchSets
from pyimpl.matching.space import Space
from pyimpl.runtime import Runtime


def fit(spec: Matching, data: Data, given_score: Any, runtime: Runtime) -> MatchingResult:
    """Estimate from a specification that has passed its checks."""
    score, model = None, None
    if spec.score_scale is not None:
        score, model = propensity.fit(spec, data, given_score, runtime)
    space = Space(spec, data, score)
    if spec.metric != "genetic":
        return estimate(space, model, runtime)
    from pyimpl.matching import genetic

    matrix, p_values = genetic.search(Index(space, runtime))
    result = estimate(Space(spec, data, score, matrix), model, runtime)
    return replace(result, balance_p_values=tuple(p_values.tolist()))


def estimate(space: Space, model: logistic.LogitModel | None, runtime: Runtime) -> MatchingResult:
    """Match in a given space. `model` is the logit behind its score, if there is one."""
    spec, data, index = space.spec, space.data, Index(space, runtime)
    sets = index.match()
    require_matches(spec, len(sets.focal))

    y, outcomes = data.y - data.y.mean(), compared_outcomes(space, sets, runtime)
    effects = Effects.of(sets, space.treated, outcomes)
    unadjusted = effects.estimate
    if spec.bias_adjust:
        signed = np.where(space.treated, y, -y)
        own = effects.weights @ signed[sets.focal]
        unadjusted = float((own + sets.reuse @ signed) / effects.weights.sum())

    conditional = total = np.nan
    cautions = _logit_cautions(model, data) + _outlier_cautions(space)
    if len(sets.focal) < 2 or np.bincount(space.treated[space.supported]).min() < 2:
        cautions += ["There is no standard error: it takes two rows in each arm, and two matched."]
    else:
        conditional = total = variance.conditional(index, sets, effects, y)
        if model is not None and spec.allows_for_score(data):
            if spec.bias_adjust:  # noise that the regression explains is not in the estimate
                adjusted = np.where(space.treated, outcomes[1], outcomes[0])
                total = variance.conditional(index, sets, effects, adjusted)
            total = variance.with_estimated_score(total, index, sets, effects, outcomes, model)
    return MatchingResult.build(
        estimator=spec,
        data=data,
        estimate=effects.estimate,
        std_error=float(np.sqrt(total)),
        conditional_std_error=float(np.sqrt(conditional)),
        unadjusted_estimate=unadjusted,
        sets=sets,
        supported=space.supported,
        score=space.score,
        matrix=space.matrix,
        cautions=tuple(cautions),
    )


def compared_outcomes(space: Space, sets: MatchSets, runtime: Runtime) -> Floats:
    """Row g is the outcome as it is compared with matches from arm g."""
    y = space.data.y - space.data.y.mean()
    if not space.spec.bias_adjust:
        return np.array([y, y])
    return adjusted_outcomes(sets, space.treated, y, *bias_design(space), runtime)


def bias_design(space: Space) -> tuple[Floats, list[str]]:
    """The columns of the bias adjustment, and their names."""
    if space.spec.bias_covariates is None:
        return space.columns.T, space.layout.names
    design = space.data.design(space.spec.bias_covariates)
    return design.X, list(design.names)


def _logit_cautions(model: logistic.LogitModel | None, data: Data) -> list[str]:
    if model is None or model.converged:
        return []
    return [
        f"The logit for {data.treatment!r} did not converge: some covariates all but determine it."
    ]


def _outlier_cautions(space: Space) -> list[str]:
    """Such as a missing value coded 999999, which standardising turns into the only difference."""
    first = int(space.score is not None)
    columns, names = space.columns[first:], space.layout.names[first:]
    sample = np.sort(columns[:, :: 1 + columns.shape[1] // 500])
    tenth = sample.shape[1] // 10
    middle = sample[:, -1 - tenth] - sample[:, tenth]
    return [
        f"Extreme values of {name!r} inflate its standard deviation so much that matching hardly "
        "tells its other values apart. Check them, or transform the column."
        for name, column, width, is_exact in zip(
            names, columns, middle, space.layout.exact[first:], strict=True
        )
        if not is_exact and 0 < width < 0.02 * column.std()
    ]
