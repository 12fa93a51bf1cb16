"""`Stack`, its smooth member, and what all the self-tuning learners must have in common."""

import pickle

import numpy as np
import pytest
from scipy import optimize
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

from pyimpl import InputError
from pyimpl.learners import Boosting, Forest, Lasso, Linear, Logit, ProjectionPursuit, Stack
from pyimpl.learners.base import Training
from pyimpl.learners.undersmoothing import MAX_SLACK
from pyimpl.learners.validation import Validation, convex_shares, validate
from pyimpl.rstream import RStream
from pyimpl.runtime import Runtime
from tests.learning import draw, fit, unexplained

LEARNERS = [Lasso(penalty="lambda.min"), Boosting(max_depth=2), ProjectionPursuit(), Stack()]
each_learner = pytest.mark.parametrize("learner", LEARNERS, ids=lambda one: type(one).__name__)
each_task = pytest.mark.parametrize("binary", [False, True], ids=["mean", "probability"])


def linear(X):
    return X[:, :3].sum(axis=1)


def dense(X):
    index = X[:, :10].sum(axis=1) / np.sqrt(10)
    return 2 * np.sin(2 * index) + index


def checkered(X):
    return 3.0 * ((X[:, 0] > 0) & (X[:, 1] > 0.5)) - 2.0 * (X[:, 2] > 1)


def test_the_shares_are_the_best_convex_ones():
    random = np.random.default_rng(0)
    errors = random.normal(size=(50, 1)) * [1, 2, 0.5, 3] + random.normal(size=(50, 4))
    best = optimize.minimize(
        lambda shares: np.mean((errors @ shares) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-14,
    )
    assert convex_shares(errors) == pytest.approx(best.x, abs=1e-6)
    assert convex_shares(errors * [1, 0, 1, 1]).tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("mean", [linear, dense, checkered])
def test_it_is_about_as_good_as_its_best_member(mean):
    errors = [unexplained(one, mean, 600, 15) for one in Stack().members(binary=False)]
    assert unexplained(Stack(undersmooth=False), mean, 600, 15) < 1.2 * min(errors) + 0.01


@each_task
def test_projection_pursuit_learns_a_dense_index_where_a_forest_fails(binary):
    smooth, trees = (
        unexplained(one, dense, 1000, 20, binary=binary)
        for one in (ProjectionPursuit(), Forest(n_trees=50))
    )
    assert smooth < trees / 3


def test_projection_pursuit_finds_a_pure_interaction():
    assert unexplained(ProjectionPursuit(), lambda X: 2 * X[:, 3] * X[:, 7], 800, 10) < 0.1


def test_projection_pursuit_learns_a_rare_outcome():
    assert unexplained(ProjectionPursuit(), lambda X: linear(X) - 4, 6000, 5, binary=True) < 0.05


def test_a_member_that_memorises_gets_no_credit_for_it():
    X, y = draw(linear, 300, 3)
    stack = Stack(learners=[Linear(), KNeighborsRegressor(1)], undersmooth=False)
    assert fit(stack, X, y).shares[0] > 0.85


@pytest.mark.parametrize("learner", [Boosting(max_bins=32), Stack()], ids=["Boosting", "Stack"])
def test_undersmoothing_undoes_shrinkage_at_little_cost(learner):
    def judged(learner):
        """How much of the true mean the predictions follow, and their squared error."""
        X, y = draw(lambda X: checkered(X) / 2, 4000, 10, seed=1)
        samples = (draw(lambda X: checkered(X) / 2, 400, 10, seed=seed) for seed in range(2, 10))
        predictions = np.array([fit(learner, *sample).predict(X) for sample in samples])
        followed = np.polyfit(checkered(X) / 2, predictions.mean(axis=0), 1)[0]
        return followed, np.mean((predictions - y) ** 2)

    (followed, error), (shrunk, least) = map(judged, [learner, learner.replace(undersmooth=False)])
    assert abs(1 - followed) < 0.85 * (1 - shrunk)
    assert error < least * (1 + MAX_SLACK)


def test_a_stack_does_not_stretch_probabilities():
    X, y = draw(linear, 200, 4, binary=True)
    stacks = [Stack(learners=[Logit(), Lasso()], undersmooth=on) for on in (False, True)]
    np.testing.assert_array_equal(*(fit(one, X, y, binary=True).predict(X) for one in stacks))


@each_learner
def test_held_out_predictions_do_not_lean_towards_their_own_rows(learner):
    X, y = draw(lambda X: 0, 400, 30)
    training = Training(np.asfortranarray(X), y, False, None, RStream.seeded(0), Runtime())
    validation = Validation.draw(training, 5)
    assert (
        np.corrcoef(validate(learner, training, validation).held_out, y[validation.held_out])[0, 1]
        < 0.12
    )


@pytest.mark.parametrize(
    ("n_rows", "n_folds", "n_used"), [(3, 3, 3), (8000, 5, 5), (20_000, 5, 2), (400_000, 20, 1)]
)
def test_large_data_hold_out_fewer_folds(n_rows, n_folds, n_used):
    y = np.arange(n_rows) % 3 == 0
    training = Training(np.empty((n_rows, 0)), y * 1.0, True, None, RStream.seeded(0), Runtime())
    validation = Validation.draw(training, 5)
    assert (validation.folds.n_folds, validation.n_used) == (n_folds, n_used)
    assert np.ptp(np.bincount(validation.folds.cells, y)) <= 1


@pytest.mark.parametrize("learner", LEARNERS[1:], ids=lambda one: type(one).__name__)
def test_the_noise_of_clusters_is_not_taken_for_signal(learner):
    clusters = np.arange(600) % 60
    X, y = (values[clusters] for values in draw(lambda X: 0, 60, 4))
    new = draw(lambda X: 0, 500, 4, seed=1)[0]
    whole, split = (fit(learner, X, y, clusters=c).predict(new).var() for c in (3 * clusters, None))
    assert whole < split / 4


def test_members_sit_out_the_task_that_they_cannot_do():
    stack = Stack(learners=[Linear(), Logit(), Lasso()])
    assert stack.members(binary=True) == [Logit(), Lasso()]
    assert stack.members(binary=False) == [Linear(), Lasso()]
    assert not Stack(learners=[Linear(), Ridge()]).classifies(True)
    assert Stack(learners=[Boosting()]).takes_missing()
    assert not stack.takes_missing()
    assert not Stack(learners=[Linear(), KNeighborsRegressor()]).takes_weights()
    with pytest.raises(InputError, match="none of its learners can do classification"):
        Stack(learners=[Linear()], task="classification")
    with pytest.raises(InputError, match="empty"):
        Stack(learners=[])


@each_learner
@each_task
def test_threads_and_pickling_change_nothing(learner, binary):
    X, y = draw(linear, 200, 4, binary=binary)
    one, two = (fit(learner, X, y, binary=binary, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert (one.predict(X) == pickle.loads(pickle.dumps(two)).predict(X)).all()


@each_learner
def test_units_change_nothing_that_matters(learner):
    X, y = draw(linear, 200, 4)
    moved = X * [1e-9, 1, 1e9, 1] + [0, 1e9, 0, 0]
    plain = fit(learner, X, y).predict(X)
    for unit, origin in [(1e-9, 0), (1, 1e9)]:
        predictions = (fit(learner, moved, unit * y + origin).predict(moved) - origin) / unit
        assert np.std(predictions - plain) < (
            0.15 if isinstance(learner, Boosting | Stack) else 1e-4
        )


@each_learner
@each_task
def test_weights_decide_between_rows_that_disagree(learner, binary):
    X, y = draw(lambda X: 2 * X[:, 0], 400, 2, binary=binary)
    y[200:] = 1 - y[200:]
    weights = np.repeat([1e6, 1e3], 200)
    for w, sign in [(weights, 1), (weights[::-1], -1)]:
        predictions = fit(learner, X, y, binary=binary, weights=w).predict(X)
        assert sign * np.corrcoef(predictions, X[:, 0])[0, 1] > 0.8


def degenerate():
    X, y = draw(linear, 40, 3)
    once = np.arange(40) == 0
    return {
        "two rows": (X[:2], np.array([0, 1])),
        "one column": (X[:, :1], y > 0),
        "constant columns": (np.full((40, 2), 0.1), y > 0),
        "collinear": (np.column_stack([X, X, once]), y > 0),
        "one positive": (X, once),
        "separation": (X, X[:, 0] > 0),
        "a copy of the target": (np.column_stack([y > 0, X]), y > 0),
        "wide": (draw(linear, 12, 60)[0], np.arange(12) % 2),
        "an outlier": (np.where(once[:, None], 1e9, X), y > 0),
    }


@each_learner
@each_task
@pytest.mark.filterwarnings("error")
def test_degenerate_rows_give_sound_predictions(learner, binary):
    for name, (X, y) in degenerate().items():
        predictions = fit(learner, X, y, binary=binary).predict(X)
        assert np.mean((predictions - y) ** 2) < 1.1 * y.var(), name
        assert not binary or 0 <= predictions.min() <= predictions.max() <= 1 + 1e-12, name
