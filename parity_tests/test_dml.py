from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

import rbridge
from parity_tests.cases import PENSION, check, lalonde, pension, simulated, tied
from pyimpl import DML, EstimationWarning
from pyimpl.dml import fit as dml_module
from pyimpl.folds import Folds
from pyimpl.learners import Forest, Lasso, Linear, Logit

pytestmark = pytest.mark.filterwarnings("ignore::rbridge.RWarning")

FIRST_STAGE = {"instrument_learner": Logit(), "treatment_learner": Linear()}
MODELS = {
    "ate": ({}, {}),
    "att": ({"estimand": "ATT"}, {}),
    "atc": ({"estimand": "ATC"}, {}),
    "plr": ({"model": "plr"}, {}),
    "plr_iv_type": ({"model": "plr", "score": "iv_type"}, {}),
    "pliv": ({"model": "pliv"}, {"instrument": "z"}),
    "pliv_iv_type": ({"model": "pliv", "score": "iv_type"}, {"instrument": "z"}),
    "pliv_z": ({"model": "pliv", "partial_out": "instruments"}, {"instrument": ["z", "z2"]}),
    "pliv_xz": (
        {"model": "pliv", "partial_out": "both"} | FIRST_STAGE,
        {"instrument": ["z", "z2"]},
    ),
    "iivm": ({"model": "iivm"}, {"instrument": "z"}),
}


def parametric(**options):
    defaults = {"outcome_learner": Linear(), "treatment_learner": Logit(), "n_folds": 3}
    return DML(**defaults | options)


def linear(**options):
    return parametric(treatment_learner=Linear(), **options)


def small(**roles):
    return simulated(151, **roles)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "splitting",
    [{"n_repeats": 2, "seed": -5}, {"procedure": "dml1"}, {"n_folds": 2, "cross_fit": False}],
    ids=["repeats", "dml1", "halves"],
)
def test_models(model, splitting):
    options, roles = MODELS[model]
    assert check(parametric(**options, **splitting), small(**roles)).level == "exact"


@pytest.mark.parametrize("model", ["ate", "atc", "plr", "pliv_xz", "iivm"])
@pytest.mark.parametrize("cluster", ["firm", ["firm", "year"]], ids=["one_way", "two_way"])
def test_clusters(model, cluster):
    options, roles = MODELS[model]
    check(parametric(n_folds=2, n_repeats=2, **options), simulated(cluster=cluster, **roles))


def test_clusters_with_dml1():
    check(parametric(model="plr", procedure="dml1"), small(cluster="firm"))


@pytest.mark.parametrize("model", MODELS)
def test_weights(model):
    options, roles = MODELS[model]
    check(parametric(**options), small(weights="w", **roles))


def test_weights_with_several_instruments_and_treatments():
    data = small(treatment=["dose", "d"], instrument=["z", "z2"], weights="w")
    comparison = check(linear(model="pliv", n_repeats=2), data)
    assert "predictions of instrument_2" in list(comparison.stages.stage)


@pytest.mark.parametrize("splitting", [{"n_repeats": 2}, {"n_folds": 2, "cross_fit": False}])
def test_weights_with_the_iv_type_score_keep_the_random_stream(splitting):
    dml = linear(model="plr", score="iv_type", outcome_learner=Lasso(n_folds=3), **splitting)
    assert check(dml, small(treatment=["dose", "d"], weights="w")).level == "exact"


def test_a_projected_first_stage_follows_the_random_stream():
    lasso = Lasso(n_folds=3, penalty="lambda.min")
    dml = parametric(model="pliv", partial_out="both", treatment_learner=lasso, n_repeats=2)
    data = small(treatment=["dose", "d"], instrument=["z", "z2"])
    assert check(dml.replace(bootstrap="normal", n_bootstrap=20), data).level == "exact"


@pytest.mark.parametrize(
    ("model", "more"),
    [("ate", {"cluster": ["firm", "year"]}), ("atc", {"weights": "w"}), ("iivm", {})],
    ids=["clusters", "weights", "instrument"],
)
def test_pooled_arms(model, more):
    options, roles = MODELS[model]
    check(parametric(pool_arms=True, n_folds=2, n_repeats=2, **options), simulated(**more, **roles))


@pytest.mark.parametrize("model", ["att", "iivm"])
def test_stratified_folds(model):
    options, roles = MODELS[model]
    check(parametric(stratify=True, n_repeats=2, **options), small(**roles))


@pytest.mark.parametrize("model", ["ate", "att"])
def test_the_convention_of_pythons_doubleml(model):
    check(parametric(convention="python", n_repeats=3, **MODELS[model][0]), small())


@pytest.mark.parametrize("model", ["ate", "plr", "iivm"])
def test_binary_outcome(model):
    options, roles = MODELS[model]
    check(parametric(outcome_learner=Logit(), **options), simulated(outcome="success", **roles))


@pytest.mark.parametrize("instrument", ["z2", ["z", "z2"]], ids=["one", "several"])
def test_continuous_treatment_with_instruments(instrument):
    check(linear(model="pliv", n_repeats=2), small(treatment="dose", instrument=instrument))


@pytest.mark.parametrize("multiplier", ["normal", "wild", "bayes"])
def test_several_treatments_and_joint_inference(multiplier):
    data = small(treatment=["dose", "d", "z2", "w"])
    comparison = check(linear(model="plr", n_repeats=2, bootstrap=multiplier, n_bootstrap=99), data)
    assert "adjusted p-values" in list(comparison.stages.stage)


def test_bootstrap_of_the_atc():
    check(parametric(estimand="ATC", bootstrap="wild", n_bootstrap=50), small())


@pytest.mark.parametrize("n_folds", [1, 2])
def test_rs_bootstrap_without_cross_fitting_is_explained(n_folds):
    dml = linear(model="plr", n_folds=n_folds, cross_fit=False, bootstrap="normal")
    comparison = check(dml, small(), "explained")
    assert comparison.stage == "bootstrap"
    assert comparison.python.bootstrap_statistics.std() == pytest.approx(1, abs=0.1)
    with pytest.warns(EstimationWarning, match="not divided by the standard error"):
        rbridge.fit(dml, small())


@pytest.mark.parametrize("subgroup", ["always_takers", "never_takers"])
def test_one_sided_compliance(subgroup):
    frame = simulated().frame
    taken = frame.d * frame.z if subgroup == "always_takers" else np.maximum(frame.d, frame.z)
    data = type(simulated())(frame.assign(d=taken), **simulated(instrument="z").roles())
    check(parametric(model="iivm", **{subgroup: False}), data)


@pytest.mark.parametrize(
    ("options", "estimate", "std_error"),
    [({}, 1846.1894, 3767.5229), ({"model": "plr"}, 6124.3987, 1474.5897)],
    ids=["irm", "plr"],
)
def test_401k(options, estimate, std_error):
    result = check(parametric(n_folds=5, seed=123, **options), pension()).python
    assert (result.estimate, result.std_error) == pytest.approx((estimate, std_error), abs=1e-4)


@pytest.mark.parametrize("estimand", ["ATE", "ATT"])
@pytest.mark.parametrize(
    "data", [lalonde, lambda: lalonde(controls="psid2"), tied], ids=["nsw", "psid", "tied"]
)
def test_lalonde_and_ties(data, estimand):
    check(parametric(estimand=estimand, clip=0.05), data())


def test_a_collinear_covariate():
    check(parametric(), small(covariates="x1 + x4 + I(1 - x4) + region"))


@pytest.mark.parametrize("more", ["I(1 - marr)", "I(age^2) + I(age^3) + I(age^4) + I(age^5)"])
def test_collinear_covariates_on_large_folds(more):
    check(parametric(), pension(covariates=" + ".join([*PENSION, more])))


def test_the_callers_folds():
    folds = np.column_stack([np.arange(151) % 3, np.arange(151) // 51])
    comparison = check(parametric(n_repeats=2), small(), folds=folds)
    assert np.array_equal(comparison.r.folds[1].cells, folds[:, 1])


@pytest.mark.parametrize("cluster", ["firm", ["firm", "year"]], ids=["one_way", "two_way"])
def test_the_callers_folds_of_clusters(cluster):
    dml, data = parametric(n_repeats=2), simulated(cluster=cluster)
    earlier = dml.replace(seed=7).fit(data)
    comparison = check(dml, data, folds=earlier.folds)
    assert comparison.r.std_error == pytest.approx(earlier.std_error, rel=1e-8)


@pytest.mark.parametrize("model", ["ate", "atc", "plr_iv_type", "iivm"])
def test_scikit_learners_are_exact_given_their_predictions(model):
    options, roles = MODELS[model]
    dml = parametric(outcome_learner=KNeighborsRegressor(15), n_repeats=2, **options)
    dml = dml.replace(bootstrap="normal", n_bootstrap=20)
    assert check(dml, small(**roles)).level == "exact given the nuisances"


def test_scikit_learners_in_every_role():
    converged = LogisticRegression(solver="newton-cholesky", tol=1e-14)
    check(parametric(outcome_learner=Ridge(), treatment_learner=converged), small())
    several = small(treatment=["dose", "d"], instrument=["z", "z2"])
    check(parametric(model="pliv", outcome_learner=Ridge(), treatment_learner=Ridge()), several)
    check(linear(model="pliv", partial_out="both", instrument_learner=Ridge()), several)


FORESTS = DML(outcome_learner=Forest(n_trees=100), treatment_learner=Forest(n_trees=100), n_folds=2)


@pytest.mark.platform_dependent
def test_forests_agree_at_both_levels():
    comparison = check(FORESTS, lalonde())
    assert comparison.level == "exact given the nuisances and statistical"


@pytest.mark.platform_dependent
@pytest.mark.parametrize("partial_out", ["covariates", "both"])
def test_forests_for_several_instruments(partial_out):
    dml = linear(model="pliv", partial_out=partial_out, instrument_learner=Forest(n_trees=50))
    comparison = check(dml.replace(n_folds=2), simulated(treatment="dose", instrument=["z", "z2"]))
    assert comparison.level == "exact given the nuisances and statistical"


# The checks can fail.


def test_leaked_folds_differ(monkeypatch):
    monkeypatch.setattr(Folds, "train", lambda self, cell: np.arange(len(self.labels)))
    assert check(parametric(), small(), "differs").stage == "training rows"


def test_folds_from_another_stream_differ(monkeypatch):
    draw = Folds.draw
    monkeypatch.setattr(Folds, "draw", lambda s, *rest: (s.uniforms(1), draw(s, *rest))[1])
    assert check(parametric(), small(), "differs").stage == "folds"


def test_a_wrong_variance_factor_differs(monkeypatch):
    solve = dml_module.solve
    monkeypatch.setattr(dml_module, "solve", lambda *a: np.multiply(solve(*a), [1, 151 / 150]))
    assert check(parametric(), small(), "differs").stage == "standard error"


def test_a_biased_exact_learner_differs():
    class Shrunken(Linear):
        def fit_predict(self, training, X):
            return super().fit_predict(replace(training, y=0.999 * training.y), X)

    comparison = check(parametric(outcome_learner=Shrunken()), small(), "differs")
    assert comparison.stage == "predictions of outcome_0"


@pytest.mark.platform_dependent
def test_a_biased_random_learner_differs():
    class Shifted(Forest):
        def fit_predict(self, training, X):
            return super().fit_predict(training, X) + training.y.std()

    comparison = check(FORESTS.replace(outcome_learner=Shifted(n_trees=100)), small(), "differs")
    assert (comparison.stage, comparison.level) == ("error of outcome_0", "statistical")
