import numpy as np
import pandas as pd
import pytest
from scipy import stats

from parity_tests.cases import lalonde, simulated, tied
from pyimpl import EstimationWarning, Matching
from pyimpl.diagnostics import rosenbaum_bounds
from rbridge.wrappers import matching_balance, rbounds

DATA = {"nsw": lalonde, "psid": lambda: lalonde(controls="psid1"), "tied": tied}


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize(
    "options",
    [
        {"estimand": "ATT"},
        {"n_matches": 2},
        {"estimand": "ATC", "metric": "propensity", "caliper": 0.1},
    ],
    ids=["att", "ate", "atc"],
)
def test_the_table_is_matchbalances(data, options):
    result = Matching(**options).fit(DATA[data]())
    ours = result.balance(n_bootstrap=100, seed=3)
    theirs = matching_balance.balance(result, n_bootstrap=100, seed=3)
    after = theirs.loc["after"]
    assert after.std_diff_pooled.equals(after.std_diff)  # R repeats it, so pool R's variances
    pooled = after.std_diff * np.sqrt(2 / (1 + 1 / after.var_ratio))
    theirs.loc["after", "std_diff_pooled"] = pooled.to_numpy()
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-8, atol=1e-10)


def test_other_covariates():
    result, terms = Matching(estimand="ATT").fit(simulated()), "I(x1 * x2) + region"
    ours, theirs = result.balance(terms), matching_balance.balance(result, terms)
    pd.testing.assert_frame_equal(ours.loc["before"], theirs.loc["before"], rtol=1e-8)
    assert ours.t_p_value.to_numpy() == pytest.approx(theirs.t_p_value.to_numpy(), rel=1e-8)


def test_weighted_means():
    result, means = Matching().fit(simulated(weights="w")), ["mean_treated", "mean_control"]
    with pytest.warns(EstimationWarning, match="counts of rows"):
        theirs = matching_balance.balance(result)
    pd.testing.assert_frame_equal(result.balance()[means], theirs[means], rtol=1e-8)


@pytest.mark.filterwarnings("ignore:At gamma = 1, hlsens")
@pytest.mark.parametrize("data", ["nsw", "tied"])
def test_rosenbaum_bounds(data):
    result = Matching(estimand="ATT", replacement=False, caliper=1).fit(DATA[data]())
    treated, control = (
        result.data.y[rows] for rows in result.sets.pairs_by_arm(result.data.d == 1)[:2]
    )
    gamma, step = [1, 1.23, 1.7, 3.1], (treated - control).std() / 2000
    ours = result.rosenbaum_bounds(gamma)
    theirs = rbounds.rosenbaum_bounds(treated, control, gamma, precision=step)
    p_values, estimates = ["p_low", "p_high"], ["estimate_low", "estimate_high"]
    pd.testing.assert_frame_equal(ours[p_values].round(4), theirs[p_values])  # as R rounds them
    if (is_apart := treated != control).sum() < len(treated):  # which R drops at gamma = 1
        without = rosenbaum_bounds(treated[is_apart], control[is_apart], 1)
        ours.loc[1, estimates] = without.loc[1, estimates]
    pd.testing.assert_frame_equal(ours[estimates], theirs[estimates], rtol=0, atol=step)


def test_binarysens_leaves_out_the_observed_count():
    treated, control = np.repeat([[1, 0, 1], [0, 1, 1]], [35, 20, 9], axis=1)
    with pytest.warns(EstimationWarning, match="observed count"):
        theirs = rbounds.rosenbaum_bounds(treated, control, [1, 1.5])
    beyond = rosenbaum_bounds(treated, control, [1, 1.5]).p_high - stats.binom.pmf(
        35, 55, [0.5, 0.6]
    )
    assert list(beyond.round(5)) == list(theirs.p_high)
