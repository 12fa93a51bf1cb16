import pickle

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from pyimpl import DML, Data, InputError
from pyimpl.learners import Forest, forest
from pyimpl.learners.base import Training
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime
from pyimpl.trees.draws import bootstrap
from pyimpl.trees.features import rank_features

ONE_PLAIN_TREE = Forest(n_trees=1, mtry_ratio=1, bootstrap=False, sample_fraction=1)


def training(X, y, weights=None, binary=False, seed=0, n_jobs=1):
    return Training(X, y, binary, weights, RStream.seeded(seed), Runtime(n_jobs))


def sample(n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(n, 2)), rng.integers(40, size=n), rng.random(n) < 0.3])
    return X, X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 3] + 0.3 * rng.normal(size=n)


@pytest.mark.parametrize("n", [7, 64, 65, 1000, 30_000])
@pytest.mark.parametrize("options", [{}, {"min_bucket": 3}, {"max_depth": 4}])
def test_splits_are_those_of_an_exhaustive_search(n, options):
    """The sizes reach every way of ordering a node's rows."""
    X, y = sample(n)
    X = np.argsort(np.argsort(X, axis=0), axis=0) // [1, 1, 9, n // 2 + 1] * 1.0  # exact in float32
    plain = DecisionTreeRegressor(
        min_samples_split=6,
        min_samples_leaf=options.get("min_bucket", 1),
        max_depth=options.get("max_depth"),
    )
    ours = ONE_PLAIN_TREE.replace(**options).fit_predict(training(X, y), X)
    np.testing.assert_allclose(ours, plain.fit(X, y).predict(X), atol=1e-12)


@pytest.mark.parametrize("high", [3.0, np.nextafter(1.0, 2), np.finfo(float).max, -1.7e308, 5e-324])
def test_a_cut_separates_its_neighbours(high):
    X = np.repeat([[np.nextafter(high, -np.inf)], [high]], 5, axis=0)
    y = np.repeat([0.0, 1.0], 5)
    assert list(ONE_PLAIN_TREE.fit_predict(training(X, y), X)) == list(y)


def test_cuts_lie_halfway_and_send_ties_left():
    X, y = np.repeat([[1.0], [3.0]], 5, axis=0), np.repeat([0.0, 1.0], 5)
    assert list(ONE_PLAIN_TREE.fit_predict(training(X, y), np.array([[2], [2.001]]))) == [0, 1]


def test_threads_storage_and_pickling_change_nothing(monkeypatch):
    (X, y), (new, _) = sample(), sample(50, 1)
    learner = Forest(n_trees=70)
    expected = learner.fit_predict(training(X, y), new)
    stored = pickle.loads(pickle.dumps(learner.fit(training(X, y, n_jobs=3))))
    monkeypatch.setattr(forest, "STORED_BYTES", 0)
    monkeypatch.setattr(forest, "PENDING_PREDICTIONS", 0)
    regrown = pickle.loads(pickle.dumps(learner.fit(training(X, y, n_jobs=2))))
    assert list(stored.predict(new)) == list(regrown.predict(new)) == list(expected)
    assert stored.predict(new[:0]).shape == (0,)
    assert not np.allclose(learner.fit_predict(training(X, y, seed=1), new), expected)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_matter(scale, shift):
    X, y = sample()
    y = np.round(y * 1024) / 1024  # survives the shift exactly
    X[:, 2] **= 1.5  # no row lies on a cut, where rounding would pick its side
    expected = Forest(n_trees=30).fit_predict(training(X, y), X)
    found = Forest(n_trees=30).fit_predict(training(X * scale, y * scale + shift), X * scale)
    np.testing.assert_allclose((found - shift) / scale, expected, atol=1e-5)


@pytest.mark.parametrize("n_columns", [0, 1, 70])
def test_constant_columns_give_the_mean(n_columns):
    X, y = np.ones((20, n_columns)), np.arange(20.0)
    assert ONE_PLAIN_TREE.fit_predict(training(X, y), X) == pytest.approx(9.5)


def test_one_row():
    X = np.ones((1, 2))
    assert Forest(sample_fraction=0.1).fit_predict(training(X, np.array([3.0])), X) == 3


def test_finds_the_last_of_many_columns():
    X = np.random.default_rng(0).normal(size=(60, 100))
    X[:, :80] = 0
    y = 1.0 * (X[:, -1] > 0)
    assert list(ONE_PLAIN_TREE.fit_predict(training(X, y, binary=True), X)) == list(y)


def test_the_bootstrap_draws_in_proportion_to_weights():
    weights = np.array([0, 1e-3, 5, 1, 0, 0.2, 30, 0])
    counts = bootstrap(100, 8, 10_000, weights, np.random.default_rng(0))
    expected = 1e6 * weights / weights.sum()
    assert (counts.sum(axis=1) == 10_000).all()
    assert (abs(counts.sum(axis=0) - expected) <= 4 * np.sqrt(expected)).all()


def test_weights_give_the_weighted_mean():
    X, y = np.zeros((400, 1)), np.tile([0.0, 1.0], 200)
    found = Forest().fit_predict(training(X, y, weights=1 + 3 * y, binary=True), X[:1])
    assert found == pytest.approx(0.8, abs=0.005)


def test_bins_keep_the_order_and_resolve_the_tails():
    x = np.random.default_rng(0).lognormal(size=(20_000, 1))
    codes, _, lowest, highest = rank_features(x, Runtime(), max_bins=256)
    assert 128 < len(lowest) <= 256
    assert ((lowest[codes[0]] <= x[:, 0]) & (x[:, 0] <= highest[codes[0]])).all()
    assert (highest[:-1] < lowest[1:]).all()
    assert len(np.unique(codes[0, x[:, 0] > np.quantile(x, 0.99)])) > 30


def test_exact_and_binned_forests_are_as_accurate_as_scikit_learns():
    (X, y), (new, truth) = sample(4000), sample(4000, 1)
    exact, binned = (
        np.mean((Forest(n_trees=100, max_bins=bins).fit_predict(training(X, y), new) - truth) ** 2)
        for bins in (None, 256)
    )
    peer = RandomForestRegressor(max_features=2, min_samples_split=4, random_state=0).fit(X, y)
    assert exact == pytest.approx(np.mean((peer.predict(new) - truth) ** 2), rel=0.03)
    assert binned == pytest.approx(exact, rel=0.03)


@pytest.mark.parametrize(
    "options",
    [{"n_trees": 0}, {"mtry": 2, "mtry_ratio": 0.5}, {"sample_fraction": 0}, {"max_bins": 1}],
)
def test_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Forest(**options)


def test_mtry_above_the_columns_is_refused_before_any_work():
    X, y = sample()
    with pytest.raises(InputError, match="mtry=5 is more than the 4"):
        DML(outcome_learner=Forest(mtry=5)).check(Data.from_arrays(y, y > 0, X))


def test_a_forest_past_the_limit_is_refused():
    with pytest.raises(InputError, match="lower n_trees to 25,000,000"):
        Forest(n_trees=10**9).fit(training(*sample()))
