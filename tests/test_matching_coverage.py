"""The standard errors are right: over seeded samples, 95% intervals hold the truth as often."""

import numpy as np
import pytest
from scipy import special

from pyimpl import Data, Matching

N_SAMPLES = 400  # coverage then has a standard error of 0.011


def study(estimator, draw, truth):
    """Coverage, and each kind of standard error as a share of the estimates' real spread."""
    rng = np.random.default_rng(0)
    fits = [estimator.fit(draw(rng), n_jobs=1) for _ in range(N_SAMPLES)]
    estimates, *errors = np.array(
        [[f.estimate, f.std_error, f.conditional_std_error] for f in fits]
    ).T
    coverage = np.mean(np.abs(estimates - truth) <= 1.96 * errors[0])
    return coverage, *np.sqrt(np.mean(np.square(errors), axis=1)) / estimates.std()


def noisy_treated(rng, weights=None):
    x, d = rng.uniform(size=1000), rng.random(1000) < 0.15
    y = x + d * 2 * x + np.where(d, 3, 0.5) * rng.normal(size=1000)
    return Data.from_arrays(y, d, x, weights=weights)


def test_the_default_covers_under_heteroskedasticity_and_the_pooled_variance_does_not():
    assert 0.925 <= study(Matching(), noisy_treated, 1)[0] <= 0.975
    assert study(Matching(variance_matches=0), noisy_treated, 1)[0] < 0.9


@pytest.mark.parametrize(
    "options",
    [{"caliper": 0.002}, {"replacement": False, "n_matches": 3}, {"ties": "random"}],
    ids=str,
)
def test_drops_and_random_ties_cover(options):
    assert 0.925 <= study(Matching(estimand="ATT", **options), noisy_treated, 1)[0] <= 0.975


def test_survey_weights_cover():
    def draw(rng):
        return noisy_treated(rng, 1000 * rng.uniform(0.2, 2, 1000))

    assert 0.925 <= study(Matching(estimand="ATT"), draw, 1)[0] <= 0.975


def logit_design(rng, n=1500):
    """The outcome depends on a direction that the score ignores, and so does the effect."""
    X = rng.uniform(-1, 1, size=(n, 2))
    d = rng.random(n) < special.expit(X[:, 0] + 0.5 * X[:, 1] - 0.4)
    effect = 2 + X[:, 0] - 3 * X[:, 1]
    return Data.from_arrays(
        3 * X[:, 1] - X[:, 0] + d * effect / 2 + rng.normal(size=n), d, X
    ), effect / 2


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_the_standard_error_allows_for_an_estimated_score(estimand):
    large, effects = logit_design(np.random.default_rng(1), 1_000_000)
    estimator = Matching(estimand=estimand, metric="propensity", n_matches=2)
    truth = effects[large.target(estimand)].mean()
    coverage, corrected, conditional = study(estimator, lambda rng: logit_design(rng)[0], truth)
    assert 0.925 <= coverage <= 0.975
    assert corrected == pytest.approx(1, abs=0.08)
    assert conditional > 1.08  # or the case would not tell the two apart


@pytest.mark.parametrize(
    ("p", "is_discrete", "options"),
    [
        (3, False, {"n_matches": 16}),
        (6, True, {}),
        (3, False, {"bias_adjust": True, "bias_covariates": ["x1", "x2"]}),
    ],
    ids=["many matches", "small cells", "bias adjustment"],
)
def test_the_score_correction_holds_where_the_covariates_explain_most(p, is_discrete, options):
    def draw(rng):
        X = np.sign(rng.normal(size=(500, p))) if is_discrete else rng.normal(size=(500, p))
        d = rng.random(500) < special.expit(0.6 * X[:, 0] - 0.5)
        return Data.from_arrays(X[:, 0] + 3 * X[:, 1] + d + rng.normal(size=500), d, X)

    coverage = study(Matching(metric="propensity", **options), draw, 1)[0]
    assert 0.925 <= coverage <= (1 if is_discrete else 0.975)  # small cells overstate the noise
