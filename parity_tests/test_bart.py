import numpy as np
import pytest

import rbridge
from causal_parity.checks.bart import SHORT_RUN, summaries_given_draws
from parity_tests.cases import check, lalonde, pension, simulated
from pyimpl import BART, Data
from pyimpl.bart import models, summary
from rbridge.wrappers import bartcause

# One rounding error sends a chain elsewhere, so R's draws differ between platforms.
pytestmark = [
    pytest.mark.platform_dependent,
    pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning"),
]
QUICK = BART(n_chains=2, n_burn=100, n_draws=150)


def given_draws(estimator, data):
    """R's fit, and the stages that do not simply agree."""
    r = rbridge.fit(estimator, data, n_jobs=1, keep_draws=True)
    stages = summaries_given_draws(r)
    return r, {stage.stage: stage.verdict for stage in stages if stage.verdict != "agrees"}


@pytest.mark.parametrize("outcome", ["y", "success"])
@pytest.mark.parametrize(
    ("target", "estimand", "rule", "cut"),
    [
        ("population", "ATE", "sd", -1),
        ("sample", "ATT", "chisq", 0.3),
        ("conditional", "ATC", None, None),
    ],
)
def test_summaries_given_rs_draws(outcome, target, estimand, rule, cut):
    options = {"estimand": estimand, "common_support": rule, "support_cut": cut}
    estimator = BART(target=target, groups="region", **options, **SHORT_RUN)
    r, found = given_draws(estimator, simulated(60, outcome=outcome))
    assert found == {}
    assert r.groups.n_obs.sum() == (r.supported & r.data.target(estimand)).sum()
    assert bool(r.notes) == bool(rule)


@pytest.mark.filterwarnings("ignore:longer object length:rbridge.RWarning")
@pytest.mark.parametrize(
    ("outcome", "options", "defect"),
    [
        ("y", {"estimand": "ATT", "groups": "region"}, None),
        ("y", {"target": "sample"}, None),
        ("y", {"target": "conditional", "groups": "x4"}, bartcause.UNWEIGHTED_DEFECT),
        ("y", {"common_support": "sd", "support_cut": -2}, bartcause.MISALIGNED_DEFECT),
        ("success", {"groups": "x4"}, bartcause.BINARY_VARIANCE_DEFECT),
    ],
    ids=["att", "sample", "conditional", "support", "binary"],
)
def test_weighted_summaries_agree_or_are_explained(outcome, options, defect):
    data = simulated(60, outcome=outcome, weights="w")
    r, found = given_draws(BART(**options, **SHORT_RUN), data)
    assert set(found.values()) == ({"explained"} if defect else set())
    assert defect in r.cautions or defect is None


@pytest.mark.parametrize("outcome", ["y", "success"])
@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_simulated(estimand, outcome):
    data = simulated(200, outcome=outcome)
    comparison = check(QUICK.replace(estimand=estimand), data, n_seeds=None)
    assert comparison.level == "exact given the nuisances and statistical"


def test_weights_groups_and_other_priors():
    options = {"n_trees": 30, "split_base": 0.8, "split_power": 1.5, "shrinkage": 3}
    estimator = QUICK.replace(propensity="logit", groups="region", target="sample", **options)
    with pytest.warns(rbridge.RWarning, match="non-integer"):
        check(estimator, simulated(200, weights="w"), n_seeds=None)


@pytest.mark.r("bartCause")
@pytest.mark.parametrize(
    ("sample", "controls", "estimand"), [("nsw_dw", None, "ATE"), ("nsw_lalonde", "psid2", "ATT")]
)
def test_lalonde(sample, controls, estimand):
    check(QUICK.replace(estimand=estimand), lalonde(sample, controls), n_seeds=None)


@pytest.mark.r("bartCause")
def test_401k():
    check(QUICK.replace(propensity="logit"), pension().subset(np.arange(0, 9915, 7)), n_seeds=None)


@pytest.mark.r("bartCause")
class TestThePitfallsOfBartc:
    SHORT = BART(**SHORT_RUN)

    def test_names_are_never_formula_text(self):
        data = simulated(60)
        names = {"x1": "x2-x3", "x4": "my var", "y": "if", "d": "1st"}
        covariates = [names.get(name, name) for name in data.names]
        frame = data.frame.rename(columns=names).astype({"1st": bool})
        odd = Data(frame, outcome="if", treatment="1st", covariates=covariates)
        assert rbridge.fit(self.SHORT, odd).estimate == rbridge.fit(self.SHORT, data).estimate

    def test_a_fresh_r_on_any_number_of_threads_gives_one_result(self):
        rbridge.stop()
        estimator = self.SHORT.replace(n_chains=3)
        fits = [rbridge.fit(estimator, simulated(60), n_jobs=n_jobs) for n_jobs in (2, 1, 3)]
        assert len({fit.estimate for fit in fits}) == 1
        assert fits[0].chains.shape == (3, 6)

    def test_the_first_of_the_outcomes_own_arguments_arrives(self):
        assert abs(rbridge.fit(self.SHORT.replace(shrinkage=1e4), simulated(60)).estimate) < 1e-3

    @pytest.mark.parametrize("propensity", ["half", None])
    def test_one_chain_constant_columns_and_more_columns_than_rows(self, propensity):
        frame = simulated().frame.groupby("d").head(2).assign(half=0.5, one=1)
        data = Data(frame, outcome="y", treatment="d", covariates=["one", "x1", "x2", "x3"])
        assert given_draws(self.SHORT.replace(n_chains=1, propensity=propensity), data)[1] == {}

    def test_the_script_runs_alone(self):
        script = rbridge.script(self.SHORT.replace(groups="region"), simulated(60))
        alone = rbridge.evaluate(f"{script}\nresult$estimate").value.item()
        fit = rbridge.fit(self.SHORT.replace(groups="region"), simulated(60))
        assert alone == pytest.approx(fit.estimate, rel=1e-8)


def test_rs_arguments_read_back():
    r_arguments = {"estimand": "att", "method.trt": "glm", "commonSup.rule": "sd", "n.burn": 9.0}
    expected = BART(estimand="ATT", propensity="logit", common_support="sd", n_burn=9)
    assert BART(**bartcause.options_from_r(r_arguments)) == expected
    assert bartcause.options_from_r({"method.trt": np.ones(3), "commonSup.cut": 1.0}) == {}


@pytest.mark.r("bartCause")
class TestTheChecksCanFail:
    def test_a_population_term_that_is_half_the_size(self, monkeypatch):
        monkeypatch.setitem(summary.UNSEEN_OUTCOMES, "population", 1)
        found = given_draws(BART(**SHORT_RUN), simulated(60))[1]
        assert found == {"standard error given the draws": "differs"}

    def test_another_prior(self, monkeypatch):
        monkeypatch.setattr(models, "_noise_scale", lambda guess: 20 * guess)
        comparison = check(QUICK.replace(propensity=None), simulated(200), "differs", n_seeds=5)
        assert comparison.stage == "noise"
