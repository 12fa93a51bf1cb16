"""What holds for every estimator: a right answer or an `InputError`, wherever it runs."""

import json
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyimpl
from pyimpl import Data, Estimator, InputError
from pyimpl.learners import Boosting, Forest, Lasso, Linear, Logit, Stack, Tree
from pyimpl.options import option_types

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning"),
]

EFFECT, N = 2.0, 240
SMALL = {"n_trees": 50, "n_chains": 2, "n_burn": 100, "n_draws": 100, "n_folds": 3}


def small(kind):
    """An estimator with its defaults, but for fewer trees, draws and folds."""
    options = {name: value for name, value in SMALL.items() if name in option_types(kind)}
    for name, default in kind().options().items():
        if isinstance(default, Forest):
            options[name] = default.replace(n_trees=30)
    return kind(**options)


KINDS = [getattr(pyimpl, name) for name in dir(pyimpl) if name[0].isupper()]
ESTIMATORS = {
    kind.__name__: small(kind)
    for kind in KINDS
    if issubclass(kind, Estimator) and kind is not Estimator
}
ESTIMATORS |= {
    "Matching-adjusted": pyimpl.Matching(bias_adjust=True, metric="mahalanobis"),
    "Matching-score": pyimpl.Matching(metric="propensity", estimand="ATT"),
    "DML-parametric": pyimpl.DML(outcome_learner=Linear(), treatment_learner=Logit()),
}
ESTIMATORS |= {
    f"DML-{type(one).__name__}": pyimpl.DML(outcome_learner=one, treatment_learner=one, n_folds=2)
    for one in (Lasso(), Tree(), Boosting(max_depth=2, n_folds=2), Stack(n_folds=2))
}
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)


def experiment(n=N, **changes):
    """A randomised trial, which even the difference in means gets right."""
    rng = np.random.default_rng(7)
    frame = pd.DataFrame({"x1": rng.normal(size=n), "x2": rng.integers(5, size=n)})
    frame = frame.assign(d=rng.permutation(n) % 2, noise=rng.normal(size=n)).assign(**changes)
    frame["y"] = frame.get("y", EFFECT * frame.d + frame.x1 / 2 + frame.noise)
    covariates = frame.columns.difference(["y", "d", "noise"])
    return Data(frame, outcome="y", treatment="d", covariates=list(covariates))


def wide():
    columns = np.random.default_rng(8).normal(size=(60, 40))
    return experiment(40, **{f"z{k}": column for k, column in enumerate(columns)})


DEGENERATE = {
    "constant column": lambda: experiment(c=0.1),
    "only constant columns": lambda: experiment(x1=3.0, x2=0),
    "collinear columns": lambda: experiment(c=lambda f: 1 - f.x1 + f.x2, twin=lambda f: f.x1),
    "category seen once": lambda: experiment(c=["once", *["a", "b"] * (N // 2 - 1), "a"]),
    "one treated row": lambda: experiment(d=np.arange(N) == 5),
    "two treated rows": lambda: experiment(d=np.arange(N) < 2),
    "more columns than rows": wide,
    "separation": lambda: experiment(d=lambda f: f.x1 > 0),
    "treatment among the covariates": lambda: experiment(c=lambda f: f.d),
    "six rows": lambda: experiment(6),
}


@cache
def baseline(name):
    return ESTIMATORS[name].fit(experiment(), n_jobs=1)


def figures(result):
    return [result.estimate, result.std_error]


@every_estimator
def test_the_effect_is_found(name):
    result = baseline(name)
    assert abs(result.estimate - EFFECT) < 3 * np.nan_to_num(result.std_error, nan=0.15)


@every_estimator
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_give_a_right_answer_or_say_why_not(name, case):
    try:
        result = ESTIMATORS[name].fit(DEGENERATE[case](), n_jobs=1)
    except InputError:
        assert case not in ("constant column", "collinear columns")
        return
    assert np.isfinite(result.estimate)
    assert np.isfinite(getattr(result, "cate", 0)).all()
    if np.isnan(result.std_error):
        assert result.notes or result.cautions
    elif name != "DifferenceInMeans" or case != "separation":  # it takes no covariates
        assert abs(result.estimate - EFFECT) < 4 * result.std_error or result.concerns


@every_estimator
def test_a_constant_outcome_has_no_effect(name):
    try:
        result = ESTIMATORS[name].fit(experiment(y=0.3), n_jobs=1)
    except InputError as error:
        assert "'y'" in str(error)  # noqa: PT017
    else:
        assert result.estimate == pytest.approx(0, abs=1e-9)


@every_estimator
@pytest.mark.parametrize(("unit", "origin"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_units_and_origins_do_not_matter(name, unit, origin):
    plain = experiment()
    frame = plain.frame.assign(**{c: origin + unit * plain.frame[c] for c in ("y", "x1", "x2")})
    result, expected = ESTIMATORS[name].fit(Data(frame, **plain.roles()), n_jobs=1), baseline(name)
    # Rounding can tip a split or a sampler's step, which amounts to another seed.
    slack = 0.05 if "seed" in option_types(type(result.estimator)) else 1e-5
    assert np.divide(figures(result), unit) == pytest.approx(
        figures(expected), abs=slack, nan_ok=True
    )


@every_estimator
def test_threads_change_nothing(name):
    with ThreadPoolExecutor(3) as pool:
        fits = pool.map(lambda n_jobs: ESTIMATORS[name].fit(experiment(), n_jobs=n_jobs), [1, 2, 3])
    for result in fits:
        np.testing.assert_array_equal(figures(result), figures(baseline(name)))


@every_estimator
def test_a_result_has_every_view_and_can_be_pickled(name):
    result = pickle.loads(pickle.dumps(baseline(name)))
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["estimate"] == result.estimate
    assert result.tidy().estimate.item() == result.estimate
    assert f"{result.estimate:.6g}" in result.summary()
    assert result._repr_html_().startswith("<pre>")
    if hasattr(result, "cate"):
        assert result.cate.shape == result.predict(result.data.frame).shape == (N,)


@every_estimator
@pytest.mark.parametrize("role", ["weights", "cluster"])
def test_weights_and_clusters_are_honoured_or_refused(name, role):
    plain = experiment()
    extra = 1 + plain.frame.x2 if role == "weights" else np.arange(N) % 30
    try:
        result = ESTIMATORS[name].fit(
            Data(plain.frame.assign(extra=extra), **plain.roles() | {role: "extra"}), n_jobs=1
        )
    except InputError as error:
        assert role.removesuffix("s") in str(error).lower()  # noqa: PT017
    else:
        assert (
            result.estimate != baseline(name).estimate
            or result.std_error != baseline(name).std_error
        )


def all_estimates():
    return [one.fit(experiment(), n_jobs=2).estimate for one in ESTIMATORS.values()]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fits_work_after_a_fork():
    expected = all_estimates()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        # Sent by value, since a child cannot import this module by the name pytest gave it.
        fits = [
            pool.apply_async(one.fit, [experiment()], {"n_jobs": 2}) for one in ESTIMATORS.values()
        ]
        assert [fit.get(timeout=120).estimate for fit in fits] == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_jobs_past_a_limit_are_refused_under_a_cap_on_memory():
    code = """
import resource, numpy as np, pandas as pd, pytest
from pyimpl import *
n = 1_000_000
frame = pd.DataFrame({"y": np.sin(np.arange(n)), "d": np.arange(n) % 2, "x": np.cos(np.arange(n))})
frame["z"] = frame.x**2
frame["many"] = pd.Categorical(np.arange(n) % 4000)
data = lambda *covariates: Data(frame, outcome="y", treatment="d", covariates=covariates)
jobs = [
    lambda: data("many"),
    lambda: DML(n_repeats=1000).fit(data("x")),
    lambda: KernelRegression().fit(data("x", "z")),
    lambda: GaussianProcess().fit(data("x")),
]
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
for job in jobs:
    with pytest.raises(InputError):
        job()
"""
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each thread's buffer counts towards the cap
    finished = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[1], env=env, timeout=120
    )
    assert finished.returncode == 0


def test_a_notebook_shows_a_result_and_its_progress():
    from jupyter_client.manager import start_new_kernel

    cell = """
from pyimpl import DML
from pyimpl.designs import Thesis1
DML(n_folds=2).fit(Thesis1(n=200).draw().data, progress=True)
"""
    manager, client = start_new_kernel(cwd=Path(__file__).parents[1])
    shown = []
    try:
        reply = client.execute_interactive(cell, output_hook=shown.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok"
    [view] = [one["content"]["data"] for one in shown if one["msg_type"] == "execute_result"]
    assert "ATE of d" in view["text/html"]
    assert "Cross-fitting" in str(shown)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("IPW", lambda scores: {"predictions": {"treatment": scores}}),
        ("DML", lambda scores: {"predictions": {"treatment": scores}}),
        ("CausalForest", lambda scores: {"propensity": scores}),
        ("Matching-score", lambda scores: {"propensity": scores}),
    ],
)
def test_labelled_values_in_another_order_are_refused(name, given):
    scores = pd.Series(np.linspace(0.3, 0.7, N))[::-1]
    with pytest.raises(InputError, match="another index"):
        ESTIMATORS[name].fit(experiment(), **given(scores))


@pytest.mark.parametrize(
    "name", ["IPW", "AIPW", "TMLE", "DML", "DRLearner", "CausalForest", "Matching-score"]
)
def test_a_known_propensity_is_given_in_one_way(name):
    plain, known = experiment(), np.linspace(0.3, 0.7, N)
    data = Data(plain.frame.assign(e=known), **plain.roles())
    for given in [known, "e"]:
        result = ESTIMATORS[name].fit(data, propensity=given)
        assert np.ravel(result.propensity) == pytest.approx(known)
    with pytest.raises(InputError, match="between 0 and 1"):
        ESTIMATORS[name].fit(data, propensity=2 * known)


@pytest.mark.parametrize("name", ["IPW", "TMLE", "DRLearner", "CausalForest"])
def test_an_unclipped_propensity_of_zero_is_refused(name):
    with pytest.raises(InputError, match="Set clip above 0"):
        ESTIMATORS[name].replace(clip=0).fit(experiment(), propensity=np.arange(N) % 2 / 2)


@every_estimator
def test_an_arm_in_a_single_cluster_is_refused(name):
    plain = experiment()
    frame = plain.frame.assign(state=np.where(plain.d, -1, np.arange(N) % 30))
    with pytest.raises(InputError, match=r"one cluster|cannot honour clusters"):
        ESTIMATORS[name].fit(Data(frame, **plain.roles() | {"cluster": "state"}))


def test_an_unrelated_note_does_not_excuse_a_missing_standard_error():
    result = replace(baseline("OLS"), std_error=np.nan, notes=("Left out as collinear: x1.",))
    with pytest.raises(InputError, match="no finite estimate and standard error"):
        result.finished({})
