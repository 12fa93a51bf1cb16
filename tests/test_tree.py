import numpy as np
import pytest

from pyimpl.learners import Tree
from pyimpl.learners.base import Training
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime

LINE = np.arange(100.0)[:, None]


def fit(tree, X, y, weights=None, binary=False):
    return tree.fit(Training(X, y, binary, weights, RStream.seeded(0), Runtime()))


def test_a_step_is_found_and_a_row_on_the_cut_goes_right():
    tree = fit(Tree(), LINE, 1e9 + (LINE[:, 0] > 39))
    assert list(tree.predict(np.array([[39.49], [39.5]])) - 1e9) == [0, 1]


@pytest.mark.parametrize(("cp", "n_leaves"), [(0.009, 3), (0.011, 2), (1, 1)])
def test_a_split_must_mend_cp_of_the_roots_error(cp, n_leaves):
    # The sum of squares is 25 * 198 between the halves, and 50 within the first.
    y = np.repeat([-1, 1, 198**0.5, 198**0.5], 25)
    assert fit(Tree(cp=cp), LINE, y).is_leaf.sum() == n_leaves


def test_a_weak_split_stays_for_the_sake_of_strong_ones_below():
    X = np.repeat([[0.0, 0], [0, 1], [1, 0], [1, 1]], [26, 25, 25, 25], axis=0)
    y = 1.0 * (X[:, 0] != X[:, 1])
    assert list(fit(Tree(), X, y).predict(X)) == list(y)


def test_classification_keeps_only_splits_that_change_the_class():
    y = 1.0 * ((LINE[:, 0] > 49) & (LINE[:, 0] % 3 == 0))
    assert fit(Tree(max_depth=1), LINE, y).is_leaf.sum() == 2
    assert fit(Tree(max_depth=1), LINE, y, binary=True).predict(LINE) == pytest.approx(y.mean())


@pytest.mark.parametrize("binary", [False, True])
def test_weights_act_as_repeated_rows(binary):
    rng = np.random.default_rng(0)
    X, times = rng.normal(size=(200, 3)), rng.integers(1, 4, size=200)
    y = X[:, 0] * X[:, 1] + rng.normal(size=200)
    y = 1.0 * (y > 0) if binary else y
    tree = Tree(min_split=2)
    repeated = fit(tree, X.repeat(times, axis=0), y.repeat(times), binary=binary)
    assert fit(tree, X, y, times / 7, binary).predict(X) == pytest.approx(repeated.predict(X))


def test_the_order_of_rows_does_not_matter():
    rng = np.random.default_rng(0)
    X, y, order = rng.integers(5, size=(300, 4)) * 1.0, rng.normal(size=300), rng.permutation(300)
    trees = fit(Tree(cp=0), X, y), fit(Tree(cp=0), X[order], y[order])
    assert trees[0].predict(X) == pytest.approx(trees[1].predict(X))


@pytest.mark.parametrize("binary", [False, True])
def test_a_constant_outcome(binary):
    assert (fit(Tree(), LINE, np.ones(100), binary=binary).predict(LINE) == 1).all()


def test_default_sizes_follow_each_other():
    sizes = [Tree(**given).sizes() for given in ({}, {"min_split": 50}, {"min_bucket": 4})]
    assert sizes == [(20, 7), (50, 17), (12, 4)]
