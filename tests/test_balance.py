import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pyimpl import Data, InputError, Matching
from pyimpl.diagnostics import balance, love_plot, rosenbaum_bounds


def sample(n=400, **roles):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=n), "$k$": rng.integers(4, size=n)})
    frame = frame.assign(b=rng.integers(2, size=n), d=(frame.x + rng.normal(size=n) > 0.6) * 1)
    frame = frame.assign(y=frame.x + frame.d + rng.normal(size=n), one=0.1, w=rng.uniform(1, 3, n))
    return Data(
        frame, **{"outcome": "y", "treatment": "d", "covariates": ["x", "$k$", "b"]} | roles
    )


def test_before_is_welch_and_kolmogorov_smirnov():
    data = sample()
    for x, (_, row) in zip(data.X.T, balance(data).loc["before"].iterrows(), strict=True):
        treated, control = x[data.d == 1], x[data.d == 0]
        assert row.t_p_value == pytest.approx(stats.ttest_ind(treated, control, equal_var=False)[1])
        assert row.ks == pytest.approx(stats.ks_2samp(treated, control, method="asymp").statistic)
        assert row.std_diff == pytest.approx(
            (treated.mean() - control.mean()) / treated.std(ddof=1)
        )


def test_row_weights():
    data = sample()
    weights = np.where(data.d, 1, 1 / stats.norm.cdf(0.6 - data.X[:, 0]) - 1)  # the true odds
    table = balance(data, weights)
    arms = [(data.X[data.d == arm, 0], weights[data.d == arm]) for arm in (1, 0)]
    row = table.loc["after", "x"]
    assert row.mean_control == pytest.approx(np.average(arms[1][0], weights=arms[1][1]))
    assert row.var_ratio == pytest.approx(np.divide(*(np.cov(x, aweights=w) for x, w in arms)))
    (x1, w1), (x0, w0) = arms
    assert row.eqq_mean == pytest.approx(stats.wasserstein_distance(x1, x0, w1, w0))
    assert abs(row.std_diff) < 0.3 * table.loc["before", "x"].std_diff
    pd.testing.assert_frame_equal(balance(data, weights * 1e-6), table)


def test_negative_weights_give_means_only():
    data = sample()
    weights = 1 - 0.6 * data.X[:, 0] * data.d
    row = balance(data, weights).loc["after", "x"]
    assert row.mean_treated == pytest.approx(np.average(data.X[:, 0], weights=weights * data.d))
    assert weights.min() < 0
    assert np.isnan(row.ks)


def test_weights_of_zero_leave_rows_out():
    data, columns = (
        sample(),
        ["mean_treated", "std_diff", "var_ratio", "t_p_value", "ecdf_mean", "ks"],
    )
    kept = data.X[:, 0] < 1
    expected = balance(data.subset(kept)).loc["before"][columns]
    pd.testing.assert_frame_equal(balance(data, kept).loc["after"][columns], expected)


@pytest.mark.parametrize("weights", [None, "w"])
def test_perfect_balance_is_no_nan(weights):
    data = sample(covariates=["x", "$k$", "one"], weights=weights)
    after = Matching(exact="$k$", n_matches=3).fit(data).balance().loc["after"]
    for name in ["$k$", "one"]:
        columns = ["std_diff", "var_ratio", "t_p_value", "ks", "eqq_max"]
        assert list(after.loc[name, columns]) == pytest.approx([0, 1, 1, 0, 0])


def test_the_origin_of_a_covariate_changes_only_its_means():
    result = Matching().fit(sample())
    near, far = (result.balance(terms).iloc[:, 2:].to_numpy() for terms in ("x", "I(x + 1e9)"))
    assert far == pytest.approx(near, rel=1e-4)


def test_the_bootstrap_finds_a_gap_and_skips_binary_columns():
    p_values = balance(sample(), n_bootstrap=200).loc["before"].ks_p_value
    assert p_values["x"] == 0
    assert p_values["$k$"] > 0.05
    assert np.isnan(p_values["b"])


@pytest.mark.parametrize(
    "weights", [np.ones(3), -np.ones(400), np.zeros(400), ["w"], pd.Series(np.ones(400))[::-1]]
)
def test_bad_weights(weights):
    with pytest.raises(InputError, match="weights"):
        balance(sample(), weights)


def test_the_love_plot():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    table = Matching().fit(sample()).balance()
    ax = love_plot(table, ax=figure.subplots())
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels[-1] == "x"
    assert r"\$k\$" in labels
    assert [line.get_xdata()[-1] for line in ax.lines[:2]] == list(table.xs("x", level=1).std_diff)


def test_a_plot_without_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"causal-parity\[plot\]"):
        love_plot(balance(sample()))


@pytest.mark.parametrize("digits", [-1, 0, 8])
@pytest.mark.parametrize("n", [1, 2, 7, 200])
def test_without_bias_the_estimate_is_hodges_and_lehmanns(n, digits):
    gaps = np.random.default_rng(n).normal(3, 4, n).round(digits) + 2
    averages = np.sort((gaps[:, None] + gaps)[np.triu_indices(n)] / 2)
    table = rosenbaum_bounds(gaps, 0 * gaps, [1, 2.3])
    assert list(table.iloc[0, 2:]) == pytest.approx([np.median(averages)] * 2)
    ends = np.quantile(averages, [1 / 3.3, 2.3 / 3.3], method="averaged_inverted_cdf")
    assert list(table.iloc[1, 2:]) == pytest.approx(ends)


def test_without_bias_the_tests_are_wilcoxons_and_mcnemars():
    treated, control = np.random.default_rng(0).integers(6, size=(2, 80))
    wilcoxon = stats.wilcoxon(treated, control, alternative="greater", method="asymptotic")
    assert list(rosenbaum_bounds(treated, control, 1).iloc[0, :2]) == pytest.approx(
        [wilcoxon.pvalue] * 2
    )
    binary = np.repeat([[1, 0, 1], [0, 1, 1]], [35, 20, 9], axis=1)
    table = rosenbaum_bounds(*binary, [1, 3])
    assert list(table.p_high) == pytest.approx(stats.binom.sf(34, 55, [0.5, 0.75]))


def test_bounds_refuse_pairs_that_share_rows():
    with pytest.raises(InputError, match="replacement=False"):
        Matching(estimand="ATT").fit(sample()).rosenbaum_bounds()
    table = Matching(estimand="ATT", replacement=False).fit(sample()).rosenbaum_bounds()
    assert table.p_high.is_monotonic_increasing
    assert table.estimate_low.is_monotonic_decreasing


@pytest.mark.parametrize("arguments", [([1, 2], [1]), ([], []), ([1], [np.nan]), ([1], [2], 0.5)])
def test_bad_pairs(arguments):
    with pytest.raises(InputError):
        rosenbaum_bounds(*arguments)
