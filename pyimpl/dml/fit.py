"""The steps of a `DML` fit: split, predict, score, solve."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from pyimpl import inference
from pyimpl.arrays import Floats
from pyimpl.crossfit import Job, cross_fit
from pyimpl.data import Data
from pyimpl.dml import scores
from pyimpl.dml.result import DMLResult
from pyimpl.dml.roles import Role, arms
from pyimpl.dml.solve import combine, solve
from pyimpl.errors import InputError
from pyimpl.folds import Folds
from pyimpl.multiple_testing import multiplier_bootstrap
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime

if TYPE_CHECKING:
    from pyimpl.dml.estimator import DML


def fit(dml: "DML", data: Data, runtime: Runtime, folds: Any, predictions: Any) -> DMLResult:
    stream = RStream.seeded(dml.seed)
    splits = _draw_folds(dml, data, stream) if folds is None else dml.given_folds(data, folds)
    fitted = _predict(dml, data, splits, stream, runtime, predictions or {})

    shape = (data.n_obs, dml.n_repeats, len(data.treatment_names))
    a, b = np.full(shape, np.nan, order="F"), np.full(shape, np.nan, order="F")
    estimates, variances = np.empty(shape[1:]), np.empty(shape[1:])
    for r, j in np.ndindex(shape[1:]):
        rows = _scored_rows(dml, splits[r])
        a[rows, r, j], b[rows, r, j] = _score(dml, data, splits[r], fitted, r, j)
        estimates[r, j], variances[r, j] = solve(
            a[:, r, j], b[:, r, j], splits[r], data.clusters, dml.procedure
        )
    std_errors = np.sqrt(variances)

    draws = None
    if dml.bootstrap:
        rows = _scored_rows(dml, splits[0])
        shares = (a[rows] * estimates + b[rows]) / (a[rows].sum(axis=0) * std_errors)
        draws = np.stack(
            [
                multiplier_bootstrap(shares[:, r], dml.bootstrap, dml.n_bootstrap, stream)
                for r in range(dml.n_repeats)
            ]
        )
    return DMLResult.build(
        dml,
        data,
        *combine(estimates, std_errors, data.clusters, dml.convention),
        folds=splits,
        predictions=fitted,
        score_a=a,
        score_b=b,
        repeat_estimates=estimates,
        repeat_std_errors=std_errors,
        bootstrap_statistics=draws,
    )


def _draw_folds(dml: "DML", data: Data, stream: RStream) -> list[Folds]:
    repeats = range(dml.n_repeats)
    if data.cluster_names:
        return [Folds.draw_clusters(stream, data.clusters, dml.n_folds) for _ in repeats]
    if not dml.cross_fit and dml.n_folds == 2:
        return [Folds.draw_halves(stream, data.n_obs)]
    strata = dml.strata(data) if dml.stratify else None
    return [Folds.draw(stream, data.n_obs, dml.n_folds, strata) for _ in repeats]


def _predict(
    dml: "DML", data: Data, splits: list[Folds], stream: RStream, runtime: Runtime, given: Any
) -> dict[str, Floats]:
    """Each nuisance's out-of-fold predictions, as rows by repeats by treatments."""
    planned, fitted = dml.roles(data), dml.given_predictions(data, given)
    cases = list(np.ndindex(dml.n_repeats, len(data.treatment_names)))
    n_cells = splits[0].n_cells if dml.cross_fit else 1
    streams = {
        (r, j, role.name): _streams(role, n_cells, stream) for r, j in cases for role in planned
    }

    def job(roles: list[Role], r: int, j: int) -> Job:
        role, first_estimate = roles[0], 0.0
        if role.target == "adjusted_outcome":
            score = _score(dml, data, splits[r], fitted, r, j)
            first_estimate = inference.solve_linear_score(*score)[0]
        nuisance = role.nuisance(data, j, first_estimate)
        nuisance = nuisance.pooled(arms(data)) if role.pooled else nuisance
        then = job(roles[1:], r, j) if role.target == "first_stage" and roles[1:] else None
        return Job(nuisance, splits[r], streams[r, j, role.name], then)

    by_job = defaultdict(list)
    for role in planned:
        if role.name not in fitted:
            by_job[role.family if role.pooled or role.projects else role.name].append(role)
    last = [by_job.pop("adjusted_outcome")] if "adjusted_outcome" in by_job else []
    for stage in (list(by_job.values()), last):
        columns = iter(cross_fit([job(roles, *case) for roles in stage for case in cases], runtime))
        for roles in stage:
            stacked = np.array([next(columns) for _ in cases]).T.reshape(-1, data.n_obs, len(cases))
            for k, role in enumerate(roles):
                values = stacked[role.arm if role.pooled else k]
                fitted[role.name] = values.reshape(data.n_obs, dml.n_repeats, -1)
    return {role.name: fitted[role.name] for role in planned}


def _streams(role: Role, n_cells: int, stream: RStream) -> list[RStream]:
    """R seeds each fold apart when each has a target of its own."""
    return [stream.spawn(1)[0] for _ in range(n_cells)] if role.projects else stream.spawn(n_cells)


def _scored_rows(dml: "DML", split: Folds) -> Any:
    return slice(None) if dml.cross_fit else split.test(0)


def _score(
    dml: "DML", data: Data, split: Folds, predictions: scores.Predictions, r: int, j: int
) -> scores.Score:
    """The score of treatment `j` in repeat `r`, on the rows that have predictions."""
    rows = _scored_rows(dml, split)
    y, d, Z = data.y[rows], data.treatments[rows, j], data.instruments[rows]
    fitted = {name: values[rows, r, j] for name, values in predictions.items()}
    weights = None if data.weights is None else data.weights[rows]
    if dml.model == "irm":
        a, b = scores.interactive(y, d, fitted, dml.clip, dml.estimand)
    elif dml.model == "iivm":
        a, b = scores.interactive_iv(y, d, Z[:, 0], fitted, dml.clip)
    else:
        a, b = scores.partially_linear(y, d, Z, fitted, weights)
    factor = 1.0 if weights is None else weights
    if dml.estimand != "ATE":
        factor = factor / _target_share(dml, -a, split.cells[rows])
    return a * factor, b * factor


def _target_share(dml: "DML", in_target: Floats, cells: Any) -> Any:
    """The share of rows that the ATT or ATC is about: R takes it within each fold."""
    if dml.convention == "python":
        return in_target.mean()
    shares = np.bincount(cells, in_target)[cells] / np.bincount(cells)[cells]
    if not shares.all():
        raise InputError(
            f"A fold has no row for the {dml.estimand} to average over. "
            "Use fewer folds, or stratify=True."
        )
    return shares
