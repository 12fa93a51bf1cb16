import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pyimpl import (
    BART,
    BCF,
    OLS,
    CausalForest,
    CausalTree,
    Data,
    DRLearner,
    GaussianProcess,
    InputError,
    IPWLearner,
    Matching,
    TLearner,
)
from pyimpl.heterogeneity.evidence import Evidence
from pyimpl.heterogeneity.ranking import _Ranking
from pyimpl.learners import Forest, Linear, Logit

PARAMETRIC = TLearner(outcome_learner=Linear(), treatment_learner=Logit())
pytestmark = pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning")


def sample(n=400, seed=0, slope=2.0, noise=1.0, **roles):
    """The effect is 1 + slope x1, and x2 confounds. One row has a region of its own."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x1", "x2", "x3"])
    frame["d"] = rng.uniform(size=n) < 1 / (1 + np.exp(-0.5 * frame.x2))
    frame["y"] = frame.x2 + frame.d * (1 + slope * frame.x1) + noise * rng.normal(size=n)
    frame["sign"], frame["firm"] = np.where(frame.x1 > 0, "$up", "$down"), np.arange(n) // 10
    frame["region"] = ["lone", *rng.choice(["north", "south"], n - 1)]
    frame["code"] = np.r_[0, rng.integers(1, 3, n - 1)]
    defaults = {"outcome": "y", "treatment": "d", "covariates": ["x1", "x2", "x3"]}
    return Data(frame, **defaults | roles)


@pytest.mark.parametrize(
    "estimator",
    [
        OLS(),
        CausalForest(n_trees=100),
        CausalTree(n_trees=100, min_node_size=10),
        BART(n_chains=1, n_burn=100, n_draws=100),
        BCF(n_chains=1, n_burn=100, n_draws=100),
        GaussianProcess(),
        DRLearner(outcome_learner=Linear(), treatment_learner=Logit(), modifiers="x1"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_kind_of_fit_has_every_analysis(estimator):
    result = estimator.fit(sample(600))
    line = result.best_linear_projection()
    assert (abs(line.estimate - [1, 2, 0, 0]) < 3.5 * line.std_error).all()
    groups, gap = result.group_effects("sign"), 2 * np.sqrt(2 / np.pi)
    assert (abs(groups.estimate - [1 - gap, 1 + gap]) < 3.5 * groups.std_error).all()
    assert result.group_effects().estimate.is_monotonic_increasing
    assert result.calibration().p_value["differential"] < 1e-4
    rate = result.rank_weighted_effect()
    assert (rate.n_obs, rate.conf_low > 0.5) == (300, True)
    losses = result.r_loss()
    assert losses.excess["constant effect"] > 3 * losses.std_error["constant effect"]
    result.plot_effects("x1", groups=True, ax=Figure().subplots()).figure.canvas.draw()


def test_ols_row_effects_are_the_gap_between_the_arms_regressions():
    data = sample()
    design = np.c_[np.ones(400), data.X]
    control, treated = (
        np.linalg.lstsq(design[a], data.y[a])[0] for a in (data.d == 0, data.d == 1)
    )
    for estimand in ("ATE", "ATT"):
        result = pickle.loads(pickle.dumps(OLS(estimand=estimand).fit(data)))
        assert "cate" not in vars(result)
        np.testing.assert_allclose(result.cate, design @ (treated - control))
        np.testing.assert_allclose(result.effect_coefficients().estimate, treated - control)
        np.testing.assert_allclose(result.predict(data.frame[:3]), result.cate[:3])
        assert result.cate[data.target(estimand)].mean() == pytest.approx(result.estimate)
    constant = OLS(interact=False).fit(data)
    np.testing.assert_allclose(constant.cate, constant.estimate)
    np.testing.assert_allclose(constant.cate_std_error, constant.std_error)
    assert constant.calibration(evaluation=PARAMETRIC.fit(data)).p_value["differential"] == 1


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_the_joint_test_holds_its_size(cluster):
    fits = (OLS().fit(sample(200, seed, 0, cluster=cluster), n_jobs=1) for seed in range(200))
    assert 0.015 <= np.mean([fit.heterogeneity_test().p_value < 0.05 for fit in fits]) <= 0.09


def test_collinear_columns_leave_the_tables_and_the_test():
    plain, doubled = (OLS().fit(sample(covariates=c)) for c in ("x1 + x2", "x1 + I(2 * x1) + x2"))
    np.testing.assert_allclose(doubled.heterogeneity_test(), plain.heterogeneity_test())
    pd.testing.assert_frame_equal(doubled.effect_coefficients(), plain.effect_coefficients())


def test_a_fit_that_memorises_its_rows_shows_no_heterogeneity_on_held_out_ones():
    estimator, p_values = PARAMETRIC.replace(outcome_learner=Forest(n_trees=5)), []
    for seed in range(60):
        result = estimator.fit(sample(200, seed, slope=0), n_jobs=1)
        differential = result.calibration().p_value["differential"]
        p_values.append([differential, result.rank_weighted_effect().p_value])
    assert np.mean(np.array(p_values) < 0.05, axis=0).max() <= 0.1


@pytest.mark.parametrize("tiers", [None, 4])
def test_ranking_errors_match_the_spread_over_samples(tiers):
    rng, figures = np.random.default_rng(0), []
    for _ in range(600):
        priority = rng.uniform(size=500) if tiers is None else rng.integers(tiers, size=500) / tiers
        scores, weights = 6 * priority + 2 * rng.normal(size=500), rng.uniform(0.5, 2, 500)
        ranking = _Ranking(priority, Evidence(*[scores] * 4, weights, np.empty((500, 0), int)))
        areas = [ranking.area("AUTOC"), ranking.area("QINI")]
        figures.append([*areas, *map(ranking.height, (0.1, 0.4, 0.9))])
    estimates, errors = np.array(figures).T
    np.testing.assert_allclose(errors.mean(axis=1), estimates.std(axis=1), rtol=0.08)
    if tiers is None:  # the curve of 6 × uniform is 3 (1 − share)
        np.testing.assert_allclose(estimates.mean(axis=1), [1.5, 0.5, 2.7, 1.8, 0.3], atol=0.04)


def test_separate_rows_judge_the_fit_itself():
    result, test = OLS().fit(sample()), PARAMETRIC.fit(sample(3000, seed=1, noise=0))
    rate = result.rank_weighted_effect(evaluation=test, target="QINI")
    assert rate.n_obs == 3000
    assert rate.estimate == pytest.approx(1 / np.sqrt(np.pi), abs=0.03)
    assert result.calibration(evaluation=test).estimate.tolist() == pytest.approx([1, 1], abs=0.25)
    assert len(rate.plot(Figure().subplots()).lines[1].get_xdata()) == 10


def test_the_r_loss_prefers_the_right_model():
    data = sample(1000)
    wrong = DRLearner(**PARAMETRIC.options(), final_learner=Linear(), modifiers="x3").fit(data)
    table = wrong.r_loss(OLS().fit(data))
    assert table.r_loss.idxmin() == "OLS()"
    assert table.r_loss.min() == pytest.approx(1, abs=0.15)  # the noise's variance


@pytest.mark.parametrize("covariates", [["x1", "region"], "x1 + factor(code)"])
def test_a_category_seen_once_survives_the_split(covariates):
    result = PARAMETRIC.fit(sample(covariates=covariates))
    assert np.isfinite(result.r_loss().to_numpy()).all()


def test_the_split_keeps_clusters_whole():
    result = PARAMETRIC.fit(sample(cluster="firm"))
    result.calibration()
    judged = pd.Series(result._halves[0][0]).groupby(result.data.frame.firm).mean()
    assert sorted(judged) == [0] * 20 + [1] * 20


def test_groups_of_numbers_and_of_text():
    result = PARAMETRIC.fit(sample())
    table = result.group_effects("x1", n_groups=5)
    assert table.n_obs.tolist() == [80] * 5
    assert table.estimate.mean() == pytest.approx(result.estimate)
    assert table.index[0].left == result.data.X[:, 0].min()
    ax = result.plot_effects("sign", groups=True, ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_xticklabels()] == [r"\$down", r"\$up"]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda fit: fit.group_effects("y"), "fixed before treatment"),
        (lambda fit: fit.rank_weighted_effect("d"), "fixed before treatment"),
        (lambda fit: fit.group_effects("region"), "region = lone has"),
        (lambda fit: fit.group_effects("x9"), "no column 'x9'"),
        (lambda fit: fit.rank_weighted_effect(shares=[0]), "above 0"),
        (lambda fit: fit.calibration(evaluation=Matching().fit(fit.data)), "has row effects"),
        (lambda fit: fit.calibration(evaluation=OLS().fit(fit.data.subset(range(99)))), "share 99"),
        (lambda fit: fit.r_loss(OLS().fit(sample(seed=1))), "same rows"),
        (lambda fit: PARAMETRIC.fit(sample(18)).calibration(), "on half the rows"),
        (lambda fit: OLS(interact=False).fit(fit.data).heterogeneity_test(), "interact=True"),
        (lambda fit: OLS().fit(sample(30, cluster="firm")).heterogeneity_test(), "few clusters"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt(PARAMETRIC.fit(sample()))


def test_refits_keep_a_known_propensity():
    data, estimator = sample(), IPWLearner(treatment_learner=Logit(), final_learner=Linear())
    result = estimator.fit(data, propensity=0.3)
    assert "Given: propensity" in result.summary()
    np.testing.assert_array_equal(result.evidence.d_residuals, data.d - 0.3)
    result.calibration()
    judged, effects = result._halves[0]
    refit = estimator.fit(data.subset(~judged), propensity=0.3)
    np.testing.assert_array_equal(effects, refit.predict(data.frame[judged]))
