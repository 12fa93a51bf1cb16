import numpy as np
import pytest

import rbridge
from causal_parity.checks.causal_forest import average_given_predictions
from parity_tests.cases import check, lalonde, pension, simulated
from pyimpl import CausalForest, Data
from pyimpl.causal_forest import average, model
from pyimpl.trees import honest

# grf draws from the C++ library's distributions, which differ between platforms.
pytestmark = [
    pytest.mark.platform_dependent,
    pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning", "ignore::rbridge.RWarning"),
]
FOREST = CausalForest(n_trees=200)


def verdicts(estimator, data):
    r = rbridge.fit(estimator, data, n_jobs=1)
    return r, [stage.verdict for stage in average_given_predictions(estimator, r)]


@pytest.mark.parametrize("cluster", [None, "firm"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_average_given_grfs_predictions(estimand, weights, cluster):
    data = simulated(150, weights=weights, cluster=cluster)
    r, found = verdicts(CausalForest(n_trees=100, estimand=estimand), data)
    defective = cluster is not None and estimand != "ATE"
    assert found == ["agrees", "explained" if defective else "agrees"]
    assert any("ignores the clusters" in caution for caution in r.cautions) == defective


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_clipping(estimand):
    estimator = CausalForest(n_trees=100, estimand=estimand, clip=0.2)
    r, found = verdicts(estimator, lalonde(controls="psid2"))
    assert r.n_clipped > 10
    assert found == ["agrees", "agrees"]


def test_defaults():
    assert check(FOREST, simulated(400)).level == "exact given the nuisances and statistical"


def test_weights_and_clusters():
    check(FOREST, simulated(400, weights="w", cluster="firm"))


def test_other_options():
    options = {"sample_fraction": 0.4, "honesty_fraction": 0.7, "min_node_size": 2, "alpha": 0.15}
    check(FOREST.replace(estimand="ATT", mtry=2, bag_size=4, **options), simulated())


def test_a_rare_control_arm():
    """Here many nodes of the propensity forest hold treated rows only."""
    frame = simulated(400).frame
    frame = frame.assign(d=frame.dose + 2 * frame.x1 > -2)
    check(FOREST, Data(frame, outcome="y", treatment="d", covariates=["x1", "x2"]))


def test_known_propensity():
    data = lalonde()
    comparison = check(FOREST, data, propensity=data.d.mean())
    assert np.ptp(comparison.r.propensity) == 0


@pytest.mark.r("grf")
def test_401k():
    check(FOREST, pension().subset(np.arange(0, 9915, 6)))


@pytest.mark.r("grf")
class TestTheChecksCanFail:
    def test_dishonest_trees(self, monkeypatch):
        fill = honest._fill

        def refill(nodes, roots, X, terms, roles):
            return fill(nodes, roots, X, terms, (roles == honest.SPLITS) * np.uint8(honest.FILLS))

        monkeypatch.setattr(honest, "_fill", refill)
        stages = check(FOREST, simulated(400), "differs", n_seeds=5).stages.set_index("stage")
        assert stages.verdict["distance of row effects"] == "differs"

    def test_variances_that_keep_their_noise(self, monkeypatch):
        monkeypatch.setattr(model, "_positive_difference", lambda between, *_: between)
        assert check(FOREST, simulated(400), "differs").stage == "row standard errors"

    def test_a_wrong_divisor(self, monkeypatch):
        monkeypatch.setattr(average, "_corrected_variance", average.inference.variance)
        assert verdicts(FOREST, simulated())[1] == ["agrees", "differs"]
