"""Linear learners on all folds at once give what they give on each fold alone."""

import numpy as np
import pytest

from pyimpl import DML, Data, InputError, crossfit
from pyimpl.learners import Linear, Logit
from pyimpl.learners.sheets import Sheets
from pyimpl.runtime import Runtime

pytestmark = pytest.mark.filterwarnings("ignore::pyimpl.errors.EstimationWarning")

LINEAR = DML(outcome_learner=Linear(), treatment_learner=Logit(), n_folds=3)
N = 9000
FOLDS = np.arange(N) % 3


def columns(n_columns=6):
    random = np.random.default_rng(0)
    X = random.normal(size=(N, n_columns))
    z = random.random(N) < 0.5
    d = X[:, 0] + 2 * z + random.logistic(size=N) > 1
    return d + X[:, 0] ** 2 + random.normal(size=N), d, X, z


@pytest.fixture
def fitted_alone(monkeypatch):
    """Check a fit against the one of each fold alone, and count the folds that it left to that."""

    def check(dml, data, **given):
        alone, predict_cell = [], crossfit._predict_cell
        monkeypatch.setattr(
            crossfit, "_predict_cell", lambda *args: alone.append(1) or predict_cell(*args)
        )
        together, n_alone = dml.fit(data, **given), len(alone)
        monkeypatch.setattr(crossfit, "MIN_BATCHED_ROWS", N + 1)
        for name, values in dml.fit(data, **given).predictions.items():
            np.testing.assert_allclose(together.predictions[name], values, 1e-12, 1e-11)
        assert len(alone) > n_alone
        return n_alone

    return check


@pytest.mark.parametrize("n_columns", [1, 2, 3, 4, 37])
def test_cross_products_and_times(n_columns):
    y, _, X, _ = columns(n_columns)
    groups, weights = np.random.default_rng(1).integers(5, size=N), np.linspace(1, 2, N)
    sheets = Sheets(X, groups, Runtime())
    design, rows = np.column_stack([np.ones(N), X - X.mean(axis=0)]), np.isin(groups, [0, 1, 3])
    expected = (design.T * weights * rows) @ np.column_stack([design, y])
    arranged = sheets.arrange(y), sheets.arrange(weights)
    products = sheets.cross_products(sheets.blocks([0, 1, 3]), *arranged)
    np.testing.assert_allclose(products, expected, atol=1e-9)

    beta = np.arange(n_columns + 1.0)
    values = np.concatenate([sheets.times(block, beta) for block in sheets.blocks(np.arange(5))])
    np.testing.assert_allclose(values[sheets.places], design @ beta, atol=1e-11)


@pytest.mark.parametrize(
    ("options", "given"),
    [
        ({}, {}),
        ({"estimand": "ATT", "n_repeats": 2, "stratify": True}, {}),
        ({"model": "plr", "score": "iv_type"}, {}),
        ({"n_folds": 1}, {}),
        ({"n_folds": 2, "cross_fit": False}, {}),
        ({}, {"weights": np.linspace(0.1, 9, N)}),
        ({}, {"cluster": np.arange(N) % 50}),
        ({}, {"cluster": np.column_stack([np.arange(N) % 50, np.arange(N) // 200])}),
        ({"model": "iivm"}, {"instrument": columns()[3]}),
    ],
)
def test_every_kind_of_split(fitted_alone, options, given):
    y, d, X, _ = columns()
    assert fitted_alone(LINEAR.replace(**options), Data.from_arrays(y, d, X, **given)) == 0


def test_several_treatments_have_their_own_covariates(fitted_alone):
    y, d, X, z = columns()
    data = Data.from_arrays(y, np.column_stack([d, z]), X)
    assert fitted_alone(LINEAR.replace(model="plr"), data) == 0


def test_dates_and_outcomes_far_from_zero_keep_their_digits(fitted_alone):
    y, d, X, _ = columns()
    assert fitted_alone(LINEAR, Data.from_arrays(y + 1e9, d, X + 1.7e9)) == 0


def test_a_column_that_varies_in_one_fold_alone_is_dropped_there(fitted_alone):
    y, d, X, _ = columns()
    X[FOLDS != 0, 5] = 0
    assert fitted_alone(LINEAR, Data.from_arrays(y, d, X), folds=FOLDS) == 3


@pytest.mark.parametrize("kind", ["duplicate", "constant", "dummies", "powers"])
def test_collinear_columns_are_still_fitted_together(fitted_alone, kind):
    y, d, X, _ = columns()
    more = {
        "duplicate": X[:, [2]] * 3,
        "constant": np.full((N, 1), 0.1),
        "dummies": np.eye(4)[np.arange(N) % 4],
        "powers": np.linspace(20, 65, N)[:, None] ** np.arange(1, 6),
    }
    assert fitted_alone(LINEAR, Data.from_arrays(y, d, np.hstack([more[kind], X]))) == 0


def test_a_nearly_redundant_column_is_left_to_each_fold(fitted_alone):
    y, d, X, _ = columns()
    X[:, 5] = X[:, 4] + 1e-8 * X[:, 5]
    assert fitted_alone(LINEAR, Data.from_arrays(y, d, X)) == 9


def test_rounding_error_is_not_taken_for_a_column(fitted_alone):
    y, d, *_ = columns()
    x = np.arange(N) // 6 % 7 / 10
    contrast = np.where(FOLDS == 0, (-1) ** np.arange(N), 0)  # orthogonal to x, and in one fold
    data = Data.from_arrays(y, d, np.column_stack([x, 2 * x, x + contrast]))
    assert fitted_alone(LINEAR.replace(model="plr"), data, folds=FOLDS) == 2


def test_a_held_out_outlier_costs_the_other_rows_no_digits(fitted_alone):
    y, d, X, _ = columns()
    X[0, 5], y[-1] = 1e12, 1e12
    data = Data.from_arrays(y, d, X)
    assert fitted_alone(LINEAR.replace(model="plr"), data, folds=FOLDS) > 0


def test_a_constant_target_is_predicted_exactly(fitted_alone):
    y, d, X, _ = columns()
    data = Data.from_arrays((y > 1) & d, d, X)
    dml = LINEAR.replace(outcome_learner=Logit())
    assert not dml.fit(data).predictions["outcome_0"].any()
    assert fitted_alone(dml, data) == 3


def test_a_fold_with_a_whole_arm_is_refused():
    y, d, X, _ = columns()
    with pytest.raises(InputError, match="no row to learn"):
        LINEAR.fit(Data.from_arrays(y, d, X), folds=np.where(d, 0, FOLDS))


def test_threads_change_nothing():
    y, d, X, _ = columns(80)
    one, two = (LINEAR.fit(Data.from_arrays(y, d, X), n_jobs=n) for n in (1, 2))
    assert (one.estimate, one.std_error) == (two.estimate, two.std_error)
