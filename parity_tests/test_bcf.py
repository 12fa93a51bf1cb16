import pytest

import rbridge
from causal_parity.checks.bart import SHORT_RUN, summaries_given_draws
from parity_tests.cases import check, lalonde, simulated
from pyimpl import BCF

# One rounding error sends a chain elsewhere, so R's draws differ between platforms.
pytestmark = [
    pytest.mark.platform_dependent,
    pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning", "ignore:A low:rbridge.RWarning"),
]
QUICK = BCF(n_trees=30, n_effect_trees=10, n_chains=1, n_burn=200, n_draws=300)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"estimand": "ATT", "target": "sample", "groups": "region"}, "w"),
        ({"estimand": "ATC", "propensity": None, "groups": "x4", "modifiers": ["x1"]}, None),
    ],
    ids=["sample", "population"],
)
def test_summaries_given_rs_draws(options, weights):
    r = rbridge.fit(BCF(**options, **SHORT_RUN), simulated(60, weights=weights), keep_draws=True)
    assert {stage.verdict for stage in summaries_given_draws(r)} == {"agrees"}


def test_simulated():
    comparison = check(QUICK, simulated(200), n_seeds=None)
    assert comparison.level == "exact given the nuisances and statistical"


def test_weights_and_moderators():
    options = {"estimand": "ATT", "target": "conditional", "modifiers": ["x1", "x3"]}
    check(QUICK.replace(propensity="logit", **options), simulated(200, weights="w"), n_seeds=None)


@pytest.mark.r("bcf")
@pytest.mark.filterwarnings("ignore:collapsing to unique:rbridge.RWarning")
def test_lalonde():
    check(QUICK.replace(propensity="logit"), lalonde(), n_seeds=None)
