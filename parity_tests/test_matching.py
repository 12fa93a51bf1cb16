import itertools

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import rbridge
from parity_tests.cases import LALONDE, check, lalonde, pension, simulated, tied
from pyimpl import Data, InputError, Matching
from pyimpl.learners import Forest, Linear
from pyimpl.matching import genetic, search, variance
from pyimpl.matching.space import Space
from pyimpl.runtime import Runtime
from rbridge.code import to_r
from rbridge.wrappers.matching import ARGUMENTS, options_from_r

pytestmark = pytest.mark.filterwarnings(
    "ignore::rbridge.RWarning", "ignore::pyimpl.EstimationWarning"
)
ESTIMANDS = ["ATE", "ATT", "ATC"]
DATA = {
    "401k": lambda: pension().subset(np.arange(0, 9915, 20)),
    "nsw": lalonde,
    "psid": lambda: lalonde("nsw_lalonde", "psid2"),
    "tied": lambda: tied(150),
}


@pytest.mark.parametrize("estimand", ESTIMANDS)
@pytest.mark.parametrize("data", DATA)
def test_grid(data, estimand):
    grid = itertools.product([(1, "inverse_variance"), (3, "mahalanobis")], *[[False, True]] * 3)
    for (n_matches, metric), bias_adjust, robust, population in grid:
        estimator = Matching(
            estimand=estimand,
            n_matches=n_matches,
            metric=metric,
            bias_adjust=bias_adjust,
            variance_matches=2 * robust,
            population=population,
        )
        check(estimator, DATA[data]())


def test_all_401k_rows_with_the_robust_variance():
    check(Matching(n_matches=2, bias_adjust=True), pension())


# Van Zeebroeck (2024), tables 7.3 and 7.5: (estimate, standard error), plain and bias-corrected.
WITH_74 = [*LALONDE, "re74"]
THESIS = {
    "participation": (lambda: pension("p401"), "ATE", (12093, 1603), (10662, 1597)),
    "eligibility": (pension, "ATE", (8483, 1394), (6973, 1392)),
    "full": (lambda: lalonde("nsw_lalonde", "psid1"), "ATE", (-12394, 2987), (-6797, 2530)),
    "unemployed": (lambda: lalonde("nsw_lalonde", "psid2"), "ATE", (-1469, 1135), (-686, 1103)),
    "att": (lambda: lalonde("nsw_dw", "psid1", WITH_74), "ATT", (525, 1173), (1218, 1189)),
}


@pytest.mark.parametrize("panel", THESIS)
def test_thesis_cells(panel):
    data, estimand, *cells = THESIS[panel]
    for bias_adjust, cell in zip([False, True], cells, strict=True):
        estimator = Matching(
            estimand=estimand, n_matches=2, variance_matches=0, bias_adjust=bias_adjust
        )
        result = check(estimator, data()).python
        for printed, value in zip(cell, [result.estimate, result.std_error], strict=True):
            assert printed in (round(value), int(value))  # some cells are truncated


ROWS = np.random.RandomState(0).permutation(150)
OPTIONS = {
    "matrix": {"metric": [[2, 1, 0, 0], [1, 3, 0, 0], [0, 0, 0.5, 0], [0, 0, 0, 9]]},
    "singular matrix": {"metric": np.diag([1, 1, 0, 0])},
    "propensity": {"metric": "propensity", "n_matches": 2},
    "logit": {"metric": "logit_propensity", "bias_adjust": True},
    "score and exact": {"metric": "propensity", "exact": "x4"},
    "score and covariates": {"metric": "mahalanobis", "caliper": {"propensity": 3}},
    "score and a caliper elsewhere": {"metric": "propensity", "caliper": {"x2": 2}},
    "linear score": {"metric": "propensity", "treatment_learner": Linear()},
    "exact": {"exact": ["x4"], "metric": "mahalanobis"},
    "wide caliper": {"caliper": 2.5},
    "support": {"common_support": True, "metric": "propensity"},
    "bias covariates": {"bias_adjust": True, "bias_covariates": "x1 + I(x2^2) + region"},
    "no tolerance": {"tie_tolerance": 0},
    "wide tolerance": {"tie_tolerance": 0.3, "variance_matches": 1},
    "restrict": {
        "restrict": [(i, j, *[(), (0,), (0.5,)][i % 3]) for i, j in enumerate(ROWS) if i != j],
        "common_support": True,
    },
}


@pytest.mark.parametrize("case", OPTIONS)
def test_options(case):
    for estimand in ESTIMANDS:
        check(Matching(estimand=estimand, **OPTIONS[case]), simulated(150))


def test_a_score_of_the_users():
    frame = simulated().frame
    frame = frame.assign(score=1 / (1 + np.exp(-frame.x1)))
    data = Data(frame, outcome="y", treatment="d", covariates=[])
    for metric in ["propensity", "logit_propensity"]:
        check(Matching(metric=metric, propensity="score"), data)
    check(Matching(metric="propensity"), data, propensity=frame.score)


def test_r_alone_cannot_fit_a_scikit_learn_score():
    forest = RandomForestClassifier(10, min_samples_leaf=10)
    estimator = Matching(metric="logit_propensity", treatment_learner=forest)
    with pytest.raises(InputError, match="no twin"):
        rbridge.fit(estimator, simulated())


@pytest.mark.r("Matching", "mlr3learners", "ranger")
@pytest.mark.parametrize(
    ("learner", "level"),
    [
        (RandomForestClassifier(10, min_samples_leaf=10), "exact given the nuisances"),
        (Forest(n_trees=100), "exact given the nuisances and statistical"),
    ],
)
def test_a_learners_score(learner, level):
    estimator = Matching(metric="logit_propensity", treatment_learner=learner, n_matches=4)
    assert check(estimator, simulated(), n_seeds=None).level == level


@pytest.mark.parametrize("estimand", ESTIMANDS)
@pytest.mark.parametrize(
    "options",
    [
        {"caliper": 0.5},
        {"caliper": {"x1": 0.02}, "population": False},
        {"caliper": 0.02, "metric": "propensity", "variance_matches": 0},
        {"exact": ["x3", "x4"], "n_matches": 9},
    ],
    ids=["everywhere", "one", "score", "exact"],
)
def test_dropped_rows_differ_only_in_the_standard_error(options, estimand):
    comparison = check(Matching(estimand=estimand, **options), simulated(150), "explained")
    assert comparison.stage == "standard error"
    assert len(comparison.python.dropped)
    assert comparison.python.dropped.equals(comparison.r.dropped)


@pytest.mark.parametrize("estimand", ESTIMANDS)
def test_weights_differ_only_in_the_standard_error(estimand):
    for options in [{}, {"variance_matches": 0}, {"bias_adjust": True}, {"metric": "propensity"}]:
        estimator = Matching(estimand=estimand, n_matches=2, **options)
        assert check(estimator, simulated(150, weights="w"), "explained").stage == "standard error"
    pooled = Matching(estimand=estimand, variance_matches=0, population=False)
    check(pooled, simulated(150, weights="w"))


@pytest.mark.parametrize("estimand", ESTIMANDS)
@pytest.mark.parametrize("options", [{"ties": "random"}, {"replacement": False}], ids=str)
def test_random_ties_follow_rs_stream(options, estimand):
    for seed, more in enumerate([{}, {"n_matches": 3}, {"caliper": 0.5}, {"by": "region"}]):
        is_paired = "replacement" in options and estimand != "ATE" and "n_matches" not in more
        estimator = Matching(estimand=estimand, seed=seed, **options, **more)
        comparison = check(estimator, tied(150), "agrees" if is_paired else "explained")
        assert comparison.stage in (None, "standard error")


def test_propensity_pairs_without_replacement():
    estimator = Matching(estimand="ATT", metric="logit_propensity", caliper=0.2, replacement=False)
    assert len(check(estimator, lalonde("nsw_dw", "psid1", WITH_74)).python.dropped)


@pytest.mark.parametrize("by", [["region"], ["region", "z"]], ids=str)
def test_within_groups(by):
    for options in [{}, {"variance_matches": 0, "metric": "mahalanobis"}, {"metric": "propensity"}]:
        check(Matching(estimand="ATT", by=by, n_matches=2, **options), simulated())
    for options in [{}, {"estimand": "ATC"}, {"estimand": "ATT", "population": False}]:
        assert check(Matching(by=by, **options), simulated(), "explained").stage == "standard error"


def test_groups_too_small_to_match_in():
    check(Matching(estimand="ATT", by="firm", n_matches=6), simulated(60))
    comparison = check(Matching(estimand="ATT", by=["firm", "x3"]), simulated(60), "explained")
    assert set(comparison.python.dropped) == {"too few matches in its group"}


@pytest.mark.r("Matching", "rgenoud")
def test_the_genetic_metric_balances_at_least_as_well_as_genmatch():
    data = lalonde(covariates=WITH_74)
    comparison = check(Matching(estimand="ATT", metric="genetic"), data, n_seeds=3)
    assert comparison.steps[-1].python >= comparison.steps[-1].r
    judge = genetic.Judge(search.Index(Space(comparison.r.estimator, data, None), Runtime()))
    ours = judge(np.diag(comparison.r.matrix).copy()[None])[0]
    # GenMatch lists a binary column's p-value twice.
    assert np.abs(ours[:, None] - comparison.r.balance_p_values).min(axis=0).max() < 1e-4


def test_a_wrong_variance_factor_differs(monkeypatch):
    right = variance.conditional
    monkeypatch.setattr(variance, "conditional", lambda *a: right(*a) * 150 / 149)
    assert check(Matching(), tied(150), "differs").stage == "standard error"
    # Nor does one of R's defects excuse it.
    assert check(Matching(caliper=0.3), tied(150), "differs").stage == "standard error"


def test_a_dropped_tie_differs(monkeypatch):
    right = search.Index._answer

    def lose_a_tie(*arguments):
        counts, runs = right(*arguments)
        runs[np.argmax(runs[:, 1] - runs[:, 0]), 1] -= 1
        return counts, runs

    monkeypatch.setattr(search.Index, "_answer", lose_a_tie)
    assert check(Matching(metric="propensity"), simulated(), "differs").stage == "matched sets"


def test_rs_arguments_read_back():
    names = ["a", "b", "c"]
    estimator = Matching(
        estimand="ATC", n_matches=3, metric="mahalanobis", population=False, ties="random"
    )
    assert Matching(**options_from_r(to_r(ARGUMENTS, estimator), names)) == estimator
    captured = {
        "Weight.matrix": np.eye(3),
        "caliper": np.array([0.2, 1e12, 0]),
        "exact": np.array([0, 1, 0]),
        "restrict": np.array([[1, 2, -1], [3, 4, 0.5]]),
    }
    assert Matching(**options_from_r(captured, names)) == Matching(
        metric=np.eye(3), caliper={"a": 0.2}, exact=["b", "c"], restrict=[(0, 1), (2, 3, 0.5)]
    )
    assert options_from_r({"caliper": 0.25}, names)["caliper"] == 0.25
