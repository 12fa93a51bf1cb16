import pickle

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from parity_tests.cases import PENSION, pension, simulated
from pyimpl import DML, OLS, Data, EstimationWarning, InputError
from pyimpl.dml.solve import combine
from pyimpl.learners import Forest, Linear, Logit

pytestmark = pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning")

DATA = simulated()
IRM = DML(outcome_learner=Linear(), treatment_learner=Logit())
PLR = DML(model="plr", outcome_learner=Linear(), treatment_learner=Linear())
BOTH, INSTRUMENTED = PLR.replace(model="pliv", partial_out="both"), simulated(instrument="z")
FORESTS = DML(outcome_learner=Forest(n_trees=20), treatment_learner=Forest(n_trees=20))


def figures(result):
    return result.estimate, result.std_error


def changed(roles=None, **columns):
    return Data(DATA.frame.assign(**columns), **DATA.roles() | (roles or {}))


# Reports from users of DoubleML and EconML.


def test_extreme_propensities_are_clipped_counted_and_warned():
    m = np.full(DATA.n_obs, 0.5)
    m[np.flatnonzero(DATA.d)[:3]] = 1e-9
    with pytest.warns(EstimationWarning, match="Poor overlap: 3 row"):
        result = IRM.fit(DATA, predictions={"treatment": m})
    assert result.n_clipped == 3
    assert "3 row(s) had a propensity clipped at 0.01" in result.summary()
    assert (
        abs(result.estimate)
        < 10
        < 1e5
        < abs(IRM.replace(clip=0).fit(DATA, predictions={"treatment": m}).estimate)
    )


@pytest.mark.parametrize(("convention", "std_error"), [("r", 3767.52), ("python", 3708.18)])
def test_each_package_combines_repeats_its_own_way(convention, std_error):
    estimates = np.array([1846.189, 2650.381, 269.550, 2145.672, 1289.570])
    std_errors = np.array([3767.523, 3128.136, 4652.376, 3519.819, 3992.165])
    combined = combine(estimates, std_errors, np.empty((9915, 0)), convention)
    assert combined == pytest.approx((1846.189, std_error), abs=0.005)


def test_pythons_intervals_are_medians_over_repeats():
    result = IRM.replace(convention="python", n_repeats=5, seed=123).fit(pension())
    assert (result.conf_int()[1], result.p_value) == pytest.approx((9114.1, 0.6186), rel=1e-4)


def test_without_splitting_it_is_ols():
    ols = OLS(interact=False, variance="HC0").fit(pension())
    assert figures(PLR.replace(n_folds=1).fit(pension())) == pytest.approx(figures(ols), rel=1e-10)
    assert ols.estimate == pytest.approx(5896.19842116)


def test_a_squared_income_keeps_its_rank():
    data = pension(covariates=" + ".join([*PENSION, "I(inc^2)"]))
    assert PLR.replace(seed=123).fit(data).estimate == pytest.approx(9598.0089, abs=1e-4)


def test_the_summary_lists_covariates_and_nuisance_errors():
    covariates = ["p401" if name == "inc" else name for name in PENSION]
    result = PLR.replace(seed=123).fit(pension(covariates=covariates))
    assert figures(result) == pytest.approx((-1477.77, 1941.48), abs=0.005)
    assert "age, p401, educ" in result.summary()
    assert "Out-of-fold RMSE: outcome" in result.summary()


def test_each_arms_error_is_measured_on_that_arm():
    errors = IRM.fit(changed(y=10 * DATA.d + DATA.frame.x1)).nuisance_error
    assert max(errors["outcome_0"], errors["outcome_1"]) < 1e-12


# Truth.


def draw(rng, n=400, n_clusters=None):
    """The effect is 1 + x, and 1 for everybody on average, as for those the instrument moves."""
    cluster = np.arange(n) % (n_clusters or n)
    x, shock = rng.normal(size=(2, n))
    z = rng.random(n)[cluster] < 0.5
    d = np.where(rng.random(n) < 0.7, z, rng.random(n) < 0.5)
    y = x + d * (1 + x) + (shock[cluster] + rng.normal(size=n)) * (0.5 + d)
    return y, d, x, z, cluster


@pytest.mark.parametrize("case", ["ATE", "ATT", "plr", "pliv", "iivm", "clusters", "weights"])
def test_intervals_cover(case):
    rng, covered = np.random.default_rng(0), []
    options = {"estimand" if case.isupper() else "model": case}
    dml = IRM.replace(**{} if case in ("clusters", "weights") else options, n_folds=3)
    for seed in range(200):
        y, d, x, z, cluster = draw(rng, n_clusters=80 if case == "clusters" else None)
        roles = {"instrument": z if "iv" in case else None}
        roles["cluster"] = cluster if case == "clusters" else None
        # These weights tilt x to a mean of 0.5.
        roles["weights"], truth = (np.exp(x / 2), 1.5) if case == "weights" else (None, 1)
        low, high = (
            dml.replace(seed=seed).fit(Data.from_arrays(y, d, x, **roles), n_jobs=1).conf_int()
        )
        covered.append(low < truth < high)
    assert 0.9 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("partial_out", ["covariates", "instruments", "both"])
def test_without_splitting_pliv_is_two_stage_least_squares(partial_out):
    data = simulated(treatment="dose", instrument=["z", "z2"])
    exogenous = np.column_stack([np.ones(data.n_obs), data.X])
    Z = np.column_stack([exogenous, data.instruments])
    W = data.d[:, None] if partial_out == "instruments" else np.column_stack([data.d, exogenous])
    loadings = np.linalg.pinv(Z @ np.linalg.lstsq(Z, W)[0])
    beta = loadings @ data.y
    expected = beta[0], np.linalg.norm(loadings[0] * (data.y - W @ beta))
    result = PLR.replace(model="pliv", partial_out=partial_out, n_folds=1).fit(data)
    assert figures(result) == pytest.approx(expected, rel=1e-10)
    assert ("no intercept" in result.summary()) == (partial_out == "instruments")


def test_a_learned_first_stage_finds_an_instrument_that_is_uncorrelated():
    rng, covered = np.random.default_rng(0), []
    squares = make_pipeline(PolynomialFeatures(), LinearRegression())
    dml = PLR.replace(model="pliv", partial_out="both", instrument_learner=squares, n_folds=2)
    for _ in range(100):
        x, z, shock, noise = rng.normal(size=(4, 500))
        d = z**2 + x + shock
        data = Data.from_arrays(5 + d + x + shock + noise, d, x, instrument=z)
        result = dml.fit(data, n_jobs=1)
        covered.append(abs(result.estimate - 1) < 1.96 * result.std_error < 0.15)
    assert 0.9 <= np.mean(covered) <= 0.99
    with pytest.warns(EstimationWarning, match="Weak instrument"):
        PLR.replace(model="pliv").fit(data)


def test_joint_intervals_are_wider_and_romano_wolf_is_no_stricter_than_holm():
    data = simulated(treatment=["d", "dose", "w"])
    result = PLR.replace(bootstrap="normal", n_bootstrap=4000).fit(data)
    critical = (result.conf_int(joint=True)[1] - result.estimate) / result.std_error
    assert critical.between(2.2, 2.45).all()  # Bonferroni's is 2.39
    assert (result.p_adjust() <= result.p_adjust("holm") + 0.02).all()
    assert list(result.tidy().term) == list(result.estimate.index) == ["d", "dose", "w"]


def test_group_effects_find_each_groups_effect_and_average_to_the_whole():
    data = changed(y=DATA.frame.x1 + DATA.d * (1 + 2 * DATA.frame.x4))
    np.testing.assert_allclose(IRM.fit(data).group_effects("x4").estimate, [1, 3])
    result = IRM.fit(DATA)
    groups = result.group_effects("region")
    assert np.average(groups.estimate, weights=groups.n_obs) == pytest.approx(result.estimate)
    signal = DATA.frame.assign(b=result.score_b[:, 0, 0]).groupby("region").b
    np.testing.assert_allclose(groups.std_error, signal.std(ddof=0) / signal.size() ** 0.5)
    quartiles = result.group_effects("x1")
    assert np.ptp(quartiles.n_obs) <= 1
    assert quartiles.shape == OLS().fit(DATA).group_effects("x1").shape == (4, 7)
    with pytest.raises(InputError, match="fixed before treatment"):
        result.group_effects("d")


@pytest.mark.parametrize("dml", [IRM, IRM.replace(estimand="ATT"), PLR], ids=["ate", "att", "plr"])
def test_row_order_and_units_do_not_matter(dml):
    folds, order = np.arange(300) % 5, np.random.default_rng(0).permutation(300)
    expected = np.array(figures(dml.fit(DATA, folds=folds)))
    assert figures(dml.fit(DATA.subset(order), folds=folds[order])) == pytest.approx(expected)
    rescaled = changed(y=DATA.y * 1e9, x1=DATA.frame.x1 / 1e9, x3=DATA.frame.x3 + 1e9)
    assert figures(dml.fit(rescaled, folds=folds)) == pytest.approx(expected * 1e9)


def test_swapping_the_arms_swaps_att_and_atc():
    att, atc = (
        IRM.replace(estimand="ATT").fit(DATA),
        IRM.replace(estimand="ATC").fit(changed(d=1 - DATA.d)),
    )
    assert figures(atc) == pytest.approx((-att.estimate, att.std_error))


def test_the_seed_alone_decides_the_result():
    result = FORESTS.fit(DATA, n_jobs=1)
    assert figures(FORESTS.fit(DATA, n_jobs=3)) == figures(result)
    with joblib.parallel_config("loky"):
        assert figures(FORESTS.fit(DATA, n_jobs=2)) == figures(result)
    assert FORESTS.replace(seed=1).fit(DATA).estimate != result.estimate


def test_a_result_can_be_stored_and_replayed():
    result = pickle.loads(pickle.dumps(FORESTS.replace(n_repeats=2).fit(DATA)))
    replayed = IRM.replace(n_repeats=2).fit(
        DATA, folds=result.folds, predictions=result.predictions
    )
    assert figures(replayed) == figures(result)


class Memory(RegressorMixin, BaseEstimator):
    """Predicts whether it was trained on a row with this value of the first covariate."""

    def fit(self, X, y):
        self.seen_ = X[:, 0]
        return self

    def predict(self, X):
        return np.isin(X[:, 0], self.seen_)


@pytest.mark.parametrize(
    ("first", "cluster"), [("x1", None), ("firm", "firm"), ("year", ["firm", "year"])]
)
def test_no_row_or_cluster_helps_to_predict_itself(first, cluster):
    data = simulated(covariates=[first, "x2"], cluster=cluster)
    result = PLR.replace(outcome_learner=Memory(), n_folds=3, n_repeats=2).fit(data)
    assert not result.predictions["outcome"].any()


def test_stratified_folds_share_out_a_rare_arm():
    data = changed(d=np.arange(300) < 10)
    folds = IRM.replace(stratify=True).fit(data).folds[0].cells
    assert np.bincount(folds, data.d).tolist() == [2] * 5


def test_missing_covariates_go_to_learners_that_take_them():
    data = changed({"missing": "keep"}, x2=DATA.frame.x2.mask(DATA.frame.x3 == 0))
    boosted = DML(
        outcome_learner=HistGradientBoostingRegressor(max_iter=30),
        treatment_learner=HistGradientBoostingClassifier(max_iter=5),
    ).fit(data)
    assert boosted.n_obs == 300
    assert abs(boosted.estimate - 1) < 3 * boosted.std_error
    with pytest.raises(InputError, match="takes no missing covariates"):
        IRM.fit(data)


@pytest.mark.parametrize("partial_out", ["covariates", "both"])
def test_a_weak_instrument_is_warned(partial_out):
    with pytest.warns(EstimationWarning, match="Weak instrument"):
        PLR.replace(model="pliv", partial_out=partial_out).fit(simulated(instrument="w"))


@pytest.mark.parametrize(
    ("dml", "data", "given", "message"),
    [
        (IRM, simulated(treatment="dose"), {}, "must be binary"),
        (IRM, simulated(covariates=[]), {}, "at least one covariate"),
        (IRM, changed(d=np.arange(300) < 3), {}, "3 treated row"),
        (PLR, changed(x4=DATA.d), {}, "covariates determine the treatment"),
        (IRM, changed(x4=DATA.d), {}, "covariates determine"),
        (PLR.replace(model="pliv"), DATA, {}, "needs Data.*instrument"),
        (BOTH.replace(treatment_learner=Logit()), INSTRUMENTED, {}, "as instrument_learner"),
        (BOTH, INSTRUMENTED, {"predictions": {"first_stage": DATA.y}}, "needs predictions"),
        (BOTH, changed({"instrument": "z"}, z=DATA.frame.x1), {}, "no use of the instruments"),
        (PLR.replace(model="irm"), DATA, {}, "needs probabilities"),
        (IRM.replace(outcome_learner=Logit()), DATA, {}, "target is not 0/1"),
        (IRM.replace(n_folds=20), simulated(cluster="year"), {}, "12 clusters"),
        (
            IRM.replace(model="iivm", always_takers=False),
            simulated(instrument="z"),
            {},
            "row.* have",
        ),
        (IRM, DATA, {"folds": np.arange(299) % 5}, "299 rows"),
        (IRM, DATA, {"folds": np.arange(300) % 3}, "Make them agree"),
        (IRM, simulated(cluster="firm"), {"folds": np.arange(300) % 5}, "splits a cluster"),
        (IRM, DATA, {"predictions": {"outcome": DATA.y}}, "no nuisance 'outcome'"),
        (IRM, DATA, {"predictions": {"outcome_0": DATA.y}}, "needs predictions"),
        (IRM, DATA, {"predictions": {"treatment": DATA.y}}, "must be probabilities"),
        (IRM, DATA, {"predictions": {"treatment": DATA.d[1:]}}, "of shape"),
        (IRM, DATA, {"predictions": {"treatment": DATA.frame.x4[::-1]}}, "another index"),
        (IRM, DATA, {"fold": 1}, "cannot be given 'fold'"),
        (IRM, DATA, {"n_jobs": 0}, "n_jobs must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_refused(dml, data, given, message):
    with pytest.raises(InputError, match=message):
        dml.fit(data, **given)


def test_pooled_arms_share_one_outcome_model():
    result = IRM.replace(pool_arms=True, n_folds=1).fit(DATA)
    gaps = result.predictions["outcome_1"] - result.predictions["outcome_0"]
    assert gaps == pytest.approx(OLS(interact=False).fit(DATA).estimate)
    with pytest.raises(InputError, match="pool_arms needs"):
        PLR.replace(pool_arms=True)


@pytest.mark.parametrize("estimand", ["ATT", "ATC"])
def test_each_estimand_takes_its_arm_of_a_pooled_model(estimand):
    both = IRM.replace(pool_arms=True, n_repeats=2)
    [(name, values)] = list(both.replace(estimand=estimand).fit(DATA).predictions.items())[1:]
    assert values == pytest.approx(both.fit(DATA).predictions[name])
