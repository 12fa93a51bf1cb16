import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

import rbridge
from pyimpl import Data, EstimationWarning, InputError, Matching, datasets
from pyimpl.learners import Forest

arrays = Data.from_arrays
BASE = [11, 13, 15, 1, 2, 3, 5], [1, 1, 1, 0, 0, 0, 0], [1, 2, 4, 1, 2, 4, 7]
TIED = np.array([[5, 7, 1, 2, 3, 9], [1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1]])
AS_R = Matching(estimand="ATT", variance_matches=0)


def frame(n=300, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=n), rng.normal(size=n).round(1), rng.integers(3, size=n)
    d = (0.6 * a + rng.normal(size=n) > 0.3).astype(int)
    y = a + b + d * (1 + a) + rng.normal(size=n)
    columns = {"y": y, "d": d, "a": a, "b": b, "c": c, "w": rng.uniform(0.5, 2, n)}
    return pd.DataFrame(columns | {"site": rng.choice(list("xyz"), n)}).rename(index="r{}".format)


def data(table=None, **roles):
    roles = {"outcome": "y", "treatment": "d", "covariates": ["a", "b", "c"]} | roles
    return Data(frame() if table is None else table, **roles)


def figures(result):
    return result.estimate, result.std_error


# What users of matching software have reported.


def test_a_constant_covariate_changes_nothing():
    y, d, x = BASE
    result = AS_R.fit(arrays(y, d, np.column_stack([x, np.full(7, 0.1)])))
    assert figures(result) == pytest.approx((11, 0.47140452))


def test_tied_pairs_carry_weights_that_total_the_treated():
    result = AS_R.fit(arrays(*TIED))
    assert figures(result) == pytest.approx((4, 0.7993052539))
    assert list(result.pairs().weight) == pytest.approx([1 / 3] * 6)
    matched = result.matched_frame()
    assert list(matched.index) == [0, 1, 2, 3, 4]
    assert list(matched.groupby("d").weight.sum()) == pytest.approx([2, 2])


def test_no_order_of_tied_rows_matters():
    for order in itertools.islice(itertools.permutations(range(6)), 0, None, 7):
        assert figures(AS_R.fit(arrays(*TIED[:, order]))) == pytest.approx((4, 0.7993052539))


def test_random_ties_take_a_seed():
    fits = [AS_R.replace(ties="random", seed=seed).fit(arrays(*TIED)) for seed in (1, 2, 3, 4)]
    assert [fit.estimate for fit in fits] == [4, 3.5, 3.5, 3.5]  # as R gives


@pytest.mark.parametrize(("metric", "effect"), [("propensity", 8), ("logit_propensity", 9)])
def test_the_scale_of_the_score_is_explicit(metric, effect):
    table = pd.DataFrame({"y": [10, 1, 2], "d": [1, 0, 0], "score": [0.90, 0.82, 0.97]})
    with pytest.warns(EstimationWarning, match="no standard error"):
        result = AS_R.replace(metric=metric, propensity="score").fit(data(table, covariates=[]))
    assert result.estimate == pytest.approx(effect)
    assert f"Matched on: {metric}" in result.summary()


@pytest.mark.parametrize(
    ("estimand", "expected"),
    [
        ("ATT", (11, 0.471404520791)),
        ("ATC", (10.75, 0.463512405443)),
        ("ATE", (76 / 7, 0.460881215944)),
    ],
)
def test_the_estimand_decides_who_is_matched(estimand, expected):
    assert figures(AS_R.replace(estimand=estimand).fit(arrays(*BASE))) == pytest.approx(expected)


# Properties.

SPECIFICATIONS = [
    Matching(),
    Matching(estimand="ATT", n_matches=3, metric="mahalanobis", bias_adjust=True),
    Matching(estimand="ATC", caliper=0.6, exact="c", population=False),
    Matching(metric="logit_propensity", caliper=0.1),
    Matching(estimand="ATT", metric="propensity", bias_adjust=True, bias_covariates=["a", "b"]),
    Matching(by="site", variance_matches=0, restrict=[("r0", "r1", 0), ("r2", "r3")]),
]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("estimator", SPECIFICATIONS, ids=range(len(SPECIFICATIONS)))
def test_invariances(estimator, weights):
    def fit(table, spec=estimator):
        return figures(spec.fit(data(table, weights=weights)))

    table = frame()
    estimate, error = expected = fit(table)
    assert fit(table.sample(frac=1, random_state=0)) == pytest.approx(expected)
    assert fit(table.assign(a=table.a * -1e-9, c=table.c + 1e9)) == pytest.approx(expected)
    assert fit(table.assign(a=table.a * 1e9, y=table.y + 1e9)) == pytest.approx(expected)
    assert fit(table.assign(y=table.y * -1e-9)) == pytest.approx(
        (-estimate / 1e9, error / 1e9), abs=0, rel=1e-6
    )
    mirrored = estimator.replace(
        estimand={"ATT": "ATC", "ATC": "ATT", "ATE": "ATE"}[estimator.estimand]
    )
    assert fit(table.assign(d=1 - table.d), mirrored) == pytest.approx((-estimate, error))


def test_the_bias_adjustment_removes_a_linear_bias():
    table = frame().eval("y = 3 * a - 2 * b + 5 * d")
    assert Matching(bias_adjust=True).fit(data(table)).estimate == pytest.approx(5)
    assert Matching().fit(data(table)).estimate != pytest.approx(5, abs=0.01)


def test_rows_that_are_dropped_leave_no_trace():
    table = frame()
    strays = table.head(9).assign(c=7, d=1, y=1e6).rename(index="stray {}".format)
    plain, more = (
        data(rows, covariates=["a", "c"]) for rows in (table, pd.concat([table, strays]))
    )
    for options in [{}, {"estimand": "ATT", "population": False}]:
        estimator = Matching(exact="c", tie_tolerance=0, **options)
        result = estimator.fit(more)
        assert result.dropped.to_dict() == dict.fromkeys(strays.index, "too few exact matches")
        assert figures(result) == pytest.approx(figures(estimator.fit(plain)))


# The result.


def test_the_matched_frame_gives_the_estimate_back():
    for estimand, weights in itertools.product(["ATE", "ATT", "ATC"], [None, "w"]):
        result = Matching(estimand=estimand, n_matches=2, caliper=0.7).fit(data(weights=weights))
        matched, pairs, y = result.matched_frame(), result.pairs(), frame().y
        means = [np.average(arm.y, weights=arm.weight) for _, arm in matched.groupby("d")]
        gaps = y[pairs.treated].to_numpy() - y[pairs.control].to_numpy()
        assert means[1] - means[0] == pytest.approx(result.estimate)
        assert np.average(gaps, weights=pairs.weight) == pytest.approx(result.estimate)
        assert (len(pairs), matched.site.dtype) == (result.n_pairs, frame().site.dtype)
        assert result.n_matched + len(result.dropped) == result.data.target(estimand).sum()
        assert "were not matched" in result.summary()


def test_a_name_clash_in_the_matched_frame_is_refused():
    result = Matching().fit(data(frame().assign(weight=70)))
    with pytest.raises(InputError, match="already has a column 'weight'"):
        result.matched_frame()
    assert set(result.matched_frame(weight="k").weight) == {70}


def test_each_reason_for_a_drop():
    def reasons(**options):
        return set(Matching(estimand="ATC", **options).fit(data()).dropped)

    with pytest.warns(EstimationWarning, match="100% of an arm's rows"):
        assert reasons(replacement=False) == {"too few matches still unused"}
    assert reasons(caliper=0.2) == {"too few matches within the calipers"}
    assert reasons(common_support=True) == {"outside the common support"}
    barred = [(frame().d.idxmin(), row) for row in frame().query("d == 1").index]
    assert reasons(restrict=barred) == {"too few matches allowed by restrict"}


def test_small_weights_are_cautioned():
    with pytest.warns(EstimationWarning, match="about 20 rows"):
        Matching().fit(data(frame().assign(w=0.05), weights="w"))


def test_an_outlier_that_swamps_a_covariate_is_cautioned():
    table = frame()
    table.loc["r5", "b"] = 999_999
    with pytest.warns(EstimationWarning, match="Extreme values of 'b'"):
        Matching().fit(data(table))


def test_labels_of_any_kind():
    table = frame().set_index(["site", "w"], drop=False)
    first = table.index[table.d.argmax()], table.index[table.d.argmin()]
    pairs = Matching(estimand="ATT", restrict=[(*first, 0)]).fit(data(table)).pairs()
    assert tuple(pairs.iloc[0, :2]) == first


def test_a_category_is_matched_exactly_by_name():
    pairs = Matching(exact="site").fit(data(covariates=["a", "site"])).pairs()
    assert list(frame().site[pairs.treated]) == list(frame().site[pairs.control])


def test_a_learners_scores_are_out_of_fold():
    estimator = Matching(
        metric="logit_propensity", treatment_learner=Forest(n_trees=30, min_node_size=1)
    )
    result = estimator.fit(data(covariates=["b", "w"]))  # which say nothing of the treatment
    assert abs(np.corrcoef(result.score, result.data.d)[0, 1]) < 0.2
    assert "treats the score as known" in result.summary()


def test_results_pickle_and_specifications_print_as_code():
    for estimator in [*SPECIFICATIONS, Matching(metric=np.eye(3), caliper={"a": 1})]:
        assert eval(repr(estimator)) == estimator
        result = estimator.fit(data())
        assert pickle.loads(pickle.dumps(result)).pairs().equals(result.pairs())


@pytest.mark.parametrize(
    "options", [{}, {"estimand": "ATE", "exact": "black"}, {"replacement": False}], ids=str
)
def test_the_genetic_metric_improves_the_balance_that_it_reports(options):
    covariates = ["age", "educ", "black", "marr", "nodeg", "re74", "re75"]
    nsw = Data(datasets.load("nsw_dw"), outcome="re78", treatment="treat", covariates=covariates)
    plain, terms = Matching(**{"estimand": "ATT"} | options), " + ".join(covariates) + " + I(age^2)"
    result = plain.replace(metric="genetic", balance_covariates=terms, n_generations=8).fit(nsw)
    p_values = result.balance(terms).loc["after"].t_p_value
    assert np.abs(p_values.to_numpy()[:, None] - result.balance_p_values).min(axis=1).max() < 1e-9
    assert p_values.min() > plain.fit(nsw).balance(terms).loc["after"].t_p_value.min()
    assert plain.replace(metric=result.matrix).fit(nsw).estimate == result.estimate


# Bad input.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimand": "ate"}, "estimand must be"),
        ({"n_matches": 0}, "n_matches must be"),
        ({"n_matches": 200}, "Lower it"),
        ({"caliper": -1}, "caliper must be"),
        ({"caliper": {"z": 1}}, "'z' is not among the covariates"),
        ({"exact": "site"}, "'site' is not among the covariates"),
        ({"by": "town"}, "town"),
        ({"by": "d"}, "No row has"),
        ({"metric": [[1, 2], [2, 1]]}, "positive semi-definite"),
        ({"metric": [[1, 0], [0]]}, "square"),
        ({"metric": np.eye(2)}, "3 matching columns"),
        ({"metric": "propensity", "propensity": "w"}, "must hold a probability"),
        ({"metric": "propensity", "caliper": {"logit_propensity": 1}}, "two scales"),
        ({"propensity": "w"}, "not used"),
        ({"bias_covariates": ["a"]}, "not used"),
        ({"balance_covariates": ["a"]}, "not used"),
        ({"bias_adjust": True, "bias_covariates": ["y"]}, "both the outcome"),
        ({"restrict": [("r0", "r999")]}, "'r999'"),
        ({"restrict": [("r0", "r0")]}, "itself"),
        ({"restrict": [("r0", "r1", -1)]}, "restrict must be"),
        ({"replace": False}, "replacement"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        Matching(**options).fit(data())


@pytest.mark.parametrize(
    ("options", "roles", "message"),
    [
        ({}, {"cluster": "site"}, "cannot honour clusters"),
        ({"replacement": False}, {"weights": "w"}, "cannot honour weights"),
        ({}, {"covariates": []}, "at least one covariate"),
        ({"metric": "propensity"}, {"covariates": ["a", "leak"]}, "separate the arms"),
        ({"common_support": True}, {"covariates": ["leak"]}, "no common support in 'leak'"),
        ({"bias_adjust": True}, {"covariates": ["a", "leak"]}, "not identified.*'leak'"),
    ],
)
def test_data_that_cannot_be_matched(options, roles, message):
    with pytest.raises(InputError, match=message):
        Matching(**options).fit(data(frame().eval("leak = d"), **roles))


def test_a_genetic_search_with_nothing_to_match_says_so():
    with pytest.raises(InputError, match="No row has 1 match"):
        Matching(metric="genetic", caliper=1e-9).fit(data())


def test_a_covariate_named_as_the_score_is_not_mistaken_for_it():
    named = data(frame().rename(columns={"a": "propensity"}), covariates=["propensity", "b"])
    with pytest.raises(InputError, match="Rename the column"):
        Matching(caliper={"propensity": 0.1}).fit(named)


def test_r_is_not_handed_hours_of_work():
    large = data(frame().sample(200_001, replace=True, random_state=0))
    assert "Matchby" in rbridge.script(Matching(by="site"), large, with_data=False)
    with pytest.raises(InputError, match="at most 200,000 rows"):
        rbridge.fit(Matching(), large)
