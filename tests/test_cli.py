"""`estimate`, `compare` and `methods`, as a user types them."""

import io
import json
import os
import shlex
import subprocess
import sys
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import pyimpl
from causal_parity.cli import main, specs
from causal_parity.cli.arguments import Compare
from pyimpl import DML, OLS, Data, InputError, Matching, datasets
from pyimpl.learners import Forest, Lasso, Linear, Logit, Stack
from pyimpl.options import option_types

ROLES = "--outcome re78 --treatment treat"
HOSTILE = ["<script>", "=1+1", "a_b%", '"); system("x', "$x$ \\input{y}", "a,b", "\x1b[2J"]


class Run(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def nsw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = datasets.load("nsw_dw")
    frame["site"] = np.arange(len(frame)) % 7
    frame["w"] = 1 + np.arange(len(frame)) % 3
    frame.to_csv("nsw.csv")
    return frame


@pytest.fixture
def run(capsys):
    def command(line, *words):
        with pytest.raises(SystemExit) as exit:
            main([*shlex.split(line), *words])
        return Run(exit.value.code, *capsys.readouterr())

    return command


def data_of(frame, covariates, **roles):
    return Data(frame, outcome="re78", treatment="treat", covariates=covariates, **roles)


@pytest.mark.parametrize(
    ("words", "covariates", "roles"),
    [
        ("", [], {}),
        ("--covariates age,educ --covariates ' re74'", ["age", "educ", "re74"], {}),
        ("--covariates 'poly(age, 2) + factor(site)'", "poly(age, 2) + factor(site)", {}),
        ("--covariates 'age,I(age^2)'", "age + I(age^2)", {}),
        ("--covariates site --categorical site", "factor(site)", {}),
        (
            "--covariates site --cluster site --weights w",
            ["site"],
            {"cluster": "site", "weights": "w"},
        ),
        (
            "--covariates . --exclude RE74,re75 --cluster site --weights w",
            ["age", "educ", "black", "hisp", "marr", "nodeg"],
            {"cluster": "site", "weights": "w"},
        ),
    ],
)
def test_the_command_gives_the_librarys_result(nsw, run, words, covariates, roles):
    [found] = run(f"estimate nsw.csv {ROLES} --method ols --format json {words}").json()
    expected = OLS().fit(data_of(nsw, covariates, **roles))
    assert found["estimate"] == pytest.approx(expected.estimate, rel=1e-12)
    assert found["std_error"] == pytest.approx(expected.std_error, rel=1e-12)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_rest_keeps_a_column_that_differs_from_another_in_case(nsw, run, suffix):
    frame = nsw[["re78", "treat"]].assign(X=nsw.index, x=nsw["age"], Treat=nsw["educ"])
    getattr(frame, f"to_{suffix}")(f"cases.{suffix}")
    line = f"estimate cases.{suffix} {ROLES} --method ols --format json --covariates . --exclude X"
    assert run(line).json()[0]["covariates"] == ["x", "Treat"]


def test_each_format_has_the_figures_at_the_level_asked_for(nsw, run):
    line = f"estimate nsw.csv {ROLES} --covariates age --level 0.9 --method ols"
    low, _ = OLS().fit(data_of(nsw, ["age"])).conf_int(0.9)
    assert run(f"{line} --format json").json()[0]["conf_low"] == low
    frame = pd.read_csv(io.StringIO(run(f"{line} --format CSV").out), float_precision="round_trip")
    assert frame["conf_low"].item() == low
    assert f"[{low:.6g}," in run(line).out
    for style in ("table", "markdown", "latex"):
        assert f"[{low:.0f}," in run(f"{line},difference-in-means --format {style}").out


def test_a_column_that_only_an_option_names_is_read(nsw, run):
    line = f"estimate nsw.csv {ROLES} --covariates age --method matching --by marr --format json"
    assert (
        run(line).json()[0]["estimate"] == Matching(by="marr").fit(data_of(nsw, ["age"])).estimate
    )


def test_dropped_rows_and_cautions_reach_every_format(nsw, run):
    nsw.assign(age=nsw["age"].mask(nsw.index < 3)).to_csv("gaps.csv")
    line = f"estimate gaps.csv {ROLES} --covariates age --method ols,ipw"
    assert "first in row 2. Fill or remove those rows, or pass --missing drop" in run(line).err
    assert "3 incomplete row(s) were dropped" in run(f"{line} --missing drop").out
    pd.concat([nsw[nsw["treat"] == 1], datasets.load("psid1")]).to_csv("psid.csv")
    line = f"estimate psid.csv {ROLES} --covariates age,marr,black,re74,re75 --method ols"
    assert "Poor overlap" in run(line).out
    with pytest.warns(pyimpl.EstimationWarning, match="OLS: Poor overlap"):
        run(f"{line} --format csv")


@pytest.mark.parametrize(
    ("method", "words", "expected"),
    [
        (
            "OLS",
            "--no-interact --variance hc1 --estimand=att",
            OLS(interact=False, variance="HC1", estimand="ATT"),
        ),
        (
            "matching",
            "--bias-adjust --n_matches 2 --seed -5",
            Matching(bias_adjust=True, n_matches=2, seed=-5),
        ),
        ("matching", "--population FALSE --caliper none", Matching(population=False)),
        ("matching", "--caliper age=0.5,`a=b`=1", Matching(caliper={"age": 0.5, "a=b": 1})),
        (
            "matching",
            "--exact no,1978,`a,b` --by 1979",
            Matching(exact=["no", "1978", "a,b"], by="1979"),
        ),
        ("matching", "--metric [[1,0],[0,2]]", Matching(metric=[[1, 0], [0, 2]])),
        (
            "matching",
            "--metric logit-propensity --propensity my.score",
            Matching(metric="logit_propensity", propensity="my.score"),
        ),
        (
            "matching",
            "--metric propensity --propensity `forest`",
            Matching(metric="propensity", propensity="forest"),
        ),
        (
            "Matching(exact=['a, b'], by='c, d', n_matches=3)",
            "--n-matches 2",
            Matching(exact=["a, b"], by=["c, d"], n_matches=3),
        ),
        (
            "dml",
            "--outcome-learner lasso --treatment-learner 'Forest(n_trees=9)'",
            DML(outcome_learner=Lasso(), treatment_learner=Forest(n_trees=9)),
        ),
        (
            "dml(model=plr, outcome_learner=Stack(learners=[linear, Forest(mtry=2)]))",
            "",
            DML(model="plr", outcome_learner=Stack(learners=[Linear(), Forest(mtry=2)])),
        ),
    ],
)
def test_options_are_read_by_their_annotations(method, words, expected):
    assert specs.estimators([method], specs.split_words(shlex.split(words))[1]) == [expected]


def test_a_flag_goes_to_the_methods_that_have_it():
    found = specs.estimators(["ols", "dml"], {"estimand": "ATT", "treatment_learner": "logit"})
    assert found == [OLS(estimand="ATT"), DML(estimand="ATT", treatment_learner=Logit())]


def test_scikit_learn_estimators_are_values():
    text = "dml(outcome_learner=Pipeline(steps=[('a', StandardScaler()), ('b', Ridge(alpha=2))]))"
    assert specs.estimator(text).outcome_learner[-1].alpha == 2
    with pytest.raises(InputError, match="alpha"):
        specs.estimator("dml(outcome_learner=Ridge(alpha=-1))")


@pytest.mark.parametrize(
    "kind", specs.all_exported(pyimpl, pyimpl.Estimator), ids=lambda x: x.__name__
)
def test_every_option_of_every_estimator_can_be_a_flag(kind, run):
    assert not option_types(kind).keys() & {field.name for field in fields(Compare)}
    flags = {name: repr(value) for name, value in kind().options().items()}
    assert specs.estimators([kind.__name__.lower()], flags) == [kind()]
    listing = run(f"methods {kind.__name__}").out
    assert all(specs.flag(name) in listing for name in flags)
    assert kind.__name__ in run("methods").out


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "__import__('os').mkdir('ran')",
        "Forest(n_trees=open('ran', 'w'))",
        "Ridge(alpha=[open('ran', 'w') for x in 'a'])",
        "(" * 500,
    ],
)
def test_no_word_is_evaluated(nsw, run, code, tmp_path):
    line = f"estimate nsw.csv {ROLES} --method"
    for words in ([code], ["dml", "--outcome-learner", code], [f"dml(outcome_learner={code})"]):
        assert run(line, *words).status == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("none.csv --method ols", "There is no file 'none.csv'"),
        ("nsw.csv --method matchng", "Did you mean 'Matching'?"),
        ("nsw.csv --method ,", "--method must name an estimator"),
        ("nsw.csv --method matching --n-match 2", "Did you mean '--n-matches'?"),
        (
            "nsw.csv --method matching --n-matches 0",
            "n_matches must be a whole number of at least 1",
        ),
        ("nsw.csv --method ols --estimand ATT --estimand ATE", "--estimand is given twice"),
        ("nsw.csv --method ols --outcome re75", "--outcome is given 2 times"),
        ("nsw.csv --method ols --sheet a --table b", "--table is given 2 times"),
        ("nsw.csv --method 'OLS(variance=HC0, variance=HC1)'", "'variance' is given twice"),
        ("nsw.csv --method matching --caliper age=1,age=2", "'age' is given twice"),
        ("nsw.csv --method 'OLS(cls=1, self=1)'", "OLS has no option"),
        ("nsw.csv --method dml --outcome-learner 'Forrest()'", "Did you mean 'Forest'?"),
        ("nsw.csv --method ols --covariates age educ", "Separate a list's items with commas"),
        ("nsw.csv --method ols --covariates agee", "Did you mean 'age'?"),
        ("nsw.csv --method ols --covariates 'log(educc)'", "Did you mean 'educ'?"),
        ("nsw.csv --method ols --covariates . --exclude agee", "Did you mean 'age'?"),
        ("nsw.csv --method ols --covariates RE78", "'re78' and 'RE78' are the same column"),
        ("nsw.csv --method ols --covariates '. - age'", "Write --covariates . --exclude"),
        ("nsw.csv --method ols --level 95", "--level must be"),
        ("nsw.csv --method ols --html nsw.csv", "--html must name an .html file"),
        ("nsw.csv --method ols --html none/a.html", "no folder 'none'"),
        ("nsw.csv --method ols --encoding klingon", "no encoding 'klingon'"),
        ("nsw.csv --method ols --sheet Data", "The file has only one"),
        ("odd.csv --method ols --covariates age", "row 4 holds '?', which is not a number"),
        ("odd.csv --method ols --covariates name", "list it in --categorical"),
        ("odd.csv --method ols --covariates . --exclude age", "'X' looks like an identifier"),
    ],
)
def test_an_error_is_one_message(nsw, run, words, message):
    rows = np.arange(1, len(nsw) + 1)
    age = nsw["age"].astype(object).mask(rows == 3, "?")
    nsw.assign(X=rows, name=[f"P{k}" for k in rows], age=age).to_csv("odd.csv")
    status, out, err = run(f"estimate {words} {ROLES}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_migrate_takes_one_treatment(run):
    status, _, err = run("migrate a.R --out out --treatment a --treatment b")
    assert status == 2
    assert "--treatment is given 2 times" in err


def test_a_fault_is_not_mistaken_for_a_verdict(nsw, run, monkeypatch):
    monkeypatch.setattr(OLS, "_fit", lambda *_: 1 / 0)
    status, _, err = run(f"estimate nsw.csv {ROLES} --method ols")
    assert status == 3
    assert err.startswith("Error: ZeroDivisionError")


def test_a_missing_extra_is_named_before_any_work(nsw, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    status, out, err = run(f"estimate nsw.csv {ROLES} --method ols --html a.html")
    assert (status, out) == (2, "")
    assert "causal-parity[plot]" in err


@pytest.mark.parametrize("name", HOSTILE)
def test_any_column_name_works_in_any_role(nsw, run, name):
    for old in ("re78", "treat", "age"):
        nsw.rename(columns={old: name}).to_csv("odd.csv")
        typed = {
            "re78": "re78",
            "treat": "treat",
            "age": "age",
            old: f"`{name}`" if "," in name else name,
        }
        roles = [
            "--outcome",
            typed["re78"],
            "--treatment",
            typed["treat"],
            "--covariates",
            typed["age"],
        ]
        [found] = run("estimate odd.csv --method ols --format json", *roles).json()
        assert found["estimate"] == OLS().fit(data_of(nsw, ["age"])).estimate
        assert "\x1b" not in run("estimate odd.csv --method ols", *roles).out


def test_a_name_reaches_a_file_whatever_the_locale(nsw):
    name = "می\u200cدانم"
    nsw.rename(columns={"re78": name}).to_csv("odd.csv")
    line = f"estimate odd.csv --outcome {name} --treatment treat --method ols --format csv"
    command = [sys.executable, "-m", "causal_parity", *line.split()]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert pd.read_csv(io.BytesIO(printed))["outcome"].item() == name


def test_no_heading_becomes_part_of_a_formula(nsw, run, tmp_path):
    nsw.rename(columns={"re75": "age` + I(open('ran', 'w')) + `educ"}).to_csv("odd.csv")
    status, _, err = run(f"estimate odd.csv {ROLES} --method ols --covariates '.,I(age^2)'")
    assert (status, "has a backtick" in err) == (2, True)
    assert not (tmp_path / "ran").exists()


def test_the_reports_python_gives_the_same_result(nsw, run, tmp_path):
    from html import unescape

    nsw.to_csv("euro.csv", sep=";", decimal=",")
    line = f"estimate euro.csv {ROLES} --covariates re74,site --categorical site --method ols"
    [found] = run(f"{line} --no-interact --format json --html a.html").json()
    code = (tmp_path / "a.html").read_text(encoding="utf-8").split("<pre>")[1].split("</pre>")[0]
    exec(unescape(code), namespace := {})
    assert namespace["result"].estimate == found["estimate"]


@pytest.mark.r("estimatr")
def test_compare_exits_with_1_when_the_paths_differ(nsw, run, monkeypatch):
    line = f"compare nsw.csv {ROLES} --covariates age --method ols"
    [found] = run(f"{line} --strict --format json").json()
    assert found["verdict"] == "agrees"
    assert found["r"]["source"].startswith("R ")
    honest = OLS._fit
    monkeypatch.setattr(OLS, "_fit", lambda *given: replace(honest(*given), std_error=1.0))
    status, out, _ = run(line)
    assert status == 1
    assert 'differs at the stage "standard error"' in out


@pytest.mark.r("Matching")
def test_only_strict_fails_on_a_defect_of_r(nsw, run):
    line = f"compare nsw.csv {ROLES} --covariates age,re74 --method matching --caliper 0.2"
    status, out, _ = run(line)
    assert (status, "Verdict: explained" in out) == (0, True)
    assert run(f"{line} --strict").status == 1


@pytest.mark.parametrize(
    ("line", "needless"),
    [
        ("compare --help", {"numpy"}),
        (
            f"estimate nsw.csv {ROLES} --covariates age --method ols",
            {"formulaic", "numba", "rich", "scipy.optimize", "scipy.stats", "sklearn"},
        ),
    ],
    ids=["help", "ols"],
)
def test_a_command_loads_only_what_it_needs(nsw, line, needless):
    command = [sys.executable, "-X", "importtime", "-m", "causal_parity", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not needless & loaded
