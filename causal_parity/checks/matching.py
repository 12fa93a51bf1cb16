"""The stages of `Matching`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from causal_parity.checks.matching_rules import AsInR
from causal_parity.stages import GIVEN, TOLERANCE, Level, Stage, equivalent, exact
from causal_parity.trial import Figure, Trial, reseeded
from pyimpl.learners.linear import Logit
from pyimpl.learners.scikit import as_learner
from pyimpl.matching import Matching, MatchingResult
from pyimpl.runtime import Runtime
from rbridge.learners import twin
from rbridge.wrappers.matching_defects import DEFECTS, IN_ESTIMATE, IN_MATCHES

WORST_ROUNDING = 1e-4
CAUSES = {
    "rows": IN_MATCHES,
    "matched sets": IN_MATCHES,
    "pair weights": IN_MATCHES,
    "unadjusted estimate": IN_MATCHES,
    "estimate": IN_MATCHES | IN_ESTIMATE,
    "standard error": DEFECTS,
}


def matching(trial: Trial[Matching, MatchingResult]) -> Iterator[Stage]:
    spec, python = trial.estimator, trial.python
    source, has_twin = spec.treatment_learner, True
    given: dict[str, Any] = {}
    if python.score is not None and not (trial.given or isinstance(source, Logit)):
        learner = twin(source, as_learner(source).classifies(True))
        has_twin = learner is not None
        if learner is None or not learner.exact:
            given = {"propensity": python.propensity}
    if not has_twin:
        trial.report_r(**given)

    if spec.metric == "genetic":
        fixed = spec.replace(metric=python.matrix, balance_covariates=None)
        yield from _stages(python, trial.fit_r(fixed, **given), GIVEN, trial.runtime)
        yield _balance_reached(trial, given)
    elif given:
        yield from _stages(
            python, trial.fit_r(**given) if has_twin else trial.r, GIVEN, trial.runtime
        )
        if has_twin:
            yield from trial.statistical(_score_figures)
    else:
        yield from _stages(python, trial.r, "exact", trial.runtime)


def _stages(
    python: MatchingResult, r: MatchingResult, level: Level, runtime: Runtime
) -> Iterator[Stage]:
    defects = [name for name, text in DEFECTS.items() if text in r.cautions]
    in_r = AsInR(python, defects, runtime)

    def stage(name: str, read: Callable[[Any], Any], theirs: Any, scale: float = 0) -> Stage:
        """`read` takes the figure from Python's result, or from what R's rules make of it."""
        found = exact(name, read(python), theirs, level=level, scale=scale)
        reasons = [DEFECTS[defect] for defect in defects if defect in CAUSES[name]]
        if found.verdict == "agrees" or not reasons:
            return found
        error = exact(name, read(in_r), theirs, scale=scale).error
        # R's ill-conditioned inverse cannot be repeated digit for digit, only within its error.
        rounding = min(in_r.rounding, WORST_ROUNDING) if "regression" in CAUSES[name] else 0
        if error > max(TOLERANCE, rounding):
            return found
        reasons += [f"Its rule gives its number to {error:.0e}."] * (error > TOLERANCE)
        return replace(found, verdict="explained", detail=" ".join(reasons))

    yield stage("rows", lambda fit: fit.supported, r.supported)
    if python.score is not None:
        yield exact("propensity score", python.score, r.score, level=level)
    order = np.lexsort((r.r_output["match"], r.r_output["focal"]))
    listed = [r.r_output[name][order] - 1 for name in ("focal", "match")]
    yield stage("matched sets", lambda fit: fit.sets.pairs()[:2], listed)
    yield stage("pair weights", lambda fit: fit.sets.pairs()[2], r.r_output["pair_weights"][order])
    scale = float(np.nan_to_num(python.conditional_std_error) or python.data.y.std())
    if python.estimator.bias_adjust:
        name = "unadjusted estimate"
        yield stage(name, lambda fit: fit.unadjusted_estimate, r.unadjusted_estimate, scale)
    yield stage("estimate", lambda fit: fit.estimate, r.estimate, scale)
    # After a perfect fit, a standard error is only the estimate's rounding error.
    scale = 1e-4 * abs(r.estimate)
    yield stage("standard error", lambda fit: fit.conditional_std_error, r.std_error, scale)


def _score_figures(result: MatchingResult) -> Mapping[str, Figure]:
    """How well the learner predicts: its Brier score, against that of no model at all."""
    errors = np.asarray(result.propensity) - result.data.d
    return {
        "propensity error": Figure(float(np.mean(errors**2)), float(result.data.d.var()), 0.02),
        "estimate over seeds": Figure(result.estimate, result.conditional_std_error, 0.5),
    }


def _balance_reached(trial: Trial[Matching, MatchingResult], given: Mapping[str, Any]) -> Stage:
    """Two searches find two metrics. Ours must balance no worse than GenMatch's, over seeds."""
    fits = [(trial.python, trial.r)]
    for n_seeds in trial.looks:
        for k in range(len(fits), n_seeds):
            spec = reseeded(trial.estimator, k)
            fits.append((trial.fit_python(spec, **given), trial.fit_r(spec, **given)))
        ours, theirs = np.array([[fit.balance_p_values[0] for fit in pair] for pair in fits]).T
        capped = np.minimum(ours, theirs)  # doing better is no disagreement
        stage = equivalent("smallest p-value", capped, theirs, unit=1, least_margin=0.02)
        if stage.verdict != "inconclusive":
            break
    return replace(stage, python=float(ours.mean()))
