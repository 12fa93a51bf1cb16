import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from causal_parity.studies import Study, StudyResult
from causal_parity.studies.fingerprint import fingerprint
from parity_tests.cases import lalonde, simulated
from pyimpl import DML, OLS, Data, InputError, Matching
from pyimpl.designs import Thesis1, Thesis2
from pyimpl.designs.own import PlantedEffect
from pyimpl.learners import Forest, Linear, Logit

ROOT = Path(__file__).parents[1]
PARAMETRIC = DML(outcome_learner=Linear(), treatment_learner=Logit(), n_folds=2)
STUDY = Study(
    designs=[Thesis1(n=100), Thesis2(n=100, heterogeneous=True)],
    estimators={"ols": OLS(estimand="ATT"), "dml": PARAMETRIC},
    n_draws=10,
)


def assert_same(one, other):
    pd.testing.assert_frame_equal(
        *(r.draws.drop(columns="seconds") for r in (one, other)), check_exact=True
    )


def experiment(rng, shift=0.0):
    d = np.arange(50) % 2
    return Data.from_arrays(rng.normal(size=50) + (2 + shift) * d, d, np.empty((50, 0))), 2


def test_the_measures_and_their_errors_have_their_known_values():
    n, variance = 2000, 2 / 25
    study = Study(designs={"a": partial(experiment, shift=0.1)}, estimators=[OLS()], n_draws=n)
    row = study.run(n_jobs=1).table.iloc[0]
    for name, value in {"bias": 0.1, "variance": variance, "mse": variance + 0.01}.items():
        assert abs(row[name] - value) < 3 * row[f"{name}_error"]
    assert abs(row.coverage - 0.936) < 3 * row.coverage_error  # by the non-central t
    assert row.length == pytest.approx(2 * 2.0106 * row.std_error, rel=1e-4)
    assert row.bias_error == pytest.approx((variance / n) ** 0.5, rel=0.05)
    assert row.variance_error == pytest.approx(variance * (2 / n) ** 0.5, rel=0.15)


def test_a_draw_can_be_repeated_by_hand_and_on_any_number_of_workers():
    result = STUDY.run(n_jobs=1)
    assert_same(STUDY.run(n_jobs=2), result)
    draw = Thesis2(n=100, heterogeneous=True).draw([0, 7])
    row = result.draws.query("estimator == 'ols' and draw == 7").iloc[1]
    assert (row.estimate, row.truth) == (
        OLS(estimand="ATT").fit(draw.data).estimate,
        draw.truth["ATT"],
    )


def test_failures_are_counted_and_shown():
    def sometimes_one_arm(rng):
        data, truth = experiment(rng)
        return (data.subset(data.d == 0) if data.y[0] > 0.5 else data), truth

    result = Study(designs=[sometimes_one_arm], estimators=[OLS()], n_draws=40).run(n_jobs=1)
    n_failed = sum(np.random.default_rng([0, k]).normal() > 0.5 for k in range(40))
    assert result.table.failures[0] == n_failed / 40 > 0
    assert result.table.coverage[0] > 0.8
    assert f"failed {n_failed} time(s) on sometimes_one_arm" in result.summary()
    assert "0 treated row" in result.summary()


def test_only_what_changed_is_fitted_again(tmp_path):
    store = tmp_path / "draws.sqlite"
    first = STUDY.run(store, n_jobs=1).draws
    estimators = {"renamed": OLS(estimand="ATT"), "dml": PARAMETRIC.replace(clip=0.3)}
    changed = STUDY.replace(estimators=estimators, n_draws=12)
    result = changed.run(store, n_jobs=1)
    assert_same(result, changed.run(n_jobs=1))
    reused = result.draws.query("estimator == 'renamed' and draw < 10")
    assert list(reused.seconds) == list(first.query("estimator == 'ols'").seconds)
    assert_same(StudyResult.load(store), result)
    pd.testing.assert_frame_equal(StudyResult.load(store, study=0).draws, first)
    pd.testing.assert_frame_equal(STUDY.run(store, n_jobs=1).draws, first)


def test_any_change_to_a_specification_changes_its_fingerprint():
    def function(source, **names):
        exec(source, names)
        return names["f"]

    def variants():
        return [
            function("def f(rng): return rng.random() < 0.01"),
            function("def f(rng): return rng.random() < 0.02"),
            function("def f(rng): return [rate for _ in rng]", rate=1),
            function("def f(rng): return [rate for _ in rng]", rate=2),
            function("def g(): return 1\ndef f(rng): return g() + f(rng)"),
            function("def g(): return 2\ndef f(rng): return g() + f(rng)"),
            partial(experiment, shift=1),
            partial(experiment, shift=2),
            DML(),
            DML(outcome_learner=Forest(n_trees=499)),
            DML(outcome_learner=Ridge()),
            DML(outcome_learner=Ridge(alpha=2)),
            PlantedEffect(data=simulated()),
            PlantedEffect(data=simulated(seed=1)),
        ]

    digests = list(map(fingerprint, variants()))
    assert len(set(digests)) == len(digests)
    assert digests == list(map(fingerprint, variants()))


def test_a_killed_study_resumes_with_nothing_lost_or_doubled(tmp_path):
    store, study = tmp_path / "draws.sqlite", STUDY.replace(n_draws=10)
    code = f"""
import signal
from causal_parity.studies.store import Store
from tests.test_studies import *

def dying(fits):  # in the middle of a transaction
    for fit in fits:
        yield fit
        if fit.draw == 5:
            signal.raise_signal(signal.SIGKILL)

add = Store.add
Store.add = lambda self, fits: add(self, dying(fits))
{study!r}.run({str(store)!r}, n_jobs=1)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == -9
    before = StudyResult.load(store).draws
    assert sorted(before.draw) == sorted([*range(5)] * 4)
    resumed = study.run(store, n_jobs=1)
    assert_same(resumed, study.run(n_jobs=1))
    assert set(before.seconds) <= set(resumed.draws.seconds)


def test_a_store_of_format_1_opens_whole(tmp_path):
    store = shutil.copy(ROOT / "tests" / "stored" / "study-format-1.sqlite", tmp_path)
    draws = StudyResult.load(store).draws
    assert list(draws.estimator) == ["ols", "ols", "dml", "dml"] * 2
    expected = OLS(estimand="ATT").fit(Thesis1(n=100).draw([0, 1]).data)
    figures = draws.loc[1, ["estimate", "std_error", "conf_low", "conf_high"]]
    assert list(figures) == pytest.approx(
        [expected.estimate, expected.std_error, *expected.conf_int()]
    )


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "not a database"),
        ("CREATE TABLE mine (x)", "another program's"),
        (
            "CREATE TABLE fits (x); PRAGMA application_id = 1130451041; PRAGMA user_version = 2",
            "Upgrade",
        ),
    ],
)
def test_another_file_is_refused_and_left_alone(tmp_path, script, message):
    path = tmp_path / "file"
    if script is None:
        path.write_text("y,d\n1,0\n")
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        STUDY.run(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimators": []}, "at least one"),
        ({"estimators": [OLS(), OLS()]}, "one name"),
        ({"estimators": [OLS]}, "estimators must be"),
        ({"n_draws": 10**9}, "above the limit"),
        ({"designs": [lambda rng: experiment(rng)[0]]}, "design function returns"),
        ({"designs": [lambda rng: (experiment(rng)[0], {"ATE": 2})]}, "no true ATT"),
    ],
)
def test_what_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        STUDY.replace(**changes).run()


@pytest.mark.r("estimatr", "DoubleML", "mlr3learners")
def test_both_paths_give_the_same_draws():
    draws = STUDY.replace(paths=["python", "r"], n_draws=2).run(n_jobs=1).draws
    python, r = (draws[draws.path == path].estimate for path in ("python", "r"))
    np.testing.assert_allclose(python, r, rtol=1e-8, equal_nan=False)


def test_the_plot_shows_the_table():
    result = STUDY.run(n_jobs=1)
    ax = result.plot("bias")
    assert list(ax.containers[1][0].get_xdata()) == list(
        result.table.query("estimator == 'dml'").bias
    )
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["ols", "dml"]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def test_dml_runs_its_folds_on_a_cluster(client):
    dml = PARAMETRIC.replace(outcome_learner=Forest(n_trees=10), n_repeats=2)
    with distributed.get_task_stream(client) as stream:
        result = dml.fit(simulated(), client=client.scheduler.address)
    assert len(stream.data) >= 12
    assert result.estimate == dml.fit(simulated()).estimate


def test_a_study_on_a_cluster_survives_a_killed_worker(client, tmp_path):
    marker, parent = tmp_path / "killed", os.getpid()
    doomed = np.random.default_rng([0, 9]).bit_generator.state

    def deadly(rng):
        if rng.bit_generator.state == doomed and os.getpid() != parent and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return Thesis1(n=100).draw(int(rng.integers(2**31))).data, 1

    study = STUDY.replace(designs=[deadly], n_draws=20)
    result = study.run(tmp_path / "draws.sqlite", client=client)
    assert marker.exists()
    assert_same(result, study.run(n_jobs=1))


def test_a_planted_effect_is_recovered_under_the_users_confounding():
    design = PlantedEffect(
        data=simulated(), effect=lambda frame: 1 + frame.x1, outcome_learner=Linear(), n=250
    )
    draw = design.draw(3)
    assert (draw.data.names, draw.data.n_obs) == (simulated().names, 250)
    assert design.truth["ATE"] == pytest.approx(1 + simulated().frame.x1.mean())
    assert design.truth["ATC"] < design.truth["ATE"] < design.truth["ATT"]
    estimators = {"right": OLS(estimand="ATT"), "wrong": OLS(estimand="ATC", interact=False)}
    table = Study(designs={"own": design}, estimators=estimators, n_draws=150).run(n_jobs=1).table
    assert list(table.bias.abs() < 3 * table.bias_error) == [True, False]


def test_a_planted_effect_keeps_a_binary_outcome_and_the_users_names():
    draw = PlantedEffect(data=simulated(outcome="success"), effect=0.2).draw(0)
    assert set(draw.data.y) == {0, 1}
    assert draw.truth["ATT"] == pytest.approx(0.2)
    assert (draw.baseline + draw.cate).max() <= 1
    assert Matching(exact=["marr"]).fit(PlantedEffect(data=lalonde()).draw(0).data).n_obs == 445
