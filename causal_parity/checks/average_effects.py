"""The stages of `DifferenceInMeans`, `DoubleSelection` and the estimators of `pyimpl.weighting`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import rbridge
from causal_parity.stages import GIVEN, Level, Stage, effect, exact
from causal_parity.trial import Figure, Trial
from pyimpl.crossfit import Nuisance
from pyimpl.difference import DifferenceInMeans, DifferenceResult
from pyimpl.double_selection import DoubleSelection, DoubleSelectionResult
from pyimpl.inference import cluster_totals
from pyimpl.learners.smoother import leave_one_out
from pyimpl.weighting import IPW, TMLEResult, WeightingResult
from pyimpl.weighting.kernel import KernelRegression, KernelResult
from pyimpl.weighting.models import is_learned
from rbridge.learners import twin
from rbridge.wrappers.tmle import UNEQUAL_CLUSTERS
from rbridge.wrappers.weighting import ipw_by_equations

# Two searches for a bandwidth count as equally good within this share of R's error.
BANDWIDTH_MARGIN = 0.05
WEIGHTIT_NOISE = 1e-6


def difference_in_means(trial: Trial[DifferenceInMeans, DifferenceResult]) -> Iterator[Stage]:
    python, r = trial.python, trial.r
    yield exact("rows", python.n_obs, r.r_output["nobs"])
    yield from effect(python, r)
    yield exact("degrees of freedom", python.df, r.df)


def double_selection(trial: Trial[DoubleSelection, DoubleSelectionResult]) -> Iterator[Stage]:
    python, r = trial.python, trial.r
    yield exact("rows", python.n_obs, r.r_output["n_obs"])
    yield exact("selected covariates", python.is_selected, r.is_selected)
    yield from effect(python, r)


def model_based(trial: Trial[Any, Any]) -> Iterator[Stage]:
    """`IPW`, `AIPW`, `PlugIn` and `TMLE`."""
    models = _Models(trial)
    yield from models.stages()
    if not models.random:
        for stage in _inference(trial.python, trial.r, models.level):
            yield _weightits_rounding(stage, trial) or stage
        return
    yield from _inference(trial.fit_python(predictions=models.from_r()), trial.r, GIVEN)
    yield from trial.statistical(models.figures, models.refit)


def kernel_regression(trial: Trial[KernelRegression, KernelResult]) -> Iterator[Stage]:
    estimator, data, models = trial.estimator, trial.data, _Models(trial)
    yield from models.stages()
    r, is_searched = trial.r, estimator.bandwidth is None and "bandwidths" not in trial.given
    python = trial.fit_python(predictions=models.from_r()) if models.random else trial.python
    level = GIVEN if models.random or is_searched else models.level
    X = data.X if python.propensity is None else python.propensity[:, None]

    def errors(result: KernelResult) -> list[float]:
        """Each arm's leave-one-out mean squared error, at the result's bandwidths."""
        return [
            leave_one_out(X[rows], data.y[rows], widths, np.arange(len(rows)), trial.runtime)[0]
            for arm, widths in zip(estimator.arms, result.bandwidths.to_numpy().T, strict=True)
            for rows in [np.flatnonzero(data.d == arm)]
        ]

    if is_searched:
        for arm, ours, theirs in zip(
            r.bandwidths, errors(python), r.r_output["error"], strict=True
        ):
            yield _as_good(f"bandwidths, {arm}", ours, theirs)
        python = trial.fit_python(predictions=models.from_r(), bandwidths=r.bandwidths)
    else:
        yield exact("bandwidths", python.bandwidths / r.bandwidths, np.ones(r.bandwidths.shape))
    yield exact("leave-one-out error", errors(r), r.r_output["error"], level=level)
    yield exact("weights", python.outcome_weights, r.outcome_weights, level=level)
    yield from _inference(python, r, level)
    if models.random:
        yield from trial.statistical(models.figures, models.refit)


class _Models:
    """The working models of a comparison, sorted by what R can do with them."""

    def __init__(self, trial: Trial[Any, Any]) -> None:
        self.trial, self.given = trial, dict(trial.given.get("predictions") or {})
        plan = trial.estimator.plan(trial.data, self.given)
        self.fitted = {name: part for name, part in plan.items() if isinstance(part, Nuisance)}
        twins = {n: twin(p.learner, p.binary) for n, p in self.fitted.items() if is_learned(p)}
        self.random = [name for name, found in twins.items() if found and not found.exact]
        # R cannot run scikit-learn's learners, so it is handed their predictions.
        self.handed = [name for name, found in twins.items() if found is None]
        self.level: Level = GIVEN if self.handed or self.given else "exact"
        if self.handed:
            trial.report_r(predictions=self._with(trial.python, self.handed))

    def stages(self) -> Iterator[Stage]:
        python, r = self.trial.python, self.trial.r
        yield exact("rows", python.n_obs, r.r_output["n_obs"])
        for name, part in self.fitted.items():
            if name not in self.random + self.handed:
                ours, theirs = python.predictions[name], r.predictions[name]
                yield exact(f"predictions of {name}", ours, theirs, scale=float(part.y.std()))

    def from_r(self) -> dict[str, Any]:
        return self._with(self.trial.r, self.random + self.handed)

    def figures(self, result: WeightingResult) -> dict[str, Figure]:
        errors = {name: self.fitted[name].error(result.predictions[name]) for name in self.random}
        figures = {f"error of {name}": Figure(e, e, 0.01) for name, e in errors.items()}
        if np.isnan(result.std_error):  # the plug-in's gaps are measured in a rough one
            unit = 2 * float(np.mean(list(errors.values()))) / result.n_obs**0.5
            return figures | {"estimate": Figure(result.estimate, unit)}
        error = result.std_error
        return figures | {
            "estimate": Figure(result.estimate, error),
            "standard error": Figure(error, error),
        }

    def refit(self, reseeded: Any) -> tuple[Any, Any]:
        ours = self.trial.fit_python(reseeded)
        return ours, self.trial.fit_r(reseeded, predictions=self._with(ours, self.handed))

    def _with(self, result: WeightingResult, names: list[str]) -> dict[str, Any]:
        return self.given | {name: result.predictions[name] for name in names}


def _inference(python: WeightingResult, r: WeightingResult, level: Level) -> Iterator[Stage]:
    spread = float(python.data.y.std())
    if isinstance(python, TMLEResult) and isinstance(r, TMLEResult):
        yield exact("targeted predictions", python.targeted, r.targeted, level=level, scale=spread)
    yield exact("mean outcomes", python.means, r.means, level=level, scale=spread)
    estimate, std_error = effect(python, r, level)
    yield estimate
    if UNEQUAL_CLUSTERS not in r.cautions:
        yield std_error
        return
    yield exact(
        "standard error",
        python.std_error,
        r.std_error,
        level=level,
        by_r_rule=lambda: _from_cluster_means(python),
        defect=UNEQUAL_CLUSTERS,
    )


def _weightits_rounding(stage: Stage, trial: Trial[Any, Any]) -> Stage | None:
    """A standard error that is off by WeightIt's noise alone, as R's exact derivatives confirm."""
    is_near = stage.verdict == "differs" and stage.error < WEIGHTIT_NOISE
    if not is_near or (stage.stage, stage.level) != ("standard error", "exact"):
        return None
    if not isinstance(trial.estimator, IPW):
        return None
    call = ipw_by_equations(trial.estimator, trial.data)
    reply = rbridge.evaluate(call.code, call.arrays, call.packages, timeout=trial.timeout)
    if exact(stage.stage, stage.python, call.read(reply.value).std_error).verdict != "agrees":
        return None
    detail = "WeightIt's variance has numerical noise. With exact derivatives, R agrees."
    return replace(stage, verdict="explained", detail=detail)


def _from_cluster_means(result: Any) -> float:
    """tmle's standard error: that of a plain mean of the clusters' mean influence values."""
    codes = result.data.clusters[:, 0]
    influence = result.n_obs * result.estimator.contributions(
        result.data, result.propensity, result.targeted
    )
    means = cluster_totals(influence @ [-1, 1], codes) / np.bincount(codes)
    return float(means.std(ddof=1) / len(means) ** 0.5)


def _as_good(name: str, ours: float, theirs: float) -> Stage:
    """Neither search is sure to find the best bandwidths, so ours must only do about as well."""
    excess = ours / theirs - 1 if theirs else float(ours > 0)
    verdict: Any = "agrees" if excess <= BANDWIDTH_MARGIN else "differs"
    detail = f"Python's leave-one-out error is {excess:+.2%} from that of np's search."
    return Stage(
        name, "statistical", ours, theirs, max(excess, 0), BANDWIDTH_MARGIN, verdict, detail
    )
