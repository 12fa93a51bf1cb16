import io
import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from causal_parity.cli import app
from causal_parity.cli.study_file import read_study
from causal_parity.studies import Study
from parity_tests.cases import simulated
from pyimpl import OLS, InputError
from pyimpl.designs import Thesis1

FILE = """
n_draws = 4

[[designs]]
design = "thesis1"
n = [50, 80]
gamma = 0.5

[[designs]]
function = "mine.py:draw"
effect = [2, 3]

[[designs]]
file = "own.csv"
outcome = "y"
treatment = "d"
covariates = ["x1", "region"]
effect = 1

[estimators]
"=ols" = "OLS(variance=HC3)"
"""
FUNCTION = """
import numpy as np
from pyimpl import Data

def draw(rng, effect):
    x, d = rng.normal(size=40), np.arange(40) % 2
    return Data.from_arrays(x + effect * d, d, x), effect
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "mine.py").write_text(FUNCTION)
    simulated().frame.to_csv(tmp_path / "own.csv", index=False)
    (tmp_path / "study.toml").write_text(FILE, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "study.toml"


def run(*words):
    return CliRunner().invoke(app, ["study", *map(str, words)], catch_exceptions=False).stdout


def test_a_file_gives_the_study_that_python_gives(path):
    table = pd.DataFrame(json.loads(run(path, "--format", "json", "--n-jobs", 2)))
    assert list(table.design) == [
        "thesis1(n=50, gamma=0.5)",
        "thesis1(n=80, gamma=0.5)",
        "draw(effect=2)",
        "draw(effect=3)",
        "own(effect=1)",
    ]
    study = Study(designs=[Thesis1(n=80, gamma=0.5)], estimators=[OLS(variance="HC3")], n_draws=4)
    assert table.mse[1] == pytest.approx(study.run(n_jobs=1).table.mse[0], rel=1e-12)
    assert table.mse[3] == pytest.approx(0, abs=1e-20)

    again = pd.read_csv(io.StringIO(run(path, "--format", "CSV")), float_precision="round_trip")
    assert list(again.seconds) == list(table.seconds)  # so nothing was refitted
    assert set(again.estimator) == {"'=ols"}
    assert "coverage" in run(path, "--plots", path.parent / "plots")
    assert (path.parent / "plots" / "mse.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n_draws", "draws", "no option 'draws'. Did you mean 'n_draws'"),
        ("n_draws = 4", "n_draws = four", "not valid TOML.*line 2"),
        ("thesis1", "thesis7", "no design 'thesis7'"),
        ("gamma", "gama", "Did you mean 'gamma'"),
        ("mine.py:draw", "mine.py:other", "defines no function 'other'"),
        ("mine.py:draw", "yours.py:draw", "no file 'yours.py'"),
        ('outcome = "y"', "", "outcome must be text"),
        ("[50, 80]", "[50, 50]", "Two designs are named"),
        ("[estimators]", "[methods]", r"needs a section \[estimators\]"),
        ("[50, 80]", "[]", "list n of design 'thesis1' is empty"),
        ("effect = 1", "read = {seperator = ';'}", "Did you mean 'separator'"),
        ("effect = [2, 3]", "efect = 2", r"'draw\(efect=2\)' failed on its first draw.*'efect'"),
        ("mine.py:draw", "own.csv:draw", "own.csv failed: "),
        ('HC3)"', 'HC3)"\nseed = 2', "seed is an option of the study"),
        ("gamma = 0.5", "level = 0.9", "level is an option of the study"),
        ("HC3", "HC9", "variance must be"),
    ],
)
def test_a_faulty_file_is_refused(path, old, new, message):
    path.write_text(FILE.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_study(path).run(n_jobs=1)
