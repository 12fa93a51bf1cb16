"""The stages of `DML`."""

from collections.abc import Iterator
from typing import get_args

import numpy as np

from causal_parity.stages import GIVEN, Level, Stage, effect, exact
from causal_parity.trial import Figure, Trial, effect_figures
from pyimpl.dml import DML, DMLResult
from pyimpl.multiple_testing import Adjustment
from rbridge.learners import twin
from rbridge.wrappers.doubleml import UNSCALED_BOOTSTRAP


def dml(trial: Trial[DML, DMLResult]) -> Iterator[Stage]:
    given = trial.given.get("predictions") or {}
    roles = [role for role in trial.estimator.roles(trial.data) if role.name not in given]
    twins = {role.name: twin(role.learner, role.binary) for role in roles}
    python = trial.python
    # R cannot run scikit-learn's learners, so it is handed their predictions.
    untwinned = {role.family for role in roles if twins[role.name] is None}
    handed = {
        role.name: python.predictions[role.name] for role in roles if role.family in untwinned
    }
    inexact = {role.family for role in roles if (found := twins[role.name]) and not found.exact}
    random = [role.name for role in roles if role.family in inexact - untwinned]
    r = trial.report_r(predictions={**given, **handed}) if handed else trial.r

    yield exact("rows", python.n_obs, r.r_output["n_obs"])
    yield exact("folds", [f.cells for f in python.folds], [f.cells for f in r.folds])
    yield exact("training rows", _training_digests(python), r.r_output["training_digests"].T)
    for role in roles:
        ours, theirs = python.predictions[role.name], r.predictions[role.name]
        follows_random = role.target == "adjusted_outcome" and random
        if role.name not in [*random, *handed] and not follows_random:
            spread = float(role.nuisance(trial.data).y.std())
            yield exact(f"predictions of {role.name}", ours, theirs, scale=spread)
    if not random:
        yield from _inference(python, r, GIVEN if handed or given else "exact")
        return

    yield from _inference(trial.fit_python(predictions=r.predictions), r, GIVEN)

    def figures(result: DMLResult) -> dict[str, Figure]:
        errors = {f"error of {name}": result.nuisance_error[name] for name in random}
        return {name: Figure(e, e, 0.01) for name, e in errors.items()} | effect_figures(result)

    def refit(reseeded: DML) -> tuple[DMLResult, DMLResult]:
        ours = trial.fit_python(reseeded)
        theirs = {**given, **{name: ours.predictions[name] for name in handed}}
        return ours, trial.fit_r(reseeded, predictions=theirs)

    yield from trial.statistical(figures, refit)


def _training_digests(result: DMLResult) -> list[list[float]]:
    """A number that any row added to a training set, or taken from it, would change."""
    cells = range(result.folds[0].n_cells if result.estimator.cross_fit else 1)
    return [[np.sqrt(split.train(cell) + 1).sum() for cell in cells] for split in result.folds]


def _inference(python: DMLResult, r: DMLResult, level: Level) -> Iterator[Stage]:
    ours, theirs = (one.score_a * r.repeat_estimates + one.score_b for one in (python, r))
    yield exact("scores", ours, theirs, level=level, scale=float(np.nanmax(np.abs(r.score_b))))
    yield from effect(python, r, level)
    draws = python.bootstrap_statistics
    if draws is None:
        return
    yield (
        stage := exact(
            "bootstrap",
            draws,
            r.bootstrap_statistics,
            level=level,
            by_r_rule=(lambda: draws * python.repeat_std_errors[:, None])
            if UNSCALED_BOOTSTRAP in r.cautions
            else None,
            defect=UNSCALED_BOOTSTRAP,
        )
    )
    # DoubleML's own joint inference follows R's convention, and its labels of the arms.
    if stage.verdict == "agrees" and python.estimator.convention == "r":
        bounds = np.column_stack(python.conf_int(joint=True))
        bounds = -bounds[:, ::-1] if python.estimand == "ATC" else bounds
        yield exact("joint intervals", bounds, r.r_output["joint_interval"], level=level)
        adjusted = [python.p_adjust(method) for method in ("romano_wolf", *get_args(Adjustment))]
        theirs = np.array(list(r.r_output["adjusted"].values()))
        yield exact("adjusted p-values", adjusted, theirs, level=level, scale=1)
