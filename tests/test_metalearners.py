import pickle

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from pyimpl import (
    Data,
    DRLearner,
    EstimationWarning,
    InputError,
    IPWLearner,
    RLearner,
    SLearner,
    TLearner,
    XLearner,
    datasets,
)
from pyimpl.designs import NieWager, Thesis1, Thesis2
from pyimpl.learners import Forest, Linear, Logit

KINDS = [SLearner, TLearner, XLearner, IPWLearner, DRLearner, RLearner]


def build(kind, learner=None, **options):
    """The estimator with one learner for the outcome and the effect, and a logit."""
    slots = {"outcome_learner", "final_learner"} & kind().options().keys()
    return kind(
        **dict.fromkeys(slots, learner or Linear()) | {"treatment_learner": Logit()} | options
    )


def sample(n=400, seed=0, noise=1.0, **roles):
    """The effect is 1 + 2 x1. Everything is linear, and x2 confounds."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    d = rng.uniform(size=n) < 1 / (1 + np.exp(-0.5 * X[:, 1]))
    y = X[:, 1] + d * (1 + 2 * X[:, 0]) + noise * rng.normal(size=n)
    return Data.from_arrays(y, d, X, **roles)


def changed(data, roles=None, **columns):
    return Data(data.frame.assign(**columns), **data.roles() | (roles or {}))


@pytest.mark.parametrize("kind", [TLearner, XLearner, DRLearner])
def test_a_noiseless_linear_effect_is_found_exactly(kind):
    data, new = sample(noise=0), sample(seed=1)
    result = build(kind).fit(data)
    np.testing.assert_allclose(result.cate, 1 + 2 * data.X[:, 0], atol=1e-9)
    np.testing.assert_allclose(result.predict(new.frame), 1 + 2 * new.X[:, 0], atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_forests_find_the_effect_of_old_and_new_rows(kind):
    data, new = sample(1500), sample(seed=1)
    forest = Forest(n_trees=20, mtry_ratio=1, min_bucket=15)
    result = pickle.loads(pickle.dumps(build(kind, forest).fit(data, n_jobs=2)))
    assert np.mean((result.cate - 1 - 2 * data.X[:, 0]) ** 2) < 1.2  # a constant has 4
    assert np.mean((result.predict(new.frame) - 1 - 2 * new.X[:, 0]) ** 2) < 1.2
    assert abs(result.estimate - 1) < 3 * result.std_error
    assert list(result.effects()) == ["estimate"]
    assert np.array_equal(result.cate, build(kind, forest).fit(data, n_jobs=1).cate)


@pytest.mark.parametrize("kind", [SLearner, TLearner])
def test_a_rows_own_outcome_does_not_reach_its_effect(kind):
    data, estimator = sample(), build(kind, Forest(n_trees=10))
    moved = changed(data, y=data.y + 50 * (np.arange(data.n_obs) == 7))
    before, after = estimator.fit(data).cate, estimator.fit(moved).cate
    assert before[7] == after[7]
    assert not np.array_equal(before, after)


@pytest.mark.parametrize("kind", KINDS)
def test_units_and_relabelled_arms(kind):
    data, estimator, folds = sample(), build(kind), np.arange(400) % 5
    other = changed(
        data, y=1e3 * data.y + 1e6, d=1 - data.d, x1=data.X[:, 0] * 1e-9, x2=data.X[:, 1] + 1e6
    )
    first, second = (estimator.fit(one, folds=folds) for one in (data, other))
    np.testing.assert_allclose(second.cate, -1e3 * first.cate, rtol=1e-6, atol=1e-4)
    assert second.estimate == pytest.approx(-1e3 * first.estimate)
    assert second.std_error == pytest.approx(1e3 * first.std_error)


@pytest.mark.parametrize("kind", KINDS)
def test_whole_weights_are_repeated_rows(kind):
    weights, folds = np.arange(400) % 3 + 1, np.arange(400) % 5
    rows = np.repeat(np.arange(400), weights)
    weighted = build(kind).fit(sample(weights=weights), folds=folds)
    repeated = build(kind).fit(sample().subset(rows), folds=folds[rows])
    np.testing.assert_allclose(weighted.cate[rows], repeated.cate, atol=1e-6)
    assert weighted.estimate == pytest.approx(repeated.estimate)


@pytest.mark.parametrize("kind", [IPWLearner, DRLearner, RLearner])
def test_linear_final_stages_cover(kind):
    estimator, covered = build(kind, modifiers=["x1"]), []
    for seed in range(100):
        table = estimator.fit(sample(seed=seed), n_jobs=1).effect_coefficients()
        covered.append((table.conf_low < [1, 2]) & (table.conf_high > [1, 2]))
    assert np.mean(covered, axis=0).min() >= 0.9


def test_copies_within_a_cluster_add_no_precision():
    data, rows = sample(), np.repeat(np.arange(400), 4)
    copied = changed(data.subset(rows), {"cluster": "unit"}, unit=rows)
    once = build(DRLearner).fit(data)
    fourfold = build(DRLearner).fit(copied, folds=once.folds.cells[rows])
    assert fourfold.std_error == pytest.approx(once.std_error)
    np.testing.assert_allclose(fourfold.cate_std_error, once.cate_std_error[rows], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Poor overlap")
@pytest.mark.parametrize("kind", [DRLearner, RLearner])
def test_defaults_find_real_heterogeneity_and_invent_none(kind):
    for design in (Thesis1(), NieWager(setup="C")):
        assert kind().fit(design.draw().data).cate.std() < 0.05
    draw = Thesis2(n=2000, heterogeneous=True).draw()
    assert np.std(kind().fit(draw.data).cate - draw.cate) < 0.75 * draw.cate.std()


def test_shrinking_tames_a_final_learner_that_overfits():
    data = sample(1000)
    constant = changed(data, y=data.y - 2 * data.d * data.X[:, 0])
    estimator = build(DRLearner, final_learner=Forest(n_trees=20))
    assert estimator.replace(shrink=False).fit(constant).cate.std() > 0.5
    result = estimator.fit(constant)
    assert max(result.cate.std(), result.predict(data.frame).std()) < 0.05


@pytest.mark.filterwarnings("ignore:Poor overlap")
def test_a_skewed_outcome_does_not_shrink_real_heterogeneity_away():
    frame = datasets.load("pension_401k")
    data = Data(frame, outcome="net_tfa", treatment="e401", covariates=["inc", "age", "pira"])
    cate = build(RLearner, final_learner=Forest(n_trees=20, min_bucket=100)).fit(data).cate
    assert cate[frame.inc > 50_000].mean() > cate[frame.inc < 30_000].mean() + 2000


def test_modifiers_take_formulas_and_new_rows_need_only_them():
    result = build(DRLearner, modifiers="x1 + I(x1^2)").fit(sample(noise=0))
    table = result.effect_coefficients()
    assert list(table.index) == ["(Intercept)", "x1", "I(x1 ** 2)"]
    np.testing.assert_allclose(table.estimate, [1, 2, 0], atol=1e-9)
    rows = result.data.frame[["x1"]][5:8]
    np.testing.assert_allclose(result.effects(rows).estimate, 1 + 2 * rows.x1)


def test_a_modifier_that_is_no_covariate_is_adjusted_for():
    data = changed(sample(noise=0), {"covariates": ["x1"]})
    table = build(DRLearner, modifiers=["x1", "x2"]).fit(data).effect_coefficients()
    np.testing.assert_allclose(table.estimate, [1, 2, 0], atol=1e-9)


def test_weighting_has_intervals_only_with_a_known_or_parametric_propensity():
    data = sample()
    flexible = build(IPWLearner, treatment_learner=Forest(n_trees=20, min_bucket=30))
    result = flexible.fit(data)
    assert np.isnan(result.std_error)
    assert "no valid standard error" in result.summary()
    assert list(result.effects()) == list(result.effect_coefficients()) == ["estimate"]
    known = flexible.fit(data, propensity=1 / (1 + np.exp(-0.5 * data.X[:, 1])))
    assert known.heterogeneity_test().p_value < 1e-6
    assert known.std_error > 0


@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learn_estimators_serve(kind):
    result = build(kind, Ridge(), treatment_learner=LogisticRegression()).fit(sample())
    assert result.estimate == pytest.approx(build(kind).fit(sample()).estimate, abs=0.05)


def test_missing_covariates_reach_learners_that_take_them():
    data = changed(sample(), {"missing": "keep"}, x3=lambda t: t.x3.where(t.x3 > -1))
    estimator = build(RLearner, HistGradientBoostingRegressor(max_iter=10))
    assert np.isfinite(estimator.fit(data, propensity=0.5).cate).all()
    with pytest.raises(InputError, match="takes no missing covariates"):
        estimator.fit(data)


@pytest.mark.parametrize("modifiers", [None, ["x1", "x3"]])
def test_a_fit_with_missing_covariates_predicts_for_such_rows(modifiers):
    data = changed(sample(), {"missing": "keep"}, x3=lambda t: t.x3.where(t.x3 > -1))
    learner = make_pipeline(SimpleImputer(), Ridge())
    result = build(DRLearner, learner, modifiers=modifiers).fit(data, propensity=0.5)
    np.testing.assert_allclose(
        result.predict(data.frame[:1].assign(x1=0, x2=0, x3=np.nan)), 1, atol=0.4
    )
    assert result.calibration().estimate["differential"] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_constant_outcome_has_no_effect(kind):
    result = build(kind, Forest(n_trees=5)).fit(changed(sample(), y=3.0))
    np.testing.assert_allclose([result.estimate, *result.cate], 0, atol=1e-12)
    np.testing.assert_allclose(result.predict(result.data.frame), 0, atol=1e-12)


def test_poor_overlap_is_warned():
    with pytest.warns(EstimationWarning, match="Poor overlap"):
        build(TLearner).fit(changed(sample(), x3=lambda t: t.x3 + 5 * t.d))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: TLearner(treatment_learner=Linear()), "must predict probabilities"),
        (lambda: TLearner(outcome_learner=Ridge), r"Add brackets: Ridge\(\)"),
        (lambda: DRLearner(final_learner=Logit()).fit(sample()), "must be a regression"),
        (lambda: RLearner(final_learner=KNeighborsRegressor()).fit(sample()), "takes no weights"),
        (lambda: DRLearner(modifiers=["x9"]).fit(sample()), "no column 'x9'"),
        (lambda: DRLearner(modifiers=["y"]).fit(sample()), "both the outcome and"),
        (lambda: TLearner().fit(sample(8)), "at least 5 in each arm"),
        (lambda: TLearner().fit(sample(cluster=np.arange(400) % 3)), "3 clusters"),
        (lambda: TLearner().fit(sample(), propensity=1.1), "between 0 and 1"),
        (lambda: TLearner().fit(sample(), folds=np.arange(400) % 2), "n_folds=5"),
        (lambda: build(TLearner).fit(sample()).effect_coefficients(), "no coefficients"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()


@pytest.mark.filterwarnings("error::pyimpl.EstimationWarning")
@pytest.mark.parametrize(("estimand", "target"), [("ATT", 1), ("ATC", 0)])
def test_the_average_clips_only_the_end_that_it_divides_by(estimand, target):
    # The target arm has 1 in 500 rows where x is 0, and half where it is 1. There is no effect.
    x = np.repeat([0, 1], [2500, 10])
    is_target = np.r_[np.arange(2500) < 5, np.arange(10) < 5]
    chance = np.where(x, 0.5, 0.002)
    data = Data.from_arrays(10 * x, is_target == target, x)
    estimator = build(IPWLearner, estimand=estimand)
    result = estimator.fit(data, propensity=chance if target else 1 - chance)
    assert (result.estimate, result.n_clipped) == (pytest.approx(0, abs=1e-9), 0)


def test_labelled_folds_in_another_order_are_refused():
    data = sample()
    with pytest.raises(InputError, match="another index"):
        build(TLearner).fit(data, folds=(data.index.to_series() // 80)[::-1])
