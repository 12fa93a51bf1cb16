"""The tests behind a verdict, and the recordings, without any estimator."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from causal_parity import compare
from causal_parity.stages import effect, equivalent, exact
from parity_tests import recording
from parity_tests.cases import simulated
from pyimpl import DML, OLS, InputError
from pyimpl.learners import Forest
from rbridge.worker import Reply


@pytest.mark.parametrize(
    ("python", "r", "verdict"),
    [
        (1 + 9e-9, 1, "agrees"),
        (1 + 2e-8, 1, "differs"),
        (1e-20, 2e-20, "differs"),
        ([1, np.nan], [1, np.nan], "agrees"),
        ([1, np.nan], [1, 2], "differs"),
        ([1, 2], [1, np.inf], "differs"),
        ([1, 1], [1], "differs"),
    ],
)
def test_exact(python, r, verdict):
    assert exact("stage", python, r).verdict == verdict


def test_an_infinite_standard_error_hides_no_gap():
    python, r = (SimpleNamespace(estimate=value, std_error=np.inf) for value in (1.0, 2.0))
    assert [stage.verdict for stage in effect(python, r)] == ["differs", "agrees"]


def test_a_defect_explains_only_the_number_that_it_gives():
    assert exact("stage", 1, 2, by_r_rule=lambda: 2).verdict == "explained"
    assert exact("stage", 1, 2, by_r_rule=lambda: 2.001).verdict == "differs"


def verdicts(shift, n_seeds):
    draws = np.random.default_rng(0).normal(size=(500, 2, n_seeds))
    return np.array(
        [equivalent("", a + shift, b, unit=1, least_margin=0).verdict for a, b in draws]
    )


def test_the_equivalence_test_has_its_size_and_power():
    assert np.mean(verdicts(0, 20) == "agrees") > 0.98
    assert np.mean(verdicts(0, 5) == "differs") < 0.01
    assert np.mean(verdicts(2, 20) == "agrees") < 0.15  # at the margin, which is itself estimated
    assert np.mean(verdicts(4, 20) == "differs") > 0.95
    assert np.mean(verdicts(0, 2) == "inconclusive") > 0.8


@pytest.mark.r("estimatr")
def test_the_report():
    comparison = compare(OLS(), simulated())
    assert (comparison.agrees, comparison.level, comparison.stage) == (True, "exact", None)
    assert type(comparison.r) is type(comparison.python)
    assert "Verdict: agrees (exact)" in comparison.summary()
    assert "estimatr" in comparison.summary()
    stages = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["stages"]
    assert [stage["stage"] for stage in stages] == list(comparison.stages.stage)


@pytest.mark.r("DoubleML", "mlr3learners", "ranger")
def test_one_seed_is_inconclusive():
    forest = Forest(n_trees=10)
    dml = DML(outcome_learner=forest, treatment_learner=forest, n_folds=2)
    comparison = compare(dml, simulated(), n_seeds=1)
    assert (comparison.verdict, comparison.agrees) == ("inconclusive", False)
    assert "n_seeds" in comparison.summary()


def test_compare_refuses_what_is_no_estimator():
    with pytest.raises(InputError, match="estimator with an R twin"):
        compare(OLS, simulated())


def test_a_recording_replays_and_goes_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "FOLDER", tmp_path)
    node = SimpleNamespace(name="test_case", path=tmp_path / "test_x.py", user_properties=[])

    def run(code="f(x)", factor=1.0, lacks="", rewrite=False):
        value = {"few": np.ones(2), "many": factor * np.arange(99.0), "text": ["a"]}
        live = lambda *_: Reply(value, [], {"R": "4"}, 0.0)  # noqa: E731
        case = recording.Recording(node, live, lambda *_: lacks, rewrite, portable=True)
        reply = case.run(code, {}, [])
        case.finish()
        return reply.value["many"][1]

    assert run(rewrite=True) == run() == run(factor=2, lacks="No R.") == 1
    assert [value for key, value in node.user_properties if key == "r"][1:] == ["live", "recorded"]
    with pytest.raises(pytest.fail.Exception, match="stale at many"):
        run(factor=1 + 1e-7)
    with pytest.raises(pytest.fail.Exception, match="no record of this R code"):
        run("g(x)")
