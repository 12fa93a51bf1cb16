"""Every method of search, against all distances written out."""

import numpy as np
import pytest

from pyimpl import Data, InputError, Matching
from pyimpl.matching import draws, search, sets
from pyimpl.matching.space import Space
from pyimpl.runtime import Runtime

pytestmark = pytest.mark.filterwarnings("ignore:Without replacement")


def sample(n, p, seed, digits=8, weights=False):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)).round(digits)
    d = rng.random(n) < 1 / (1 + np.exp(0.5 - X[:, 0]))
    w = rng.uniform(0.2, 3, n) if weights else None
    return Data.from_arrays(X.sum(axis=1) + d + rng.normal(size=n), d, X, weights=w)


def distances(estimator, data):
    w = np.ones(data.n_obs) if data.weights is None else data.weights
    spread = np.sqrt(np.average((data.X - np.average(data.X, 0, w)) ** 2, 0, w))
    layout, squared = estimator.layout(data), np.where(data.d[:, None] == data.d, np.inf, 0)
    barred = np.isinf(squared)
    for x, width, exact in zip((data.X / spread).T, layout.calipers, layout.exact, strict=True):
        gaps = np.abs(x[:, None] - x)
        squared += gaps**2 * (1 - 1 / data.n_obs)
        barred |= gaps > (0 if exact else width)
    for i, j, *distance in estimator.restrict:
        squared[i, j] = squared[j, i] = [*distance, np.inf][0]
    return np.where(barred, np.inf, squared), w


def assert_nearest(estimator, data):
    squared, w = distances(estimator, data)
    order = squared.argsort(axis=1)
    last = (w[order].cumsum(axis=1) >= estimator.n_matches - 1e-10).argmax(axis=1)
    radius = np.take_along_axis(squared, order, 1)[np.arange(len(w)), last][:, None]
    expected = np.isfinite(radius) & (squared <= radius + estimator.tie_tolerance + 1e-10)
    result = estimator.fit(data)
    assert np.array_equal(result.sets.pairs()[:2], np.nonzero(expected))
    shares = expected * w
    matched = shares.any(axis=1)
    imputed = shares[matched] @ data.y / shares[matched].sum(axis=1)
    effects = (2 * data.d[matched] - 1) * (data.y[matched] - imputed)
    assert result.estimate == pytest.approx(np.average(effects, weights=w[matched]), rel=1e-10)


RULES = [(i, (7 * i + 1) % 1200, *[(), (0,), (0.01,)][i % 3]) for i in range(1200)]
OPTIONS = [
    {},
    {"n_matches": 40},
    {"caliper": {"x1": 0.01}, "n_matches": 2},
    {"exact": "x1", "n_matches": 3},
    {"restrict": RULES, "caliper": 1.5},
    {"tie_tolerance": 0.2},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
@pytest.mark.parametrize(("p", "digits"), [(1, 2), (2, 0), (3, 1), (12, 1)])
def test_the_search_is_exact(p, digits, options):
    for weights in (False, True):
        assert_nearest(Matching(**options), sample(1200, p, p, digits, weights))


@pytest.mark.parametrize("caliper", [None, 0.1])
@pytest.mark.parametrize("tie_tolerance", [0, 0.01])
def test_many_matches_on_a_line_of_distinct_points(caliper, tie_tolerance):
    estimator = Matching(n_matches=30, caliper=caliper, tie_tolerance=tie_tolerance)
    for weights in (False, True):
        assert_nearest(estimator, sample(1200, 1, 0, weights=weights))


def categories(n):
    rng = np.random.default_rng(0)
    dummies = [rng.integers(size, size=(n, 1)) == np.arange(1, size) for size in (3, 12, 25)]
    return Data.from_arrays(
        rng.normal(size=n), rng.random(n) < 0.4, np.hstack([rng.normal(size=(n, 2)), *dummies])
    )


@pytest.mark.parametrize("options", [{}, {"n_matches": 9, "exact": "x3"}, {"caliper": {"x1": 0.1}}])
def test_the_search_among_categories_is_exact(options):
    assert_nearest(Matching(**options), categories(800))


def test_categories_do_not_make_the_search_quadratic():
    def steps_per_row(n):
        index = search.Index(Space(Matching(), categories(n), None), Runtime())
        queries = index.queries(np.arange(n), ~index.space.treated)
        return index.work(queries, np.ones(n))[0] / n

    assert steps_per_row(50_000) < 3 * steps_per_row(5000)


def test_searches_past_the_limit_are_refused(monkeypatch):
    data = sample(2000, 20, 0)
    monkeypatch.setattr(search, "MAX_STEPS", 1e9)
    Matching().fit(data)
    with pytest.raises(InputError, match="Lower n_generations"):
        Matching(metric="genetic").fit(data)
    with pytest.raises(InputError, match='Use metric="propensity"'):
        Matching().fit(sample(10_000, 40, 0))
    with pytest.raises(InputError, match="150,000,000 pairs"):
        Matching(n_matches=5000, ties="random").check(sample(30_000, 1, 0))


@pytest.mark.parametrize("options", [*OPTIONS, {"replacement": False}], ids=lambda o: "-".join(o))
def test_the_screen_finds_what_the_tree_finds(options, monkeypatch):
    data, estimator, made, results = sample(4000, 30, 0, 1), Matching(**options), [], []
    build = search.Screen.of
    monkeypatch.setattr(search.Screen, "of", lambda tree: made.append(1) or build(tree))
    monkeypatch.setattr(search, "SCREEN_OVERHEAD", -1000)
    for cost in (0, 1000):
        monkeypatch.setattr(search, "NODE_COST", cost)
        results.append(estimator.fit(data))
        assert bool(made) == bool(cost)
    assert results[0].pairs().equals(results[1].pairs())
    assert results[0].std_error == pytest.approx(results[1].std_error, rel=1e-12)


@pytest.mark.parametrize("limit", [0, 10_000], ids=["picked", "struck"])
@pytest.mark.parametrize("p", [1, 3])
def test_without_replacement_each_row_takes_the_nearest_that_are_left(p, limit, monkeypatch):
    monkeypatch.setattr(draws, "MAX_STRIKING_ROWS", limit)
    data, estimator = sample(2500, p, 1, 1), Matching(replacement=False, n_matches=2, caliper=1)
    squared, _ = distances(estimator, data)
    focal, matches, _ = estimator.fit(data).sets.pairs()
    taken = dict(zip(focal[::2], matches.reshape(-1, 2), strict=True))
    for row in range(data.n_obs):
        radius = np.partition(squared[row], 1)[1]
        assert (row in taken) == np.isfinite(radius)
        if row in taken:
            assert len(set(taken[row])) == 2
            assert squared[row, taken[row]].max() <= radius + 1.1e-5
            squared[:, taken[row]] = np.inf


@pytest.mark.parametrize("limit", [0, 10_000], ids=["picked", "struck"])
def test_tied_rows_have_equal_chances(limit, monkeypatch):
    monkeypatch.setattr(draws, "MAX_STRIKING_ROWS", limit)
    x = np.r_[np.zeros(6000), -1, -1, -1, 1, 1, 5]
    data = Data.from_arrays(x, np.arange(6006) < 6000, x)
    weights = Matching(estimand="ATT", ties="random", n_matches=2).fit(data).weights
    assert list(weights[6000:]) == pytest.approx([1200] * 5 + [0], rel=0.05)


def test_billions_of_tied_pairs_are_never_listed():
    data = sample(200_000, 2, 0, digits=0)
    result = Matching().fit(data)
    cells = data.frame.groupby(["x1", "x2", "d"]).y.mean().unstack()
    effects = data.frame.join((cells[True] - cells[False]).rename("effect"), on=["x1", "x2"]).effect
    assert result.n_pairs > 10 * sets.MAX_PAIRS
    assert Matching(exact=["x1", "x2"]).fit(data).estimate == pytest.approx(effects.mean())
    assert len(result.matched_frame()) == data.n_obs
    assert result.balance().loc["after"].std_diff.abs().max() < 1e-3
    with pytest.raises(InputError, match="matched_frame"):
        result.pairs()


def test_ties_too_ragged_to_store_are_refused(monkeypatch):
    monkeypatch.setattr(search, "MAX_RUNS", 100_000)
    Matching().fit(sample(5000, 4, 0))
    with pytest.raises(InputError, match="Lower tie_tolerance"):
        Matching(tie_tolerance=2).fit(sample(5000, 4, 0))


def test_an_outlier_costs_the_other_sets_no_digits():
    data = sample(3000, 1, 0)
    found = Matching(tie_tolerance=0.01).fit(data).sets
    values, lowest = data.y.copy(), data.X[:, 0].argmin()
    values[lowest] = 1e30
    clean = ~np.isin(found.focal, found.pairs()[0][found.pairs()[1] == lowest])
    assert found.moments(values).mean[clean] == pytest.approx(found.moments(data.y).mean[clean])


@pytest.mark.parametrize(
    "options", [{}, {"replacement": False}, {"metric": "genetic", "n_generations": 1}]
)
def test_threads_change_nothing(options):
    data = sample(1000 if "metric" in options else 25_000, 3, 0)
    one, three = (Matching(**options).fit(data, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert (one.estimate, one.std_error) == (three.estimate, three.std_error)
