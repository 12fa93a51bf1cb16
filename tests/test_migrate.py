"""`migrate` on scripts in the styles of public analyses, against live R."""

import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rbridge
from causal_parity import migrate
from causal_parity.cli import main
from causal_parity.migration import capture
from pyimpl import InputError, Matching
from pyimpl.learners import Forest, Lasso
from rbridge import locate

SCRIPTS = Path(__file__).with_name("test_migrate_scripts")
BOTH_LEVELS = "exact given the nuisances and statistical"
DOUBLEML = ("DoubleML", "mlr3learners", "glmnet", "ranger", "rpart")
SMALL = """
y <- c(11, 13, 15, 1, 2, 3, 5); d <- c(1, 1, 1, 0, 0, 0, 0); x <- c(1, 2, 4, 1, 2, 4, 7)
"""

pytestmark = [pytest.mark.r(), pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning")]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def migrated(capfd):
    """Migrate a script, check that it printed what it prints alone, and run the written tests."""

    def run(name, *arguments, **options):
        script = SCRIPTS / name
        environment = locate.environment() | {"LANGUAGE": os.environ.get("LANGUAGE", "")}
        subprocess.run([locate.rscript(), script, *arguments], env=environment, check=False)
        alone = capfd.readouterr()
        migration = migrate(script, "out", arguments=arguments, **options)
        assert alone.out
        assert capfd.readouterr() == alone
        assert run_written_tests() == sum(bool(call.steps) for call in migration.calls)
        return migration

    return run


def run_written_tests():
    tests = [x for name, x in runpy.run_path("out/test_analysis.py").items() if "test_" in name]
    for test in tests:
        test()
    return len(tests)


def script(code):
    Path("script.R").write_text(SMALL + code)
    return "script.R"


def by_name(migration):
    return {call.name: call for call in migration.calls}


def verdicts(migration):
    return {call.name: call.verdict for call in migration.calls}


@pytest.mark.r("Matching", "rgenoud")
def test_textbook(migrated):
    migration = migrated("textbook.R")
    exact = ["rr_att", "rr_ate", "rr_pairs", "rr_support", "rr_genetic", "rr_adjusted"]
    assert verdicts(migration) == {
        **dict.fromkeys(exact, "agrees"),
        **dict.fromkeys(["rr_random", "rr_caliper", "rr_by", "rr_by2"], "explained"),
        "for_balance": "not translated",
    }
    calls = by_name(migration)
    assert calls["rr_att"].result.estimator == Matching(estimand="ATT", variance_matches=0)
    assert calls["rr_pairs"].result.estimator.seed == 2112
    assert "unmatched row" in calls["rr_caliper"].why()
    for call in migration.calls[:-1]:
        agreeing = call.stages.query("verdict == 'agrees' and level == 'exact'").stage
        assert {"matched pairs", "estimate"} <= set(agreeing)

    [table] = Path("out/data").iterdir()
    assert {"re78", "treat", "ps", "age", "nodegr"} <= set(pd.read_parquet(table))
    code = Path("out/analysis.py").read_text()
    assert max(map(len, code.splitlines())) <= 100
    assert len(code.splitlines()) < 150


@pytest.mark.r("Matching")
def test_evaluation_keeps_what_came_before_its_failure(migrated):
    migration = migrated("evaluation.R", treatment="visited")
    assert [call.verdict for call in migration.calls] == ["agrees"] * 5 + ["not translated"]
    outcomes = [call.result.data.outcome for call in migration.calls[:4]]
    assert outcomes == ["polio", "measles", "tetanus", "hepatitis"]
    assert not migration.ok
    for text in (migration.failure, Path("out/report.md").read_text(), str(migration)):
        assert "'model' not" in text
    [table] = Path("out/data").iterdir()
    assert list(pd.read_parquet(table).region.cat.categories) == ["south", "north", "east"]

    # The folder stands alone: moved, from elsewhere, and with the bridge out of reach.
    Path("out").rename("moved")
    Path("rbridge.py").write_text("raise ImportError")
    run = "import runpy; runpy.run_path('moved/analysis.py', run_name='__main__')"
    printed = subprocess.check_output([sys.executable, "-c", run], text=True)
    assert f"{migration.calls[0].result.estimate:.6f}" in printed
    tested = subprocess.check_output([sys.executable, "-m", "pytest", "-q", "moved"], text=True)
    assert "5 passed" in tested


@pytest.mark.r(*DOUBLEML, "xgboost")
def test_notebook(migrated):
    migration = migrated("notebook.R")
    assert migration.ok
    lasso, boosting, forest, tree = migration.calls
    assert (lasso.level, forest.level, tree.level) == ("exact", BOTH_LEVELS, "exact")
    assert lasso.result.estimator.seed == 123
    assert lasso.result.estimator.outcome_learner == Lasso(penalty="lambda.min", n_folds=5)
    assert boosting.result.estimator.outcome_learner.learning_rate == 0.3  # R's default, not ours
    assert boosting.result.estimator.model == "plr"
    assert forest.result.estimator.treatment_learner == Forest(n_trees=50, max_depth=3)
    assert not tree.result.estimator.always_takers
    assert len(list(Path("out/data").iterdir())) == 1


@pytest.mark.r("bartCause")
def test_application(migrated):
    migration = migrated("application.R")
    assert [call.verdict for call in migration.calls] == [
        *("agrees", "explained", "not translated", "agrees", "not translated")
    ]
    supported, weighted, failed, grouped, mixed = migration.calls
    assert supported.level == BOTH_LEVELS
    assert supported.result.estimator.common_support == "sd"
    assert supported.result.data.names == ("age", "siteb", "sitec")
    assert "unit of the weights" in weighted.why()
    assert failed.reason == "The call failed in R."
    assert (grouped.result.estimator.groups, grouped.result.data.names) == ("site", ("age",))
    assert [one.result.estimator.shrinkage for one in (supported, grouped)] == [2.5, 3]
    assert "use.ranef" in mixed.reason


@pytest.mark.r(*DOUBLEML)
def test_doubleml_forms():
    migration = migrate(SCRIPTS / "doubleml_forms.R", "out")
    translated, refused = migration.calls[:12], migration.calls[12:]
    assert {call.verdict for call in translated} == {"agrees"}
    inexact = [call.name for call in translated if call.level != "exact"]
    assert inexact == ["instruments", "sorted_in"]
    assert by_name(migration)["att"].result.estimator.clip == 1e-12
    causes = ["all the other rows", "regr.featureless", "splitrule", "each arm"]
    assert all(cause in call.reason for cause, call in zip(causes, refused, strict=True))
    assert run_written_tests() == 12


def test_a_call_takes_the_name_that_its_result_gets():
    calls = """
    short <- with(data.frame(), lm(y ~ d))
    long <- update(short, . ~ . + x)
    slope <- coef(lm(y ~ d))[2]
    """
    Path("a.R").write_text(SMALL + calls)
    assert list(verdicts(migrate("a.R", "out", treatment="d"))) == ["short", "long", "lm"]


@pytest.mark.r("Matching")
def test_awkward_calls_and_names(migrated):
    Path(".Rprofile").write_text('options(from.profile = "hello"); cat("Profile read.\\n")\n')
    migration = migrated("awkward.R", "--size", "two words", treatment="treat")
    assert list(verdicts(migration).items()) == [
        *((name, "agrees") for name in ["match", "import___os", "drawn", "match_2", "match_3"]),
        *((name, "agrees") for name in ["lm", "inner", "grouped", "plain", "weighted", "crossed"]),
        ("no_intercept", "not translated"),
        ("other_generator", "explained"),
    ]
    data = by_name(migration)["plain"].result.data
    assert data.outcome == '"); system("x'
    assert data.covariates == ("<script>", "=1+1", "a_b%", "größe", 'line\nbreak"""\\')
    assert set(data.frame["größe"]) == {"=cmd", "NA", "", "é"}
    in_r = rbridge.evaluate("set.seed(5, 'Mersenne-Twister'); rnorm(80)").value
    assert np.array_equal(data.y, in_r)
    assert "not an average effect" in " ".join(by_name(migration)["crossed"].notes)
    lines = Path("out/report.md").read_text().splitlines()
    assert all(line.startswith("    ") for line in lines if "<script>" in line)


@pytest.mark.r("Matching")
def test_a_wrong_native_result_differs_and_fails_its_test(monkeypatch):
    fit = Matching._fit
    with monkeypatch.context() as patch:
        patch.setattr(Matching, "_fit", lambda one, *rest: fit(one.replace(n_matches=2), *rest))
        migration = migrate(script("Matching::Match(y, d, x)"), "out")
        assert verdicts(migration) == {"match": "differs"}
        with pytest.raises(AssertionError):
            run_written_tests()
    assert run_written_tests() == 1


@pytest.mark.r("DoubleML", "mlr3learners", "ranger")
def test_a_biased_random_learner_differs(monkeypatch):
    code = """
    set.seed(1); library(mlr3learners); x <- rnorm(300); d <- x + rnorm(300)
    data <- DoubleML::double_ml_data_from_matrix(cbind(x), 5 * x + rnorm(300), d)
    forest <- lrn("regr.ranger", num.trees = 30)
    DoubleML::DoubleMLPLR$new(data, forest, forest, n_folds = 2)$fit()
    """
    predict = Forest.fit_predict
    monkeypatch.setattr(Forest, "fit_predict", lambda *given: predict(*given) / 2)
    [call] = migrate(script(code), "out").calls
    stages = call.stages.set_index(["stage", "level"]).verdict
    assert stages["estimate", "exact given the nuisances"] == "agrees"
    assert stages["estimate", "statistical"] == "differs"


def test_a_fit_that_refuses_its_data_is_left_out_of_the_files():
    code = """
    twin <- d; confounded <- lm(y ~ d + twin)
    rows <- data.frame(y); plain <- lm(rows$y ~ d)
    """
    migration = migrate(script(code), "out", treatment="d")
    assert verdicts(migration) == {"confounded": "not translated", "plain": "agrees"}
    assert migration.calls[1].result.data.outcome == "y"
    assert "not identified" in migration.calls[0].reason
    assert [one.__name__ for one in runpy.run_path("out/analysis.py")["ANALYSES"]] == ["plain"]


def test_calls_in_other_processes_and_past_the_limit(monkeypatch):
    monkeypatch.setattr(capture, "MAX_CALLS", 3)
    code = """
    forked <- parallel::mclapply(1:2, function(k) lm(I(y + k) ~ d), mc.cores = 2)
    for (k in 1:9) lm(y ~ d)
    """
    migration = migrate(script(code), "out", treatment="d")
    assert [call.code for call in migration.calls] == ["lm(I(y + k) ~ d)"] * 2 + ["lm(y ~ d)"]
    assert "first 3 calls" in migration.failure


def test_a_script_that_runs_out_of_time_keeps_its_calls(monkeypatch):
    wait = subprocess.Popen.wait

    def wait_once_fitted(process, timeout=None):  # however long R takes to start
        while timeout == 0.25 and process.poll() is None and not Path("fitted").exists():
            time.sleep(0.02)
        return wait(process, timeout)

    monkeypatch.setattr(subprocess.Popen, "wait", wait_once_fitted)
    slow = script("lm(y ~ d); file.create('fitted'); Sys.sleep(100)")
    migration = migrate(slow, "out", treatment="d", timeout=0.25)
    assert verdicts(migration) == {"lm": "agrees"}
    assert "stopped after 0.25 s" in migration.failure


def test_nothing_is_written_without_a_call():
    with pytest.raises(InputError, match="--treatment"):
        migrate(script("lm(y ~ d)"), "out")
    with pytest.raises(rbridge.RError, match="no such table"):
        migrate(script("stop('no such table')"), "out")
    assert not Path("out").exists()


def test_the_command_and_overwriting(capfd):
    def status(*words):
        with pytest.raises(SystemExit) as stop:
            main(["migrate", "script.R", "--out", "out", "--treatment", "d", *words])
        return stop.value.code

    script("first <- lm(y ~ d); second <- lm(y ~ d, subset = -1); cat(commandArgs(TRUE))")
    assert status("--", "--its-own") == 0
    assert capfd.readouterr().out.startswith("--its-own")

    script("file.create('ran'); third <- lm(y ~ d + x); lm(y ~ 0 + d)")
    assert status() == 2
    assert "--overwrite" in capfd.readouterr().err
    assert not Path("ran").exists()

    Path("out/data/mine.csv").write_text("mine")
    assert status("--overwrite") == 1
    assert sorted(path.name for path in Path("out/data").iterdir()) == [
        "mine.csv",
        "table_1.parquet",
    ]
    assert json.loads(Path("out/migration.json").read_text())["format"] == 1
