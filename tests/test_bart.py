"""BART and BCF as users call them."""

import pickle
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest

import rbridge
from pyimpl import BART, BCF, Data, EstimationWarning, InputError
from pyimpl.bart import Draws, chains, summary

pytestmark = pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning")
QUICK = {"n_chains": 2, "n_burn": 150, "n_draws": 150}
both = pytest.mark.parametrize("estimator", [BART(**QUICK), BCF(**QUICK)], ids=["BART", "BCF"])


def frame(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x1, x2, noise = rng.normal(size=(3, n))
    score = 1 / (1 + np.exp(-x1))
    d, effect = rng.random(n) < score, 2.0 + 2 * (x1 > 0)
    table = {"y": effect * d + x1 + np.sin(2 * x2) + noise / 2, "d": d, "x1": x1, "x2": x2}
    table |= {"effect": effect, "score": score, "side": np.where(x1 > 0, "right", "left")}
    return pd.DataFrame(table, index=np.arange(n) + 100)


def data(table=None, **roles):
    roles = {"outcome": "y", "treatment": "d", "covariates": ["x1", "x2"]} | roles
    return Data(frame() if table is None else table, **roles)


@both
@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_finds_the_known_effect(estimator, estimand):
    sample = data(frame(1500))
    result = estimator.replace(estimand=estimand).fit(sample)
    truth = sample.column("effect")
    assert result.estimate == pytest.approx(truth[sample.target(estimand)].mean(), abs=0.15)
    assert np.sqrt(np.mean((result.cate - truth) ** 2)) < 0.35
    assert result.sigma.mean() == pytest.approx(0.5, rel=0.1)
    assert np.corrcoef(result.propensity, sample.column("score"))[0, 1] > 0.95


@both
def test_intervals_cover(estimator):
    estimator, covered = estimator.replace(propensity="logit", target="conditional"), 0
    for seed in range(40):
        sample = data(frame(200, seed))
        low, high = estimator.fit(sample, n_jobs=1).credible_interval()
        covered += low < sample.column("effect").mean() < high
    assert covered >= 34


@pytest.mark.parametrize("weighted", [False, True])
def test_a_binary_outcome_gives_a_risk_difference(weighted):
    rng, table = np.random.default_rng(1), frame(6000)
    risk = 0.1 + 0.2 * (table.x1 > 0) + 0.5 * table.d
    table = table.assign(y=rng.random(6000) < risk, w=rng.choice([0.2, 1.8], 6000))
    result = BART(**QUICK).fit(data(table, weights="w" if weighted else None))
    assert result.sigma is None
    assert result.estimate == pytest.approx(0.5, abs=0.03)


def test_the_targets_on_draws_that_can_be_worked_by_hand():
    sample = Data.from_arrays([1.0, 2, 6, 9], [0, 0, 1, 1], [0.0, 1, 2, 3])
    steps = np.arange(4.0)[None, :, None] * np.ones(4)  # effects of 0, 1, 2, 3: variance 5/3
    draws = Draws(0 * steps, steps, np.full((1, 4), 2.0))
    for target, estimate, variance in [
        ("conditional", 1.5, 5 / 3),
        ("population", 1.5, 5 / 3 + 2 * 4 / 4),
        ("sample", (2 * 1.5 - 3 + 15) / 4, 5 / 3 / 4 + 4 / 4),
    ]:
        result = BART(target=target).fit(sample, draws=draws)
        assert (result.estimate, result.std_error**2) == pytest.approx((estimate, variance))


@both
def test_the_draws_are_behind_every_figure(estimator):
    result = estimator.fit(data(), keep_draws=True)
    draws, table = result.effect_draws(), result.effects(level=0.8)
    assert draws.shape == (300, 400)
    assert result.chains.ravel() == pytest.approx(draws.mean(axis=1))
    assert result.cate == pytest.approx(draws.mean(axis=0))
    assert result.cate_std_error == pytest.approx(table.std_error.to_numpy())
    assert table.conf_high.to_numpy() == pytest.approx(np.quantile(draws, 0.9, axis=0))
    assert table.index.equals(frame().index)
    assert result.draws.std() == pytest.approx(result.std_error, rel=0.15)
    assert result.credible_interval() == pytest.approx(result.conf_int(), abs=result.std_error)
    again = estimator.fit(data(), draws=result.row_draws)
    assert (again.estimate, again.std_error) == pytest.approx((result.estimate, result.std_error))


@both
@pytest.mark.parametrize("propensity", ["bart", "logit", "score", None])
def test_predictions_at_the_fitted_rows_are_the_row_effects(estimator, propensity):
    result = estimator.replace(propensity=propensity, groups="side").fit(data())
    result = pickle.loads(pickle.dumps(result))
    new = frame().drop(columns=["y", "d"])
    assert result.predict(new[::-7]) == pytest.approx(result.cate[::-7])
    assert result.effects(new[:3]).estimate.to_numpy() == pytest.approx(result.cate[:3])
    assert len(result.predict(new[:0])) == len(result.effects(new[:0])) == 0
    with pytest.raises(InputError, match="'up', which is not among the groups"):
        result.predict(new.assign(side="up"))
    with pytest.raises(InputError, match="side"):
        result.predict(new.drop(columns="side"))


@both
def test_group_effects(estimator):
    result = estimator.replace(groups="side").fit(data())
    assert result.groups.estimate.to_dict() == pytest.approx({"left": 2, "right": 4}, abs=0.3)
    assert np.average(result.groups.estimate, weights=result.groups.n_obs) == pytest.approx(
        result.estimate
    )


def test_a_group_without_treated_rows_has_no_att():
    table = frame().assign(side=lambda t: t.side.where(t.d | (t.x2 < 1), "controls"))
    result = BART(estimand="ATT", groups="side", **QUICK).fit(data(table))
    assert list(result.groups.index) == ["left", "right"]
    assert "left out" in result.notes[0]


def test_the_effect_varies_only_with_the_modifiers():
    result = BCF(modifiers=["x2"], **QUICK).fit(data())
    assert np.array_equal(result.predict(frame().assign(x1=5.0)), result.predict(frame()))
    assert result.cate.std() > 0


@pytest.mark.parametrize(
    ("rule", "cut", "supported"),
    [
        ("sd", None, [1, 0, 1, 0]),  # at most the arm's largest, 1 or 3, plus √(11/12)
        ("sd", 0, [0, 0, 1, 0]),
        ("chisq", None, [1, 0, 1, 1]),  # a ratio of at most 1.96
        ("chisq", 0.01, [1, 1, 1, 1]),
    ],
)
def test_common_support_on_draws_that_can_be_worked_by_hand(rule, cut, supported):
    sample = Data.from_arrays([1.0, 2, 6, 9], [0, 0, 1, 1], [0.0, 1, 2, 3])
    unit = np.array([-1.5, 0.5, 0.5, 0.5])[None, :, None]  # mean 0, standard deviation 1
    observed, counterfactual = unit * [1, 1, 2, 3], unit * [1.9, 2, 2.9, 4]
    untreated = np.where(sample.d, counterfactual, observed)
    treated = np.where(sample.d, observed, counterfactual) + (effects := np.arange(1, 5))
    estimator = BART(common_support=rule, support_cut=cut)
    result = estimator.fit(sample, draws=Draws(untreated, treated, np.ones((1, 4))))
    assert list(result.supported) == supported
    assert result.estimate == pytest.approx(np.average(effects, weights=supported))
    assert bool(result.notes) != all(supported)


def test_no_row_in_common_support_is_refused():
    with pytest.raises(InputError, match="Loosen support_cut"):
        BART(common_support="sd", support_cut=-100, **QUICK).fit(data())


@both
def test_weights_choose_the_population_and_have_no_unit(estimator):
    table = frame(1000).assign(w=lambda t: np.where(t.x1 > 0, 4.0, 1.0))
    result = estimator.fit(data(table, weights="w"))
    assert result.estimate == pytest.approx(np.average(table.effect, weights=table.w), abs=0.15)
    rescaled = estimator.fit(data(table.assign(w=table.w * 2.0**-30), weights="w"))
    assert (rescaled.estimate, rescaled.std_error) == (result.estimate, result.std_error)


@both
def test_threads_and_rounds_change_nothing_but_the_seed_does(estimator, monkeypatch):
    chains_of = estimator.fit(data(), n_jobs=1).chains
    monkeypatch.setattr(chains, "ROUND_WORK", 2**21)
    assert np.array_equal(estimator.fit(data(), n_jobs=3).chains, chains_of)
    assert not np.array_equal(estimator.replace(seed=-1).fit(data()).chains, chains_of)


@both
@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e-9), (0, -1e9)])
def test_units_and_row_order_move_only_the_monte_carlo_error(estimator, shift, unit):
    table, plain = frame(), estimator.fit(data())
    table[["y", "x1"]] = shift + unit * table[["y", "x1"]]
    result = estimator.fit(data(table[::-1]))
    assert result.estimate / unit == pytest.approx(plain.estimate, abs=plain.std_error)
    assert result.std_error / abs(unit) == pytest.approx(plain.std_error, rel=0.25)


@both
@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(x2=t.x1),
        lambda t: t.assign(x2=7),
        lambda t: t.assign(d=t.x1 > 0),
        lambda t: t.assign(y=3.0 * t.d),
        lambda t: t.assign(y=t.d),
        lambda t: t.assign(y=t.index == 100),
        lambda t: t.assign(x2=t.index.map("row {}".format))[:30].astype({"x2": "category"}),
        lambda t: t.groupby("d").head(2),
    ],
    ids=["collinear", "constant", "separated", "no noise", "y is d", "one event", "wide", "tiny"],
)
def test_degenerate_data_give_finite_figures(estimator, change):
    sample = data(change(frame()))
    result = estimator.fit(sample)
    assert np.isfinite([result.estimate, result.std_error, *result.cate_std_error]).all()
    assert abs(result.estimate) < 1.01 * np.ptp(sample.y)


def test_a_long_probit_without_a_signal_stays_finite():
    table = frame(20).assign(d=np.arange(20) % 2)
    result = BART(n_trees=1, n_chains=1, n_burn=50_000, n_draws=10).fit(data(table))
    assert result.propensity == pytest.approx(0.5, abs=0.1)


def test_only_chains_that_have_not_mixed_warn():
    with pytest.warns(EstimationWarning, match="have not mixed"):
        BART(n_burn=0, n_draws=8).fit(data())
    assert BART(n_chains=4, n_draws=1000).fit(data()).cautions == ()


def test_summary_and_trace_plot():
    pytest.importorskip("matplotlib").use("Agg")
    result = BART(**QUICK).fit(data())
    assert f"R-hat {result.r_hat:.2f}" in result.summary()
    assert np.array_equal(result.plot_trace().lines[1].get_ydata(), result.chains[1])
    assert np.array_equal(result.plot_trace("sigma").lines[0].get_ydata(), result.sigma[0])
    with pytest.raises(InputError, match="'effect' or 'sigma'"):
        result.plot_trace("k")


def test_progress_is_shown(capsys):
    BART(**QUICK).fit(data(), progress=True)
    assert "Sampling the outcome" in capsys.readouterr().err


def test_ctrl_c_stops_every_chain():
    BART(**QUICK).fit(data())
    before = set(threading.enumerate())
    threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        BART(n_burn=10**7).fit(data(), n_jobs=2)
    deadline = time.monotonic() + 30
    while set(threading.enumerate()) - before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("fit", [lambda e, d: e.fit(d), rbridge.fit], ids=["python", "r"])
@pytest.mark.parametrize(
    ("estimator", "changes", "roles", "message"),
    [
        (BART(propensity="glm"), {}, {}, "propensity must be 'bart', 'logit', None or a column"),
        (BART(propensity="x1"), {}, {}, "'x1' must hold probabilities"),
        (BART(propensity="score"), {"score": np.nan}, {}, "score"),
        (BART(propensity="d"), {}, {}, "cannot be the outcome or the treatment"),
        (BART(groups="sid"), {}, {}, "Did you mean 'side'"),
        (BART(groups="x1"), {}, {}, "at most 1,000"),
        (BART(n_draws=10**6), {}, {}, "trees × chains × draws"),
        (BCF(n_burn=10**8), {}, {}, "rows × trees × chains × sweeps"),
        (BART(), {"y": 1.0}, {}, "'y' is constant"),
        (BART(), {}, {"covariates": []}, "needs a covariate that varies"),
        (BART(), {}, {"cluster": "side"}, "cannot honour clusters"),
        (BCF(modifiers=["effect"]), {}, {}, "not among the covariates"),
        (BCF(modifiers=[]), {}, {}, "must name a covariate that varies"),
    ],
)
def test_bad_input_is_refused_on_both_paths(fit, estimator, changes, roles, message):
    with pytest.raises(InputError, match=message):
        fit(estimator, data(frame(1001).assign(**changes), **roles))


@pytest.mark.parametrize(
    "options",
    [{"support_cut": 1}, {"common_support": "chisq", "support_cut": 1}, {"n_draws": 3}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=list(options)[-1]):
        BART(**options)


def test_draws_of_the_wrong_shape_are_refused():
    fits = np.zeros((2, 5, 400))
    with pytest.raises(InputError, match="400 rows"):
        BART().fit(data(), draws=Draws(fits[0], fits[0], np.ones(5)))
    with pytest.raises(InputError, match="sigma"):
        BART().fit(data(), draws=Draws(fits, fits))


def test_too_many_draws_of_rows_are_not_held(monkeypatch):
    result = BART(**QUICK).fit(data())
    monkeypatch.setattr(summary, "MAX_CELLS", 100_000)
    assert result.effect_draws(frame(300)).shape == (300, 300)
    for hold in (
        result.effect_draws,
        lambda: result.estimator.fit(data(), keep_draws=True),
        lambda: rbridge.fit(result.estimator, data()),
    ):
        with pytest.raises(InputError, match="300 draws of 400 rows"):
            hold()


@both
def test_no_new_rows(estimator):
    result, none = estimator.fit(data()), frame().head(0)
    assert (result.predict(none).shape, result.effect_draws(none).shape) == ((0,), (300, 0))
