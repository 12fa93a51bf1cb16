"""The stages of `BART` and `BCF`: summaries given R's draws, then the samplers over seeds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from causal_parity.stages import GIVEN, Stage, exact
from causal_parity.trial import Figure, Trial, effect_figures
from pyimpl.arrays import Floats
from pyimpl.bart import BART, BARTResult
from pyimpl.bart.base import BayesianForest
from rbridge.wrappers.bartcause import defects

# The summaries do not care whether chains have mixed, and every draw of every row must cross.
SHORT_RUN = {"n_chains": 2, "n_burn": 20, "n_draws": 6}
NOISE_MARGIN, ROW_MARGIN = 0.02, 0.1


def bart(trial: Trial[Any, BARTResult]) -> Iterator[Stage]:
    yield exact("rows", trial.python.n_obs, len(trial.r.cate))
    if trial.estimator.propensity == "logit":
        yield exact("propensity", trial.python.propensity, trial.r.propensity)
    short = trial.estimator.replace(**SHORT_RUN)
    yield from summaries_given_draws(trial.fit_r(short, keep_draws=True))
    yield from trial.statistical(_figures)


bcf = bart


def summaries_given_draws(r: BARTResult) -> Iterator[Stage]:
    """Our summaries of the draws that R kept, against R's."""
    estimator: BayesianForest = r.estimator
    python = estimator.fit(r.data, draws=r.row_draws)
    known = defects(estimator, r.data, r.supported) if isinstance(estimator, BART) else []

    def given(name: str, ours: Any, theirs: Any, by_r_rule: Any = None) -> Stage:
        return exact(
            f"{name} given the draws",
            ours,
            theirs,
            level=GIVEN,
            scale=r.std_error,
            by_r_rule=by_r_rule if known else None,
            defect=" ".join(known),
        )

    yield exact("common support given the draws", python.supported, r.supported, level=GIVEN)
    yield given("row effects", python.cate, r.cate)
    yield given("row standard errors", python.cate_std_error, r.cate_std_error)
    yield given("average effects", python.chains, r.chains)
    wanted = r.data.target(estimator.estimand)
    for k, name in enumerate(["estimate", "std_error"]):
        label = ("estimate", "standard error")[k]
        ours, theirs = getattr(python, name), getattr(r, name)
        yield given(label, ours, theirs, lambda k=k: _by_r_rule(r, wanted)[k])
        if python.groups is not None and r.groups is not None:
            yield given(
                f"groups' {label}s",
                python.groups[name],
                r.groups[name],
                lambda k=k: [_by_r_rule(r, rows)[k] for rows in _group_rows(r)],
            )


def _group_rows(r: BARTResult) -> list[Any]:
    codes = r.data.groups(r.estimator.groups)[0]
    rows = r.data.target(r.estimator.estimand) & r.supported
    return [rows & (codes == code) for code in np.unique(codes[rows])]


def _by_r_rule(r: BARTResult, weighted_rows: Any) -> tuple[float, float]:
    """bartCause's weighted summary, in which R recycles a vector of weights over a matrix."""
    data, draws, target = r.data, r.row_draws, r.estimator.target
    assert draws is not None
    assert data.weights is not None
    rows = weighted_rows & r.supported
    untreated, treated = (
        x.reshape(-1, data.n_obs)[:, rows] for x in (draws.untreated, draws.treated)
    )
    d, y = data.d[rows], data.y[rows]
    observed, counterfactual = np.where(d, treated, untreated), np.where(d, untreated, treated)
    effects = (2 * d - 1) * ((y if target == "sample" else observed) - counterfactual)
    if target == "conditional":
        return effects.mean(), effects.mean(axis=1).std(ddof=1)
    shares = data.weights[weighted_rows] / data.weights[weighted_rows].sum()
    means = (np.resize(shares, effects.shape) * effects).sum(axis=1)
    unseen = [counterfactual] if target == "sample" else [counterfactual, observed]
    if draws.sigma is None:
        variances = np.sum([p * (1 - p) for p in unseen], axis=0).T
        noise = float((np.resize(shares, variances.shape) * variances).sum(axis=1).mean())
    else:
        noise = len(unseen) * float(np.mean(draws.sigma**2))
    return means.mean(), np.sqrt(means.var(ddof=1) + noise / len(y))


def _figures(result: BARTResult) -> dict[str, Figure]:
    assert result.cate_std_error is not None
    figures = {}
    if result.sigma is not None:
        sigma = float(result.sigma.mean())
        figures["noise"] = Figure(sigma, sigma, NOISE_MARGIN)
    row_error = _size(result.cate_std_error)
    figures["row standard errors"] = Figure(row_error, row_error, ROW_MARGIN)
    figures["spread of row effects"] = Figure(float(result.cate.std()), row_error, ROW_MARGIN)
    return figures | effect_figures(result)


def _size(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
