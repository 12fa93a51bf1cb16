import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import special

from pyimpl import (
    AIPW,
    DML,
    IPW,
    OLS,
    TMLE,
    CausalForest,
    Data,
    DifferenceInMeans,
    DoubleSelection,
    InputError,
    KernelRegression,
    Matching,
    PlugIn,
    TLearner,
    datasets,
)
from pyimpl.diagnostics import support
from pyimpl.learners import Forest, Linear, Logit

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning")

LINEAR = {"outcome_learner": Linear(), "treatment_learner": Logit()}
PLR = DML(model="plr", outcome_learner=Linear(), treatment_learner=Linear())
LINEAR_IN_Y = [
    OLS(),
    OLS(estimand="ATT"),
    OLS(interact=False),
    DifferenceInMeans(),
    DoubleSelection(),
    IPW(),
    IPW(estimand="ATC", clip=0.2),
    IPW(estimand="ATO"),
    KernelRegression(bandwidth=0.5),
    KernelRegression(estimand="ATT", bandwidth=0.5),
]


def nsw(controls=None):
    rows = datasets.load("nsw_dw")
    if controls:
        rows = pd.concat([rows[rows.treat == 1], datasets.load(controls)], ignore_index=True)
    covariates = ["age", "educ", "black", "hisp", "marr", "nodeg", "re74", "re75"]
    return Data(rows, outcome="re78", treatment="treat", covariates=covariates)


def confounded(n=500, seed=0, **roles):
    """The effect is 1, and `u` a confounder that is left out."""
    rng = np.random.default_rng(seed)
    a, b, u, noise = rng.normal(size=(4, n))
    d = 1 * (rng.random(n) < special.expit(0.5 * a + 0.5 * u))
    columns = {"y": d + a + b + 0.5 * u + noise, "d": d, "a": a, "b": b, "u": u}
    rows = pd.DataFrame(columns | {"w": rng.uniform(1, 2, n), "g": np.arange(n) // 5})
    return Data(rows, **{"outcome": "y", "treatment": "d", "covariates": ["a", "b"]} | roles)


@pytest.mark.parametrize(
    "estimator",
    [
        OLS(),
        Matching(),
        Matching(metric="logit_propensity"),
        DML(**LINEAR),
        PLR,
        CausalForest(n_trees=200),
        DifferenceInMeans(),
        DoubleSelection(),
        IPW(),
        AIPW(),
        TMLE(outcome_learner=Linear(), treatment_learner=Logit()),
        PlugIn(outcome_learner=Forest(n_trees=10)),
        KernelRegression(bandwidth=1),
    ],
    ids=repr,
)
def test_poor_overlap_shows_unasked_and_only_where_it_is_poor(estimator):
    result = estimator.fit(nsw("psid1"))
    assert result.summary().count("Poor overlap") == 1
    assert any("Poor overlap" in caution for caution in result.to_dict()["cautions"])
    assert result.overlap().remarks
    assert "Poor overlap" not in estimator.fit(nsw()).summary()


def test_the_remark_follows_the_estimand_and_the_rows_used():
    data = nsw("psid1")
    for estimator in [OLS(estimand="ATT"), IPW(estimand="ATT"), IPW(estimand="ATO")]:
        assert estimator.fit(data).concerns == ()
    assert OLS(estimand="ATC").fit(data).concerns
    assert IPW().fit(IPW().fit(data).overlap().trim()).concerns == ()


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_moderate_propensities_that_part_the_arms(estimand):
    d = np.arange(200) % 2
    e = 0.2 + 0.6 * d + np.linspace(0, 0.1, 200)
    e[:4] = e[:4][::-1]  # a few rows on the wrong side do not make the arms overlap
    result = IPW(estimand=estimand, propensity="e").fit(known(e, d))
    assert "beyond nearly all" in result.cautions[0]


def test_fit_does_not_look_for_overlap_and_a_summary_samples_large_data(monkeypatch):
    sizes, logit = [], support.logistic.logit
    monkeypatch.setattr(support, "SUMMARY_CELLS", 8_000)
    monkeypatch.setattr(
        support.logistic,
        "logit",
        lambda X, d, *a, **k: sizes.append(len(d)) or logit(X, d, *a, **k),
    )
    result = OLS().fit(nsw("psid1"))
    assert sizes == []
    assert "Poor overlap" in result.summary()
    assert sizes == [185 + 500]


def test_more_columns_than_rows_are_no_sign_of_poor_overlap():
    rng = np.random.default_rng(0)
    data = Data.from_arrays(rng.normal(size=60), np.arange(60) % 2, rng.normal(size=(60, 80)))
    assert DoubleSelection().fit(data).concerns == ()
    assert DifferenceInMeans().fit(data).concerns == ()
    with pytest.raises(InputError, match="by chance"):
        DifferenceInMeans().fit(data).overlap()


def known(e, d):
    rows = pd.DataFrame({"y": np.arange(len(e)), "d": d, "e": e}, index=np.arange(len(e)) + 100)
    return Data(rows, outcome="y", treatment="d", covariates=[])


def test_effective_sizes_and_extreme_weights_by_hand():
    overlap = IPW(propensity="e").fit(known([0.5, 0.5, 0.1, 0.5, 0.5], [1, 1, 1, 0, 0])).overlap()
    assert overlap.table.effective_size.tolist() == pytest.approx([2, 14**2 / 108])
    assert overlap.extreme_weights(1).share.to_dict() == pytest.approx({102: 10 / 14})


@pytest.mark.parametrize(("estimand", "threshold"), [("ATE", 0.1018), ("ATT", 0.2847)])
def test_crumps_threshold_for_uniform_propensities(estimand, threshold):
    # The ATE's is in table 1 of Crump et al. (2009). For the ATT, with the treated uniform,
    # a solves 1 / a = −2 ln(a) / (1 − a).
    e = np.repeat((np.arange(20_000) + 0.5) / 20_000, 2)
    overlap = IPW(estimand=estimand, propensity="e").fit(known(e, np.arange(len(e)) % 2)).overlap()
    assert overlap.threshold == pytest.approx(threshold, abs=2e-4)
    kept = overlap.trim(0.2).frame.e
    assert (kept.min(), kept.max()) == pytest.approx((0.2 * (estimand == "ATE"), 0.8), abs=1e-4)


def test_good_overlap_needs_no_trimming():
    assert IPW().fit(nsw()).overlap().trim().n_obs == nsw().n_obs


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("estimator", LINEAR_IN_Y, ids=repr)
def test_the_weights_are_the_estimators_own(estimator, weights):
    if weights and isinstance(estimator, DoubleSelection | KernelRegression):
        weights = None
    data = confounded(weights=weights)
    result = estimator.fit(data)
    control, treated = (np.average(data.y, weights=result.weights * (data.d == k)) for k in (0, 1))
    assert treated - control == pytest.approx(result.estimate)


@pytest.mark.parametrize("estimator", [OLS(), OLS(interact=False), IPW(estimand="ATO")], ids=repr)
def test_regression_and_overlap_weights_balance_the_means_exactly(estimator):
    table = estimator.fit(nsw("psid1")).balance()
    before, after = table.loc["before"], table.loc["after"]
    assert (before.mean_treated / before.mean_control - 1).abs().min() > 0.1
    assert after.mean_treated.to_numpy() == pytest.approx(after.mean_control.to_numpy())


@pytest.mark.parametrize("estimator", [AIPW(), DML(**LINEAR), PLR, TLearner(**LINEAR)], ids=repr)
def test_other_weights_improve_balance(estimator):
    table = estimator.fit(confounded(2_000)).balance(["a"])
    before, after = (table.mean_treated - table.mean_control).abs()
    assert after < before / 10


def test_a_subclass_keeps_its_weights():
    class Mine(OLS):
        pass

    assert Mine().fit(nsw()).weights.equals(OLS().fit(nsw()).weights)


def test_the_true_confounders_shares_give_the_long_regression():
    short, data = OLS(interact=False).fit(confounded()), confounded(covariates=["a", "b", "u"])
    long = OLS(interact=False, variance="classical").fit(data)

    def partial_r2(y, *others):
        controls = np.column_stack([np.ones(len(y)), data.X[:, :2], *others])
        sums = [np.linalg.lstsq(X, y)[1] for X in (controls, np.c_[controls, data.X[:, 2]])]
        return 1 - (sums[1] / sums[0]).item()

    shares = partial_r2(data.y, data.d), partial_r2(data.d)
    assert short.sensitivity().bounds(*shares).low == pytest.approx(long.estimate)
    classical = OLS(interact=False, variance="classical").fit(confounded()).sensitivity()
    assert classical.bounds(*shares).conf_low == pytest.approx(long.conf_int()[0])
    # Without splitting, the partially linear model is that regression.
    unsplit = PLR.replace(n_folds=1).fit(confounded()).sensitivity()
    assert unsplit.bounds(*shares).low == pytest.approx(long.estimate)


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_the_interactive_scale_in_an_experiment(estimand):
    # With unit noise and a propensity of 1/4, σ²ν² is 1/e + 1/(1 − e), or one arm's term of it.
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 50_000))
    d = rng.random(len(x)) < 0.25
    result = DML(estimand=estimand, **LINEAR).fit(Data.from_arrays(d + x + noise, d, x))
    bounds = result.sensitivity().bounds(1, 0.5)
    expected = {"ATE": 16 / 3, "ATT": 1, "ATC": 1}[estimand]
    assert (bounds.high - result.estimate) ** 2 == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    "estimator", [DML(n_folds=2, **LINEAR), AIPW(estimand="ATT"), PLR], ids=repr
)
def test_the_bounds_standard_errors_match_their_spread(estimator):
    fits = [estimator.fit(confounded(800, seed), n_jobs=1) for seed in range(150)]
    bounds = pd.DataFrame([fit.sensitivity().bounds(0.8, 0.8) for fit in fits])
    assert (bounds.low - bounds.conf_low).mean() / 1.96 == pytest.approx(bounds.low.std(), rel=0.15)


@pytest.mark.parametrize(
    "estimator",
    [
        OLS(),
        DoubleSelection(),
        PLR,
        DML(n_repeats=2, **LINEAR),
        AIPW(),
        TMLE(outcome_learner=Linear(), treatment_learner=Logit()),
    ],
    ids=repr,
)
def test_robustness_values_are_where_the_bounds_reach_zero(estimator):
    roles = {} if estimator == DoubleSelection() else {"weights": "w", "cluster": "g"}
    result = estimator.fit(confounded(**roles))
    analysis = result.sensitivity()
    none = analysis.bounds(0, 0)
    assert (none.conf_low, none.conf_high) == pytest.approx(result.conf_int(), rel=2e-3)
    assert analysis.bounds(*[analysis.robustness_value] * 2).low == pytest.approx(0, abs=1e-9)
    interval = analysis.bounds(*[analysis.interval_robustness_value] * 2)
    assert interval.conf_low == pytest.approx(0, abs=1e-9)
    # Both covariates explain the outcome, and only the first the treatment.
    a, b = (analysis.benchmark(name, [1]).iloc[0] for name in "ab")
    assert a.treatment_r2 > 0.02 > b.treatment_r2
    assert min(a.outcome_r2, b.outcome_r2) > 0.4


def test_plots():
    result = OLS().fit(confounded())
    ax = result.overlap().plot()
    treated, control = (patch.get_data().values.sum() for patch in ax.patches[:2])
    assert (treated, control) == pytest.approx((100, -100))

    analysis = result.sensitivity()
    ax = analysis.plot(analysis.benchmark("a", [0.2, 0.4]))
    for treatment_r2, outcome_r2 in ax.collections[1].get_paths()[0].vertices[::20]:
        assert analysis.bounds(outcome_r2, treatment_r2).low == pytest.approx(0, abs=0.01)
    assert "0.4x a" in [text.get_text() for text in ax.texts]
    matplotlib.pyplot.close("all")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: IPW().fit(confounded()).sensitivity(), "no sensitivity analysis"),
        (lambda: OLS().fit(confounded()).sensitivity().bounds(0.1, 1), "treatment_r2"),
        (lambda: OLS().fit(confounded()).sensitivity().benchmark("z"), "not among"),
        (lambda: OLS().fit(confounded()).sensitivity().benchmark("a", [99]), "as strong as 99x"),
        (lambda: PlugIn(outcome_learner=Linear()).fit(confounded()).balance(), "no weights"),
        (lambda: PLR.fit(confounded(treatment="u")).overlap(), "binary treatment"),
        (lambda: IPW().fit(confounded()).overlap().trim(0.5), "without rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_dmls_weights_are_clipped_at_both_ends_as_its_fit_is():
    data = confounded()
    e = np.where(np.arange(data.n_obs) % 2, 0.5, 0.001)
    weights = DML(estimand="ATT", **LINEAR).fit(data, propensity=e).weights[data.d == 0]
    assert weights.min() / weights.max() == pytest.approx(0.01 / 0.99)


def test_a_benchmark_that_would_measure_something_else_is_refused():
    data = confounded(covariates=["a", "b", "w"])
    for estimator in [AIPW(), DML(**LINEAR)]:
        with pytest.raises(InputError, match="was given its propensity"):
            estimator.fit(data, propensity=0.5).sensitivity().benchmark("a")
    with pytest.raises(InputError, match="Name it in keep"):
        DoubleSelection().fit(data).sensitivity().benchmark("w")


@pytest.mark.parametrize("outcome", [1.0, lambda rows: rows.d + rows.a])
def test_a_perfect_fit_has_no_benchmark(outcome):
    plain = confounded()
    analysis = OLS().fit(Data(plain.frame.assign(y=outcome), **plain.roles())).sensitivity()
    with pytest.raises(InputError, match="fits perfectly"):
        analysis.benchmark("a")
    with pytest.raises(InputError, match="the table that benchmark"):
        analysis.plot("a")
