import pickle

import numpy as np
import pandas as pd
import pytest

from pyimpl import CausalForest, Data, EstimationWarning, InputError
from pyimpl.causal_forest.average import Predictions
from pyimpl.trees.honest import FILLS, SPLITS, Sampling

FOREST = CausalForest(n_trees=200)
ROLES = {"outcome": "y", "treatment": "d", "covariates": ["a", "b", "c"]}


def sample(n=1000, seed=0):
    """The effect is 1 below b = 0 and 3 above, and `a` confounds."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 1, size=(n, 3)), columns=["a", "b", "c"])
    frame["e"], frame["effect"] = 0.5 + 0.15 * frame.a + 0.15 * frame.b, 2 + np.sign(frame.b)
    frame["d"] = rng.random(n) < frame.e
    return frame.assign(y=2 * frame.a + frame.d * frame.effect + rng.normal(size=n))


def fit(frame, estimator=FOREST, **roles):
    return estimator.fit(Data(frame, **ROLES | roles), n_jobs=1)


def test_finds_the_effects():
    frame, new = sample(4000), sample(500, 1)
    result = fit(frame)
    assert np.mean(abs(result.cate - frame.effect)) < 0.25
    assert np.mean(abs(result.predict(new) - new.effect)) < 0.25
    assert result.importance.idxmax() == "b"
    for estimand, truth in {"ATE": 2, "ATT": 2.15, "ATC": 1.85}.items():
        average = FOREST.replace(estimand=estimand).average_effect(result.data, result.out_of_bag)
        assert abs(average[0] - truth) < 3 * average[1] < 0.15


def test_intervals_cover():
    new = sample(200, 1000).query("abs(b) > 0.3")
    average, rows = [], []
    for seed in range(40):
        result = fit(sample(seed=seed), FOREST.replace(n_trees=400))
        average.append((result.estimate - 2) / result.std_error)
        effects = result.effects(new)
        rows.append(new.effect.between(effects.conf_low, effects.conf_high).mean())
    assert 0.7 < np.sqrt(np.mean(np.square(average))) < 1.3
    assert 0.9 < np.mean(rows) < 0.995


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_clustered_errors_match_the_spread_when_effects_vary_by_cluster(estimand):
    rng, cluster, averages = np.random.default_rng(0), np.arange(600) // 10, []
    for _ in range(300):
        effect, d = rng.normal(size=60)[cluster], rng.random(600) < 0.5
        data = Data.from_arrays(d * effect + rng.normal(size=600), d, effect, cluster=cluster)
        truth = Predictions(effect / 2, np.full(600, 0.5), effect)
        averages.append(CausalForest(estimand=estimand).average_effect(data, truth))
    estimates, errors = np.transpose(averages)
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.12)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_own_outcomes_do_not_leak_into_row_effects(cluster):
    frame = sample(300).assign(firm=np.arange(300) // 3)
    own = [0, 1, 2] if cluster else [0]
    changed = frame.assign(y=frame.y + 100 * frame.index.isin(own))
    before, after = (
        FOREST.fit(Data(one, **ROLES, cluster=cluster), propensity=frame.e, outcome_mean=0).cate
        for one in (frame, changed)
    )
    assert before[own] == pytest.approx(after[own])
    assert before[3:] != pytest.approx(after[3:])


def test_a_bag_shares_half_of_the_clusters():
    units = np.arange(200) // 2
    roles = Sampling(units, 4, 4, 0.4, 0.75).draw(1, np.random.default_rng(0))
    assert (roles[:, ::2] == roles[:, 1::2]).all()
    assert list((roles == SPLITS).sum(axis=1)) == [60] * 4
    assert list((roles == FILLS).sum(axis=1)) == [20] * 4
    assert 80 < roles.any(axis=0).sum() <= 100


def test_weights_choose_the_population():
    frame = sample(3000)
    kind = np.arange(3000) % 2  # hidden from the forest
    frame = frame.assign(y=frame.y + 2 * kind * frame.d, w=1 + 8 * kind)
    result = fit(frame, weights="w")
    assert result.estimate == pytest.approx(3.8, abs=3 * result.std_error)
    assert result.cate.mean() == pytest.approx(3.8, abs=0.2)
    assert fit(frame.assign(w=frame.w * 2.0**-40), weights="w").cate == pytest.approx(result.cate)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (-1e9, 0), (1, 1e9)])
def test_units_do_not_matter(scale, shift):
    frame = sample(400).assign(y=lambda frame: np.round(frame.y * 2**20) / 2**20)
    before, after = fit(frame), fit(frame.assign(y=frame.y * scale + shift, a=np.exp(frame.a)))
    assert after.cate / scale == pytest.approx(before.cate, abs=1e-3)
    assert after.cate_std_error / abs(scale) == pytest.approx(before.cate_std_error, abs=1e-3)


def test_relabelled_arms_negate_the_effects():
    frame = sample(400)
    treated = FOREST.replace(estimand="ATT").fit(Data(frame, **ROLES), propensity=frame.e)
    swapped = Data(frame.assign(d=~frame.d), **ROLES)
    controls = FOREST.replace(estimand="ATC").fit(swapped, propensity=1 - frame.e)
    assert controls.cate == pytest.approx(-treated.cate)
    assert controls.estimate == pytest.approx(-treated.estimate)
    assert controls.std_error == pytest.approx(treated.std_error)


def test_threads_and_pickling_change_nothing():
    frame = sample()
    one, many = fit(frame), pickle.loads(pickle.dumps(FOREST.fit(Data(frame, **ROLES), n_jobs=3)))
    assert one.effects().equals(many.effects())
    assert one.effects(frame).equals(many.effects(frame))
    assert fit(frame, FOREST.replace(seed=1)).estimate != one.estimate


def test_only_the_dangerous_side_is_clipped():
    frame = sample(400)
    data, e = Data(frame, **ROLES), np.where(frame.a < -0.9, 0, frame.e)
    assert FOREST.replace(estimand="ATT").fit(data, propensity=e).n_clipped == 0
    with pytest.warns(EstimationWarning, match="clipped"):
        assert FOREST.fit(data, propensity=e).n_clipped == (e == 0).sum()


@pytest.mark.parametrize("frame", [sample(30), sample(300).assign(y=5)], ids=["small", "constant"])
def test_a_forest_without_splits_says_so(frame):
    with pytest.warns(EstimationWarning, match="No tree found a split"):
        result = fit(frame)
    assert np.isfinite(result.effects()).all(axis=None)


def test_a_treatment_that_the_covariates_determine():
    frame = sample(600)
    with pytest.raises(InputError, match="determine the treatment"):
        fit(frame.assign(a=frame.d), covariates=["a"])


@pytest.mark.parametrize(
    ("roles", "given", "message"),
    [
        ({"covariates": []}, {}, "need a covariate"),
        ({"cluster": "effect"}, {}, "2 clusters are too few"),
        ({"treatment": "e"}, {}, "must be binary"),
        ({}, {"propensity": 1.2}, "between 0 and 1"),
        ({}, {"propensity": [0.5, 0.5]}, "one for each of the 100 rows"),
        ({}, {"propensity": sample(100).e[::-1]}, "another index"),
        ({}, {"outcome_mean": np.nan}, "missing or infinite"),
    ],
)
def test_bad_input(roles, given, message):
    with pytest.raises(InputError, match=message):
        FOREST.check(Data(sample(100), **ROLES | roles), **given)


def test_one_treated_cluster_is_refused():
    frame = sample(100).assign(firm=np.arange(100) // 5, d=np.arange(100) < 5)
    with pytest.raises(InputError, match="one cluster of 'firm'"):
        fit(frame, cluster="firm")


def test_variances_need_half_samples():
    with pytest.raises(InputError, match=r"at most 0\.5"):
        CausalForest(sample_fraction=0.6)
    with pytest.raises(InputError, match="several bags"):
        CausalForest(bag_size=1001)


def test_a_forest_past_the_limit_is_refused():
    with pytest.raises(InputError, match="lower n_trees to 100,000,000"):
        CausalForest(n_trees=10**9).check(Data(sample(100), **ROLES))
