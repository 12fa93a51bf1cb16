import pickle
import tracemalloc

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
    Data,
    DifferenceInMeans,
    DoubleSelection,
    EstimationWarning,
    InputError,
    KernelRegression,
    PlugIn,
)
from pyimpl.designs import ThesisExample3
from pyimpl.learners import Forest, Linear, Logit, Sieve, Smoother, kernel_sums, smoother
from pyimpl.regression import SERIAL

PARAMETRIC = {"outcome_learner": Linear(), "treatment_learner": Logit()}
G_COMPUTATION = PlugIn(outcome_learner=Linear())
ADJUSTED = [
    IPW(),
    IPW(treatment_learner=Sieve(degree=2)),
    AIPW(),
    TMLE(**PARAMETRIC),
    TMLE(weighted=True, **PARAMETRIC),
    G_COMPUTATION,
    KernelRegression(bandwidth=0.7),
    KernelRegression(on="propensity", bandwidth=0.3),
]
EVERY = [*ADJUSTED, KernelRegression(), DoubleSelection(), DifferenceInMeans()]
COVARIATES = ["a", "b", "c"]


def chance(a, b):
    return special.expit(0.7 * a - 0.4 * b)


def frame(n=400, seed=0, n_clusters=40):
    """The effect is 1 + a."""
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, n))
    d = 1.0 * (rng.random(n) < chance(a, b))
    y = d * (1 + a) + a + b + noise * (1 + d / 2)
    more = {"w": rng.integers(1, 4, n), "group": rng.integers(n_clusters, size=n)}
    return pd.DataFrame({"y": y, "d": d, "a": a, "b": b, "c": c, "e": chance(a, b), **more})


def data_of(rows, **roles):
    return Data(rows, **{"outcome": "y", "treatment": "d", "covariates": COVARIATES} | roles)


def figures(result):
    return pytest.approx((result.estimate, result.std_error), rel=1e-6)


@pytest.fixture(scope="module")
def draws():
    return [data_of(frame(seed=seed)) for seed in range(300)]


def truth(estimand):
    a, b = special.ndtri((np.indices((400, 400)) + 0.5) / 400)
    e = chance(a, b)
    tilt = {"ATE": e**0, "ATT": e, "ATC": 1 - e, "ATO": e * (1 - e)}[estimand]
    return 1 + np.average(a, weights=tilt)


@pytest.mark.parametrize(("estimand", "effect"), [("ATE", 5), ("ATT", 6.5), ("ATC", 3.5)])
@pytest.mark.parametrize(
    "estimator",
    [*ADJUSTED[:6], IPW(normalize=False), AIPW(normalize=False), KernelRegression(bandwidth=0.01)],
    ids=repr,
)
def test_one_binary_covariate_gives_the_stratified_effect(estimator, estimand, effect):
    # The strata's effects are 2 and 8, and a quarter and three quarters of them are treated.
    x, d = np.repeat([0, 1], 8), np.array([1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0, 0])
    y = 3 * x + d * (2 + 6 * x) + np.tile([1, -1], 8)
    estimator = estimator.replace(estimand=estimand)
    assert estimator.fit(Data.from_arrays(y, d, x)).estimate == pytest.approx(effect)


@pytest.mark.parametrize("estimator", EVERY, ids=repr)
def test_outcomes_without_noise(estimator):
    assert estimator.fit(data_of(frame().assign(y=lambda rows: rows.d))).estimate == pytest.approx(
        1
    )
    if not isinstance(estimator, TMLE | DoubleSelection):
        assert estimator.fit(data_of(frame().assign(y=2.0))).p_value == 1


def test_difference_in_means_by_hand():
    result = DifferenceInMeans().fit(Data.from_arrays([1, 3, 4, 6, 8], [0, 0, 1, 1, 1], np.eye(5)))
    assert (result.estimate, result.std_error**2) == pytest.approx((4, 2 / 2 + 4 / 3))
    assert result.df == pytest.approx((7 / 3) ** 2 / (1 + (4 / 3) ** 2 / 2))
    assert "not adjusted for" in result.summary()


@pytest.mark.parametrize(
    "estimator",
    [
        *(e.replace(estimand=s) for e in ADJUSTED if e != ADJUSTED[1] for s in ("ATE", "ATT")),
        IPW(estimand="ATO"),
        IPW(normalize=False),
        IPW(propensity="e"),
        IPW(treatment_learner=Sieve()),
        AIPW(outcome_covariates=["c"]),
        AIPW(estimand="ATC", treatment_covariates=["c"]),
    ],
    ids=repr,
)
def test_coverage(estimator, draws):
    fits = [estimator.fit(data, n_jobs=1) for data in draws]
    errors = np.array([fit.estimate for fit in fits]) - truth(estimator.estimand)
    std_errors = np.array([fit.std_error for fit in fits])
    assert 0.91 <= np.mean(np.abs(errors) < 1.96 * std_errors) <= 0.985
    assert std_errors.mean() == pytest.approx(errors.std(), rel=0.15)


@pytest.mark.parametrize("estimator", [IPW(), AIPW(), TMLE(**PARAMETRIC)], ids=repr)
def test_copies_of_a_row_add_no_information_if_clustered(estimator):
    estimator, rows = estimator.replace(clip=0.01), frame().assign(row=range(400))
    once = estimator.fit(data_of(rows, cluster="row"))
    thrice = estimator.fit(data_of(pd.concat([rows] * 3), cluster="row"))
    assert (thrice.estimate, thrice.std_error) == figures(once)


@pytest.mark.parametrize("estimator", [*ADJUSTED[:6], DifferenceInMeans()], ids=repr)
def test_whole_weights_are_copies(estimator):
    rows = frame()
    estimator = estimator.replace(clip=0.01) if isinstance(estimator, TMLE) else estimator
    weighted = estimator.fit(data_of(rows.assign(w=rows.w * 1e9), weights="w"))
    copied = estimator.fit(data_of(rows.loc[rows.index.repeat(rows.w)]))
    assert weighted.estimate == pytest.approx(copied.estimate)


@pytest.mark.parametrize("estimator", EVERY, ids=repr)
def test_order_units_labels_and_threads(estimator):
    rows = frame()
    result = estimator.fit(data_of(rows), n_jobs=1)
    assert estimator.fit(data_of(rows), n_jobs=2).estimate == result.estimate
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    shuffled = estimator.fit(data_of(rows.sample(frac=1, random_state=0)))
    assert (shuffled.estimate, shuffled.std_error) == figures(result)
    other_units = rows.assign(y=rows.y * 1e-9, a=rows.a * 1e9, b=rows.b * 1e-9, c=rows.c + 1e8)
    scaled = estimator.fit(data_of(other_units))
    assert (scaled.estimate * 1e9, scaled.std_error * 1e9) == figures(result)
    shifted = estimator.fit(data_of(rows.assign(y=rows.y + 1e8)))
    assert (shifted.estimate, shifted.std_error) == figures(result)
    padded = estimator.fit(data_of(rows.assign(k=0.1), covariates=[*COVARIATES, "k"]))
    assert (padded.estimate, padded.std_error) == figures(result)
    swapped = estimator.fit(data_of(rows.assign(d=1 - rows.d)))
    assert (-swapped.estimate, swapped.std_error) == figures(result)


@pytest.mark.parametrize("estimator", ADJUSTED, ids=repr)
def test_the_atc_is_the_other_arms_att(estimator):
    rows = frame()
    atc = estimator.replace(estimand="ATC").fit(data_of(rows))
    att = estimator.replace(estimand="ATT").fit(data_of(rows.assign(d=1 - rows.d)))
    assert (-att.estimate, att.std_error) == figures(atc)


def test_the_pattern_of_the_thesis_table_3_2():
    # Van Zeebroeck (2024): about 1 where a right model is used, and 1.24 to 1.26 elsewhere.
    data = ThesisExample3(n=100_000).draw(0).data
    right, wrong = "x1 + x1:x2 + I(x2^2)", "x1 + x2"
    for outcome, propensity, expected in [
        (right, wrong, (1, 1.25, 1)),
        (wrong, right, (1.25, 1, 1)),
        (wrong, wrong, (1.25, 1.25, 1.25)),
    ]:
        fits = [
            OLS().fit(Data(data.frame, **data.roles() | {"covariates": outcome})),
            IPW().fit(Data(data.frame, **data.roles() | {"covariates": propensity})),
            AIPW(outcome_covariates=outcome, treatment_covariates=propensity).fit(data),
        ]
        assert [fit.estimate for fit in fits] == pytest.approx(expected, abs=0.05)


def test_a_sieve_or_a_smoother_finds_the_curvature_that_a_linear_model_misses():
    data = ThesisExample3(n=8_000).draw(1).data
    assert IPW().fit(data).estimate > 1.15
    assert IPW(treatment_learner=Sieve()).fit(data).estimate == pytest.approx(1, abs=0.08)
    small = data.subset(np.arange(2_000))
    robinson = DML(model="plr", outcome_learner=Smoother(), treatment_learner=Smoother(), n_folds=2)
    for estimator in (robinson, KernelRegression()):
        assert estimator.fit(small).estimate == pytest.approx(1, abs=0.12)


def test_the_plug_in_keeps_the_bias_that_dml_and_tmle_remove():
    forest = Forest(n_trees=50, min_node_size=50)
    draws = [ThesisExample3(n=2_000, p=10).draw(seed).data for seed in range(6)]
    estimators = [
        PlugIn(outcome_learner=forest),
        DML(outcome_learner=forest, treatment_learner=forest),
        TMLE(outcome_learner=forest, treatment_learner=forest),
    ]
    plug_in, dml, tmle = (np.mean([e.fit(x).estimate - 1 for x in draws]) for e in estimators)
    assert plug_in > 1.3 * max(abs(dml), abs(tmle))


def test_the_plug_in_reports_only_a_standard_error_that_it_can_justify():
    result = PlugIn(outcome_learner=Forest(n_trees=10)).fit(data_of(frame()))
    assert np.isnan([result.std_error, result.p_value, *result.conf_int()]).all()
    assert result.to_dict()["std_error"] is None
    assert "no standard error" in result.summary()
    assert G_COMPUTATION.fit(data_of(frame())).estimate == pytest.approx(
        OLS().fit(data_of(frame())).estimate
    )


def test_a_rare_treatment_is_not_clipped_into_confounding():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200_000)
    d = rng.random(len(x)) < special.expit(0.5 * x - 6)
    result = IPW().fit(Data.from_arrays(d + 2 * x + rng.normal(size=len(x)), d, x))
    assert result.estimate == pytest.approx(1, abs=3 * result.std_error)
    assert (result.n_clipped, result.concerns) == (0, ())


def test_tmle_stays_within_the_range_of_the_outcome_and_takes_dmls_predictions():
    rows = frame().assign(y=lambda rows: 1 * (rows.y > 4))
    forest = Forest(n_trees=20)
    predictions = (
        DML(outcome_learner=forest, treatment_learner=forest).fit(data_of(rows)).predictions
    )
    result = TMLE().fit(data_of(rows), predictions=predictions)
    assert 0 <= result.targeted.min() < result.targeted.max() <= 1
    assert result.propensity.tolist() == predictions["treatment"].ravel().tolist()


def test_ratios_of_a_two_by_two_table():
    y, d = np.repeat([1, 0, 1, 0], [30, 70, 10, 90]), np.repeat([1, 0], 100)
    table = AIPW().fit(Data.from_arrays(y, d, np.empty((200, 0)))).ratios()
    assert table.estimate.tolist() == pytest.approx([3, 27 / 7])
    variances = [1 / 30 + 1 / 10 - 2 / 100, 1 / 30 + 1 / 70 + 1 / 10 + 1 / 90]
    assert (table.std_error**2).tolist() == pytest.approx(variances)
    with pytest.raises(InputError, match="0/1 outcome"):
        AIPW().fit(data_of(frame())).ratios()


def test_double_selection_covers_with_more_covariates_than_rows():
    covered = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 300))
        # The first covariate matters too little to the outcome for its lasso to find it.
        d = 2 * X[:, 0] + rng.normal(size=150)
        y = 0.5 * d - 0.8 * X[:, 0] + 2 * X[:, 1] + rng.normal(size=150)
        result = DoubleSelection().fit(Data.from_arrays(y, d, X))
        assert {"x1", "x2"} <= set(result.selected)
        covered.append(abs(result.estimate - 0.5) < 1.96 * result.std_error)
    assert np.mean(covered) >= 0.9


def test_the_bandwidth_search_has_the_right_gradient_and_drops_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y, logs = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=300), np.log([0.4, 0.9])

    def error(logs):
        return smoother.leave_one_out(X, y, np.exp(logs), np.arange(0, 300, 2), SERIAL)

    differences = [(error(logs + h)[0] - error(logs - h)[0]) / 2e-6 for h in 1e-6 * np.eye(2)]
    assert error(logs)[1] == pytest.approx(differences, rel=1e-6)
    signal, noise = smoother.cross_validated(X, y, SERIAL)
    assert 0.03 < signal < 0.3 < 1 < noise


def test_a_remote_row_leans_on_its_nearest_neighbour():
    kernel = kernel_sums.Kernel(np.array([[0.0], [1.0]]), np.array([0.01]), SERIAL)
    assert kernel.smooth(np.array([5.0, 7.0]), np.array([[1e6], [-1e6]]))[0].tolist() == [7, 5]


@pytest.mark.parametrize(
    ("n_columns", "bandwidth"), [(1, 0.01), (1, 0.3), (1, 500), (2, 0.1), (2, 1)]
)
def test_factored_sums_are_those_over_all_pairs(n_columns, bandwidth):
    rng = np.random.default_rng(0)
    X, at = rng.standard_t(3, size=(2, 1500, n_columns))
    if n_columns > 1:
        X, at = X.round(), at.round()
    at[0], (y, shares), widths = 1e3, rng.random((2, 1500)), np.full(n_columns, bandwidth)
    kernel = kernel_sums.Kernel(X, widths, SERIAL)
    for points, own in [(at, None), (X, np.arange(1500))]:
        assert kernel_sums._factors(kernel.scaled(points), kernel.Z) is not None
        exponents = -0.5 * (((points[:, None] - X) / bandwidth) ** 2).sum(axis=2)
        if own is not None:
            exponents[own, own] = -np.inf
        weights = special.softmax(exponents, axis=1)
        means, lent = kernel.smooth(y, points, shares, own)
        assert means == pytest.approx(weights @ y, abs=1e-10)
        assert lent == pytest.approx(shares @ weights, abs=1e-10)


def test_points_that_are_all_remote_lean_on_their_nearest_rows():
    X = np.linspace(0, 1, 1500)[:, None]
    kernel = kernel_sums.Kernel(X, np.array([0.01]), SERIAL)
    means, lent = kernel.smooth(X[:, 0], X + 100, np.ones(1500))
    assert (means, lent[-1]) == (pytest.approx(1), pytest.approx(1500))


def test_factored_sums_find_the_same_bandwidths(monkeypatch):
    estimator, data = KernelRegression(on="propensity"), data_of(frame(2400))
    factored = estimator.fit(data)
    monkeypatch.setattr(kernel_sums, "PAIRS_PER_ROW", np.inf)
    by_pairs = estimator.fit(data)
    assert (factored.estimate, factored.std_error) == figures(by_pairs)
    np.testing.assert_allclose(factored.bandwidths, by_pairs.bandwidths, rtol=1e-6)


def test_only_rows_that_must_be_weighed_in_pairs_are_limited_to_250_000():
    rows = frame(250_001)
    with pytest.raises(InputError, match="at most 250,000"):
        KernelRegression().check(data_of(rows))
    KernelRegression().check(data_of(rows.round()))
    KernelRegression(on="propensity").check(data_of(rows))


def test_bandwidths_of_other_covariates_are_refused():
    result = KernelRegression(bandwidth=1).fit(data_of(frame()))
    again = KernelRegression().fit(result.data, bandwidths=result.bandwidths)
    assert again.estimate == result.estimate
    with pytest.raises(InputError, match="must have the rows"):
        KernelRegression().fit(result.data, bandwidths=result.bandwidths[::-1])


def test_g_computation_takes_covariates_of_its_own():
    own = G_COMPUTATION.replace(outcome_covariates="a + I(b^2)").fit(data_of(frame()))
    plain = G_COMPUTATION.fit(data_of(frame(), covariates="a + I(b^2)"))
    assert (own.estimate, own.std_error) == figures(plain)


@pytest.mark.parametrize("estimator", [OLS(), IPW(), AIPW()], ids=repr)
def test_a_fit_allocates_less_than_the_data(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 20))
    data = Data.from_arrays(X[:, 1], rng.random(len(X)) < special.expit(X[:, 0]), X)
    tracemalloc.start()
    estimator.fit(data, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.85 * X.nbytes


@pytest.mark.parametrize(
    ("estimator", "change", "roles", "message"),
    [
        (IPW(), {"a": lambda r: r.d + r.a / 100}, {}, "separate the arms"),
        (TMLE(**PARAMETRIC), {"a": lambda r: r.d}, {}, "separate the arms"),
        (DoubleSelection(), {"a": lambda r: r.d}, {}, "not identified"),
        (IPW(propensity="e"), {"e": lambda r: r.e * 2}, {}, "from 0 to 1"),
        (IPW(propensity="e"), {"e": lambda r: r.e.round()}, {}, "Set clip"),
        (TMLE(propensity="e", clip=0), {"e": lambda r: r.e.round()}, {}, "Set clip"),
        (IPW(propensity="score"), {}, {}, "'score'"),
        (IPW(treatment_learner=Linear()), {}, {}, "Use a classifier"),
        (
            IPW(treatment_learner=Sieve(degree=8)),
            {},
            {"covariates": [*"abcew"]},
            "more than 500 terms",
        ),
        (AIPW(outcome_learner=Logit()), {}, {}, "not 0/1"),
        (AIPW(outcome_covariates=["y"]), {}, {}, "both the outcome"),
        (AIPW(), {"d": lambda r: 1 * (r.index < 3)}, {}, "3 rows to learn outcome_1"),
        (TMLE(), {"y": 1.0}, {}, "is constant"),
        (TMLE(n_folds=50), {}, {"cluster": "group"}, "40 clusters"),
        (DoubleSelection(), {}, {"weights": "w"}, "cannot honour weights"),
        (DoubleSelection(keep=["z"]), {}, {}, "not among the covariates"),
        (KernelRegression(), {}, {"weights": "w"}, "cannot honour weights"),
        (KernelRegression(), {}, {"covariates": []}, "needs covariates"),
        (DifferenceInMeans(), {"group": lambda r: r.d}, {"cluster": "group"}, "one cluster"),
        (IPW(), {"group": lambda r: r.d * r.group}, {"cluster": "group"}, "one cluster"),
    ],
)
def test_refusals(estimator, change, roles, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(data_of(frame().assign(**change), **roles))


@pytest.mark.parametrize(
    "build",
    [
        lambda: IPW(estimand="ATO", clip=0.1),
        lambda: AIPW(estimand="ATO"),
        lambda: DoubleSelection(estimand="ATT"),
        lambda: KernelRegression(propensity="e"),
        lambda: IPW(propensity="e", treatment_learner=Sieve()),
        lambda: AIPW(propensity="e", treatment_covariates=["a"]),
        lambda: AIPW().fit(data_of(frame()), predictions={"outcome": np.zeros(400)}),
        lambda: AIPW().fit(data_of(frame()), predictions={"treatment": np.zeros(3)}),
        lambda: KernelRegression().fit(data_of(frame()), bandwidths=[1, 2]),
    ],
)
def test_bad_options(build):
    with pytest.raises(InputError):
        build()


def test_cautions():
    few_treated = data_of(frame().assign(d=lambda rows: 1 * (rows.index < 19)))
    for estimator in [AIPW(), TMLE(**PARAMETRIC), G_COMPUTATION]:
        with pytest.warns(EstimationWarning, match="outcome_1 fits 4 coefficients to 19 rows"):
            estimator.fit(few_treated)
    with pytest.warns(EstimationWarning, match="Smoothing over 8 covariates"):
        KernelRegression(bandwidth=1).fit(ThesisExample3(n=100, p=8).draw().data)
    with pytest.warns(EstimationWarning, match="smoothing bias"):
        KernelRegression(bias_adjust=False).fit(data_of(frame()))
    with pytest.warns(EstimationWarning, match="overfits"):
        PlugIn(outcome_learner=Forest(n_trees=5), n_folds=1).fit(data_of(frame()))
    assert "as known" in IPW(treatment_learner=Forest(n_trees=5)).fit(data_of(frame())).notes[0]
