"""Where R is wrong: the right value natively, a warning from the bridge, and "explained"."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import rbridge
from causal_parity import compare
from parity_tests.cases import check, lalonde
from pyimpl import Data, EstimationWarning, InputError, Matching
from rbridge.wrappers.matching_defects import DEFECTS

pytestmark = pytest.mark.filterwarnings(
    "ignore::rbridge.RWarning", "ignore::pyimpl.EstimationWarning"
)
X = np.array([1, 2, 4, 1, 2, 4, 7.0])
D = np.array([1, 1, 1, 0, 0, 0, 0])
Y = np.array([11, 13, 15, 1, 2, 3, 5.0])
BASE_ERROR = np.sqrt(2) / 3
arrays = Data.from_arrays


def att(**options):
    return Matching(**{"estimand": "ATT", "variance_matches": 0} | options)


def explained(defect, estimator, data, stage):
    with pytest.warns(EstimationWarning, match=re.escape(DEFECTS[defect])):
        rbridge.fit(estimator, data)
    comparison = check(estimator, data, "explained")
    assert comparison.stage == stage
    assert DEFECTS[defect] in next(step.detail for step in comparison.steps if step.stage == stage)
    return comparison.python, comparison.r


@pytest.mark.parametrize(("population", "in_r"), [(True, 2.7726), (False, 0.3819)])
def test_dropped_rows_enter_the_standard_error(population, in_r):
    data = arrays([*Y, 0], [*D, 1], [*X, 50])
    python, r = explained("dropped", att(exact="x1", population=population), data, "standard error")
    assert (python.std_error, r.std_error) == pytest.approx((BASE_ERROR, in_r), abs=5e-5)


def test_rows_without_a_neighbour_have_no_variance():
    estimator = att(variance_matches=1, population=False)
    python, r = explained(
        "isolated", estimator.replace(exact="x1"), arrays(Y, D, X), "standard error"
    )
    assert r.std_error == 0
    assert python.std_error == pytest.approx(estimator.fit(arrays(Y, D, X)).std_error)


def test_a_whole_arm_of_neighbours_counts_a_row_twice():
    estimator = att(variance_matches=3, population=False)
    for shift, in_r in [(0, 3.993), (100, 32.65)]:
        python, r = explained("whole_arm", estimator, arrays(Y + shift, D, X), "standard error")
        assert r.std_error == pytest.approx(in_r, rel=1e-3)
        assert python.std_error**2 == pytest.approx((Y[:3].var(ddof=1) + Y[3:].var(ddof=1)) / 3)


def test_the_bias_adjustment_depends_on_units():
    data = lalonde(covariates=["age", "educ", "re75"])
    dollars = att(bias_adjust=True, bias_covariates="age + educ + re75 + I(re75^2)")
    python, r = explained("regression", dollars, data, "estimate")
    thousands = dollars.replace(bias_covariates="age + educ + I(re75/1000) + I((re75/1000)^2)")
    assert python.estimate == pytest.approx(check(thousands, data).r.estimate)
    assert (python.estimate, r.estimate) == pytest.approx((1880.912, 1884.367), abs=0.01)


@pytest.mark.r("Matching")  # R's last digits here are rounding error, so they are not recorded
def test_a_redundant_bias_column_meets_a_ridge():
    plain = att(bias_adjust=True, bias_covariates="age + black")
    redundant = plain.replace(bias_covariates="age + black + I(1 - black) + I(age + black)")
    python, _ = explained("regression", redundant, lalonde(), "estimate")
    assert python.estimate == pytest.approx(plain.fit(lalonde()).estimate)


def test_an_unidentified_bias_regression_is_refused():
    data = arrays([5, 1, 9], [1, 0, 0], [2, 1, 9])
    with pytest.raises(InputError, match=r"not identified.*'x1'"):
        att(bias_adjust=True).fit(data)
    with pytest.warns(EstimationWarning, match="bias regression is singular"):
        assert rbridge.fit(att(bias_adjust=True), data).estimate == pytest.approx(3.5)


def test_r_skips_the_bias_adjustment_with_random_ties():
    explained("unadjusted", att(bias_adjust=True, ties="random"), lalonde(), "estimate")


def test_weighted_calipers_shrink():
    estimator, x = Matching(caliper=1.5, variance_matches=0), X
    python, r = explained(
        "weighted_caliper", estimator, arrays(Y, D, x, weights=np.full(7, 4)), "matched sets"
    )
    assert (python.n_matched, r.n_matched) == (estimator.fit(arrays(Y, D, x)).n_matched, 6)
    assert python.n_matched == 7


def test_the_scale_of_the_weights_moves_the_standard_error():
    python, r = explained(
        "weights", att(), arrays(Y, D, X, weights=np.full(7, 2)), "standard error"
    )
    assert (python.std_error, r.std_error) == pytest.approx((BASE_ERROR, 0.4082), abs=5e-5)


def test_a_constant_column_does_not_stop_r():
    result = check(att(), arrays(Y, D, np.column_stack([X, np.full(7, 0.1)]))).r
    assert (result.estimate, result.std_error) == pytest.approx((11, BASE_ERROR))


@pytest.mark.r("Matching")
def test_a_large_outcome_cancels():
    estimator = att(variance_matches=1, population=False)
    python, r = explained("cancellation", estimator, arrays(Y + 1e9, D, X), "standard error")
    assert python.std_error == pytest.approx(0.9129, abs=5e-5)
    assert r.std_error != pytest.approx(0.9129, abs=0.1)


def test_a_tiny_covariate_ties_everything():
    python, r = explained("scale", att(), arrays(Y, D, X * 1e-9), "matched sets")
    assert (python.estimate, r.estimate) == pytest.approx((11, 10.25))


def test_a_tiny_covariate_has_no_rows_outside_the_support():
    python, r = explained("scale", att(common_support=True), arrays(Y, D, X * 1e-9), "rows")
    assert (len(python.dropped), len(r.dropped)) == (1, 0)


def test_exact_means_within_the_tolerance():
    data = arrays(Y, D, [0, 0, 4, 0, 0.05, 4, 7])
    python, r = explained("near_exact", att(exact="x1", tie_tolerance=0.1), data, "matched sets")
    assert (python.n_pairs, r.n_pairs) == (3, 5)


def test_collinear_columns_undo_the_mahalanobis_metric():
    estimator, columns = att(metric="mahalanobis"), "age + educ + re75 + black"
    data = lalonde(covariates=f"{columns} + I(1 - black)")
    python, r = explained("singular", estimator, data, "matched sets")
    assert python.estimate == pytest.approx(
        check(estimator, lalonde(covariates=columns)).r.estimate
    )
    assert (python.estimate, r.estimate) == pytest.approx((1913.8, 1928.96), abs=0.01)


def test_the_paired_standard_error_ignores_reuse():
    data = arrays([3, 4, 5, 0, 9], [1, 1, 1, 0, 0], [1, 1, 1, 1, 9])
    python, r = explained("paired", att(ties="random"), data, "standard error")
    assert (python.std_error, r.std_error) == pytest.approx((2 / 3, BASE_ERROR))


def test_one_treated_row_has_no_standard_error():
    python, r = explained(
        "single", att(), arrays([5, 1, 9], [1, 0, 0], [2, 1, 9]), "standard error"
    )
    assert np.isnan(python.std_error)
    assert r.std_error == 0


def test_every_dropped_row_is_listed():
    estimator = Matching(n_matches=2, caliper=0.4, variance_matches=0)
    comparison = check(estimator, arrays([5, 6, 1, 2], [1, 1, 0, 0], [0, 2, 1, 9]), "explained")
    assert list(comparison.python.dropped.index) == list(comparison.r.dropped.index) == [0, 1, 3]


def test_rows_keep_their_labels_under_common_support():
    frame = pd.DataFrame({"y": [0, *Y], "d": [0, *D], "x": [-9, *X]}, index=list("abcdefgh"))
    comparison = check(
        att(common_support=True), Data(frame, outcome="y", treatment="d", covariates=["x"])
    )
    for result in comparison.python, comparison.r:
        assert list(result.pairs().treated) == ["b", "c", "d"]
        assert result.dropped.to_dict() == dict.fromkeys("ah", "outside the common support")


@pytest.mark.parametrize(
    ("estimator", "weights", "message"),
    [
        (att(n_matches=9), None, "4 control rows"),
        (att(), np.full(7, 1 / 7), "mean of 1"),
        (att(metric=np.eye(2)), None, "1 matching columns"),
        (att(caliper=0.01, n_matches=2), None, "No row has 2"),
    ],
    ids=["matches", "weights", "matrix", "nothing"],
)
def test_both_paths_refuse_what_r_replaces(estimator, weights, message):
    for fit in Matching.fit, rbridge.fit:
        with pytest.raises(InputError, match=message):
            fit(estimator, arrays(Y, D, X, weights=weights))


@pytest.mark.parametrize("weights", [[0.5, 2, 0.25], [0.5, 0.5, 0.9]], ids=["short", "lowered"])
def test_weighted_neighbours_may_use_up_an_arm(weights):
    data = arrays(Y, D, X, weights=[*weights, 0.5, 0.5, 1, 1])
    explained("weights", Matching(population=False), data, "standard error")


def test_a_column_that_is_constant_on_the_support_lets_no_row_in():
    data = arrays(Y, D, np.c_[[1, 1, 1, 1, 1, 0, 0], X])
    r = check(att(common_support=True), data).r
    assert list(r.dropped.index) == [5, 6]


@pytest.mark.r("Matching")
def test_tiny_random_fits_agree_or_are_explained():
    verdicts = []
    for seed in range(120):
        rng = np.random.default_rng(seed)
        n = rng.integers(6, 14)
        columns = np.c_[rng.random(n) < 0.7, rng.normal(size=n).round(1)]
        d = rng.permutation(np.r_[0, 0, 1, 1, rng.random(n - 4) < 0.3])
        weights = [None, rng.uniform(0.5, 3, n), rng.choice([0.5, 1, 1.5], n)][seed % 3]
        limits = [{"caliper": 1.5}, {"exact": "x1"}, {"restrict": [(0, 1)]}, {}][seed % 4]
        estimator = Matching(
            estimand=rng.choice(["ATE", "ATT", "ATC"]),
            variance_matches=rng.integers(4),
            population=rng.random() < 0.5,
            **limits,
        )
        with suppress(InputError):
            data = arrays(rng.normal(size=n), d, columns, weights=weights)
            verdicts.append(compare(estimator, data).verdict)
    assert len(verdicts) > 100
    assert set(verdicts) == {"agrees", "explained"}
