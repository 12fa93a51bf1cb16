"""The samplers against posteriors that can be worked out without them."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import signal, special, stats

from pyimpl.bart import mixing
from pyimpl.bart.chains import BartState, Schedule, advance_bart
from pyimpl.bart.forest import Forest
from pyimpl.bart.grid import CONSTANT, Grid, cuts_of
from pyimpl.bart.masks import blank, padded
from pyimpl.bart.models import TreePrior, _linear_noise, _noise_scale, sample_bart, sample_bcf
from pyimpl.bart.probit import to_probability
from pyimpl.bart.terms import NO_TREE, evaluate

# Columns with unequal numbers of cuts expose a wrong proposal ratio.
X = np.array([*itertools.product(range(2), range(4))] * 2, dtype=float)[:-3]
CUTS = [np.array([0.5]), np.array([0.5, 1.5, 2.5])]
Y = 0.3 * X[:, 0] * (X[:, 1] > 1) + np.random.default_rng(0).normal(0, 0.3, len(X))
WEIGHTS = np.random.default_rng(1).uniform(0.3, 3, len(X))
BASE, POWER, LEAF_VARIANCE, NOISE_SCALE = 0.9, 0.7, 0.1, 0.1


def schedule(n_draws, n_chains=1):
    return Schedule(200, n_draws, np.random.SeedSequence(0).spawn(n_chains))


def all_trees(rows, open_cuts, smallest, depth=0):
    """Each tree as nested (column, cut, left, right), with its prior and its leaves' rows."""
    columns = [column for column, cuts in enumerate(open_cuts) if cuts]
    chance = BASE / (1 + depth) ** POWER if columns else 0
    if rows.sum() < smallest:
        return
    yield None, 1 - chance, [rows]
    for column in columns:
        for at, cut in enumerate(cuts := open_cuts[column]):
            passes, sides = X[:, column] <= CUTS[column][cut], []
            for side, remaining in [(passes, cuts[:at]), (~passes, cuts[at + 1 :])]:
                narrowed = [remaining if k == column else c for k, c in enumerate(open_cuts)]
                sides.append(list(all_trees(rows & side, narrowed, smallest, depth + 1)))
            for left, right in itertools.product(*sides):
                prior = chance / len(columns) / len(cuts) * left[1] * right[1]
                yield (column, cut, left[0], right[0]), prior, left[2] + right[2]


def marginal_likelihood(leaves, weights):
    """Of y ~ N(0, leaf variance × same leaf + σ² / w), with σ² integrated numerically."""
    design = np.array(leaves).T * np.sqrt(weights)[:, None]
    spectrum, axes = np.linalg.eigh(LEAF_VARIANCE * design @ design.T)
    noise = np.geomspace(1e-3, 10, 200)[:, None]
    variances, squares = spectrum + noise, (axes.T @ (Y * np.sqrt(weights))) ** 2
    log_density = -0.5 * (np.log(variances) + squares / variances).sum(axis=1, keepdims=True)
    return (np.exp(log_density - 1.5 * NOISE_SCALE / noise) * noise**-1.5).sum()


def trees_in(terms):
    def nested(node):
        if node not in splits:
            return None
        column, cut, left = splits[node]
        return column, cut, nested(left), nested(left + 1)

    splits = {}
    for node, column, cut, left in terms[["node", "column", "cut", "left"]].tolist():
        if column == CONSTANT:
            yield nested(0)
            splits = {}
        else:
            splits[node] = column, cut, left


def one_chain(n_trees, n_draws, weights=None, smallest=1):
    state = BartState(
        forest=Forest.of(Grid.of(X, CUTS), n_trees, BASE, POWER, smallest),
        residual=padded(Y),
        weights=blank(0) if weights is None else padded(weights),
        signs=blank(0),
        latent=blank(0),
        scalars=np.ones(2),
        leaf_variance=LEAF_VARIANCE,
        noise_scale=NOISE_SCALE,
        random_shrinkage=False,
        treatment=NO_TREE,
    )
    return state, schedule(n_draws).run(lambda _: state, advance_bart, 1, "")[0]


@pytest.mark.parametrize(("weights", "smallest"), [(None, 1), (WEIGHTS, 1), (None, 3)])
def test_one_tree_has_the_enumerated_posterior(weights, smallest):
    trees = list(all_trees(np.ones(len(X), bool), [range(1), range(3)], smallest))
    unit = np.ones(len(X)) if weights is None else weights
    exact = np.array([prior * marginal_likelihood(leaves, unit) for _, prior, leaves in trees])
    exact /= exact.sum()
    terms = one_chain(1, 1_500_000, weights, smallest)[1].common
    counts = Counter(trees_in(terms[terms["draw"] % 30 == 0]))
    drawn = np.array([counts.pop(tree, 0) for tree, _, _ in trees])
    assert not counts
    assert len(trees) == 555 or smallest > 1

    # Even 30 sweeps apart draws are not independent, so allow half as much again.
    independent = np.random.default_rng(0).multinomial(drawn.sum(), exact, size=20)
    distance, *ideal = np.abs(np.vstack([drawn, independent]) / drawn.sum() - exact).sum(1) / 2
    assert distance < 1.5 * np.mean(ideal) < 0.05


def test_the_kept_terms_are_the_fit_behind_the_residual():
    state, chain = one_chain(30, 2000, WEIGHTS)
    fit = evaluate(chain.common, state.forest.grid, range(1999, 2000))[0]
    assert (fit + state.residual)[: len(Y)] == pytest.approx(Y, abs=1e-4)


@pytest.mark.parametrize("share", [0.02, 0.3, 0.9])
def test_a_probit_without_splits_has_the_integrated_posterior(share):
    y = (np.arange(100) < 100 * share).astype(float)
    constant = np.zeros((100, 1))
    model = sample_bart(constant, y, None, TreePrior(3), schedule(100_000), shrinkage=2.0)
    f = np.linspace(-6, 6, 2001)
    density = stats.norm.pdf(f, 0, 1.5) * stats.binom.pmf(y.sum(), 100, special.ndtr(f))
    draws = evaluate(model.chains[0].common, model.grid(constant[:1]), range(100_000))[:, 0]
    mean = np.average(f, weights=density)
    assert draws.mean() == pytest.approx(mean, abs=0.01)
    assert draws.var() == pytest.approx(np.average((f - mean) ** 2, weights=density), rel=0.05)


@pytest.mark.parametrize("weights", [None, np.array([0.3, 1, 1.7, 2, 0.5, 0.5])])
def test_a_causal_forest_without_splits_has_the_posterior_of_importance_sampling(weights):
    y, d = np.array([0.3, -1.2, 0.4, 1.5, 0.2, 2.1]), np.repeat([0.0, 1.0], 3)
    constant, priors = np.zeros((6, 1)), (TreePrior(2), TreePrior(3))
    model = sample_bcf(
        constant, y, weights, priors, schedule(400_000), treated=d, moderators=np.ones(1, bool)
    )
    tiles = model.tiles(model.grid(constant[:1]), model.chains[0], True)
    effect, untreated = np.concatenate([np.asarray(tile) for tile in tiles], axis=1)[:, :, 0]

    rng, size, y = np.random.default_rng(0), 1_000_000, (y - model.centre) / model.scale
    mu = 2 * rng.standard_cauchy(size) * rng.normal(size=size)
    coded = rng.normal(0, np.sqrt(0.5), (2, size)) * rng.normal(0, 1 / 0.674, size)
    noise = 3 * _noise_scale(_linear_noise(d[:, None], y, weights)) / rng.chisquare(3, size)
    squares = np.average((y[:, None] - mu - coded.repeat(3, 0)) ** 2, axis=0, weights=weights) * 6
    likelihood = noise**-3 * np.exp(-squares / noise / 2)
    for drawn, prior in [
        (effect, coded[1] - coded[0]),
        (untreated - model.centre, mu + coded[0]),
        (model.sigma[0], np.sqrt(noise)),
    ]:
        for power in (1, 2):
            expected = np.average(prior**power, weights=likelihood)
            batches = ((drawn / model.scale) ** power).reshape(40, -1).mean(axis=1)
            weighting_error = (
                np.linalg.norm(likelihood * (prior**power - expected)) / likelihood.sum()
            )
            error = np.hypot(stats.sem(batches), weighting_error)
            assert abs(batches.mean() - expected) < 3.5 * error < 0.03


def test_the_tabulated_normal_distribution():
    x = np.linspace(-8, 12, 100_001, dtype=np.float32)
    to_probability(p := x.copy())
    assert p == pytest.approx(special.ndtr(x), rel=2e-4)
    assert p == pytest.approx(special.ndtr(x), abs=1e-6)


@pytest.mark.parametrize("n_rows", [1, 63, 64, 65, 512, 513])
def test_each_rule_has_the_rows_at_or_below_its_cut(n_rows):
    rng = np.random.default_rng(0)
    cuts = cuts_of(np.c_[rng.normal(size=50), rng.integers(2, size=50), np.ones(50)])
    rows = np.c_[rng.normal(0, 2, n_rows), rng.choice(cuts[1], n_rows), np.zeros(n_rows)]
    grid = Grid.of(rows, cuts)
    members = np.unpackbits(grid.masks.view("u1"), axis=1, bitorder="little")
    assert not members[:, n_rows:].any()
    assert list(grid.n_cuts) == [100, 100, 0]
    for column in range(2):
        expected = rows[:, column] <= cuts[column][:, None]
        assert np.array_equal(members[grid.rules[column], :n_rows], expected)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_effective_size_of_an_autoregression(correlation):
    shocks = np.random.default_rng(0).normal(size=(4, 100_000))  # an error of about 3%
    chains = signal.lfilter([1], [1, -correlation], shocks)
    expected = chains.size * (1 - correlation) / (1 + correlation)
    assert mixing.effective_size(chains) == pytest.approx(expected, rel=0.1)
    assert mixing.r_hat(chains) == pytest.approx(1, abs=0.005)


def test_r_hat_sees_a_shift_a_drift_and_a_wider_chain():
    chains = np.random.default_rng(0).normal(size=(4, 500))
    last = np.array([[0], [0], [0], [1]])
    for faulty in [chains + 2 * last, chains + np.linspace(0, 3, 500), chains * (1 + 5 * last)]:
        assert mixing.r_hat(faulty) > 1.1
    assert mixing.r_hat(np.ones((2, 10))) == 1
