import numpy as np
import pandas as pd
import pytest

from pyimpl import CausalForest, CausalTree, Data, EstimationWarning, InputError

TREE = CausalTree(n_trees=100)


def sample(n=2000, seed=0, step=2.0, **roles):
    """The effect is 1, and `step` more for the married over 40. Income confounds."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.integers(20, 61, n), "income": rng.uniform(-1, 1, n)})
    frame["married"], frame["firm"] = rng.random(n) < 0.5, np.arange(n) // 5
    frame["d"] = rng.random(n) < 0.5 + 0.25 * frame.income
    effect = 1 + step * (frame.married & (frame.age > 40))
    frame["y"] = frame.income + frame.d * effect + rng.normal(size=n)
    frame["w"] = rng.uniform(1, 3, n)
    return Data(frame, outcome="y", treatment="d", covariates=["age", "income", "married"], **roles)


@pytest.mark.parametrize("roles", [{}, {"weights": "w", "cluster": "firm"}])
def test_finds_the_subgroup(roles):
    result = TREE.fit(sample(6000, **roles))
    groups = result.subgroups(level=0.999)
    best = groups.estimate.idxmax()
    assert set(best.split(" and ")) == {"married = 1", "age > 40.5"}
    truth = np.where(groups.index == best, 3, 1)
    assert len(groups) == 3
    assert ((groups.conf_low < truth) & (truth < groups.conf_high)).all()
    assert result.estimate == pytest.approx(1 + 20 / 41, abs=3 * result.std_error)


def test_a_constant_effect_seldom_splits_and_forced_subgroups_cover():
    n_leaves, z = [], []
    for seed in range(30):
        data = sample(1000, seed, step=0)
        n_leaves.append(len(TREE.fit(data, n_jobs=1).subgroups()))
        groups = TREE.replace(prune=False).fit(data, n_jobs=1).subgroups()
        z.extend((groups.estimate - 1) / groups.std_error)
    assert n_leaves.count(1) >= 25
    assert len(z) > 120
    assert 0.85 < np.sqrt(np.mean(np.square(z))) < 1.2


def test_honest_outcomes_do_not_choose_the_splits():
    data, tree = sample(cluster="firm"), TREE.replace(prune=False)
    result = tree.fit(data, propensity=0.5, outcome_mean=0)
    changed = Data(data.frame.assign(y=np.where(result.honest, -data.y, data.y)), **data.roles())
    other = tree.fit(changed, propensity=0.5, outcome_mean=0)
    assert other.subgroups().index.equals(result.subgroups().index)
    assert (other.subgroups().estimate * result.subgroups().estimate < 0).mean() > 0.8
    assert (data.frame.assign(honest=result.honest).groupby("firm").honest.nunique() == 1).all()


def test_printed_rules_select_the_subgroups():
    data = sample()
    result = TREE.replace(prune=False).fit(data)
    assert result.subgroups().n_obs.sum() == data.n_obs
    for rule, group in result.subgroups().iterrows():
        rows = data.frame.eval(rule.replace(" = ", " == ")).to_numpy()
        assert list(rows) == list(result.subgroup() == rule)
        assert (rows.sum(), (rows & result.honest).sum()) == (group.n_obs, group.n_honest)
        assert set(result.cate[rows]) == {group.estimate}
    assert list(result.predict(data.frame)) == list(result.cate)
    assert result.effects(data.frame).equals(result.effects())
    assert list(result.subgroup(data.frame.tail(3))) == list(result.subgroup()[-3:])


def test_text_and_plot_show_every_node():
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    result = TREE.fit(sample(6000))
    lines = result.text().splitlines()
    assert [line.count("    ") for line in lines] == [0, 1, 1, 2, 2]
    assert lines[0].startswith("all rows: ")
    assert result.text() in result.summary()
    boxes = result.plot(ax=Figure().subplots()).texts
    assert [box.get_text().split("\n")[0] for box in boxes] == [
        line.split(":")[0].strip() for line in lines
    ]


def test_every_subgroup_has_both_arms_among_its_honest_rows():
    data = sample(300)
    result = TREE.replace(prune=False, min_node_size=1, max_depth=10).fit(data)
    counts = pd.crosstab(result.subgroup()[result.honest], data.d[result.honest])
    assert len(counts) == len(result.subgroups()) > 1
    assert counts.min(axis=None) >= 5


def test_too_few_rows():
    with pytest.raises(InputError, match="of each arm"):
        TREE.fit(sample(16))


def test_the_propensity_is_kept_and_its_clipping_in_subgroups_is_reported():
    data, tree = sample(), TREE.replace(estimand="ATT")
    known = np.where(np.arange(data.n_obs) < 7, 0.001, 0.5)
    with pytest.warns(EstimationWarning, match="7 row"):
        result = tree.fit(data, propensity=known)
    forest = CausalForest(estimand="ATT", n_trees=100).fit(data, propensity=known)
    assert (result.estimate, result.n_clipped, forest.n_clipped) == (forest.estimate, 7, 0)
    assert list(result.overlap().propensity) == list(known)
