import json

import numpy as np
import pytest

from parity_tests.cases import simulated
from pyimpl import OLS, Data, EstimationWarning, InputError

DATA = simulated()


def figures(result):
    return result.estimate, result.std_error


def refit(ols, **columns):
    return ols.fit(Data(DATA.frame.assign(**columns), **DATA.roles()))


def test_without_covariates_it_is_neymans_difference_in_means():
    arms = DATA.frame.groupby("d").y
    expected = arms.mean().diff()[1], np.sqrt((arms.var() / arms.size()).sum())
    assert figures(OLS().fit(simulated(covariates=[]))) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC"])
def test_a_noiseless_effect_is_found_with_only_the_population_term(estimand):
    effects = 1 + 2 * DATA.frame.x1
    result = refit(OLS(estimand=estimand), y=DATA.frame.x2 + DATA.d * effects)
    target = effects[DATA.target(estimand)]
    assert figures(result) == pytest.approx(
        (target.mean(), target.std(ddof=0) / len(target) ** 0.5)
    )


def test_row_order_units_and_arm_labels_do_not_matter():
    ols, frame = OLS(estimand="ATT"), DATA.frame
    estimate, std_error = figures(ols.fit(DATA))
    shuffled = DATA.subset(np.random.default_rng(0).permutation(DATA.n_obs))
    assert figures(ols.fit(shuffled)) == pytest.approx((estimate, std_error), rel=1e-10)
    rescaled = refit(ols, y=frame.y * 1e-9, x1=frame.x1 * 1e9, x2=frame.x2 / 1e9, x3=frame.x3 + 1e9)
    assert figures(rescaled) == pytest.approx((estimate * 1e-9, std_error * 1e-9), rel=1e-10, abs=0)
    swapped = refit(OLS(estimand="ATC"), d=1 - frame.d)
    assert figures(swapped) == pytest.approx((-estimate, std_error), rel=1e-10)


def test_whole_weights_count_as_repeated_rows_of_one_cluster():
    frame = DATA.frame.assign(w=DATA.frame.x3 + 1, row=range(DATA.n_obs))
    weighted = Data(frame, **DATA.roles() | {"weights": "w"})
    repeated = Data(frame.loc[frame.index.repeat(frame.w)], **DATA.roles() | {"cluster": "row"})
    ols = OLS(variance="HC0")
    assert figures(ols.fit(weighted)) == pytest.approx(figures(ols.fit(repeated)), rel=1e-10)


def test_threads_do_not_change_the_result():
    rng = np.random.default_rng(0)
    data = Data.from_arrays(rng.random(90_000), rng.random(90_000) < 0.3, rng.random((90_000, 12)))
    assert figures(OLS().fit(data, n_jobs=1)) == figures(OLS().fit(data, n_jobs=3))


def test_default_intervals_cover_and_need_the_population_term():
    rng, covered = np.random.default_rng(1), []
    for _ in range(400):
        x, noise = rng.normal(size=(2, 200))
        d = rng.random(200) < 1 / (1 + np.exp(-x))
        data = Data.from_arrays(x + d * (1 + 3 * x + noise) + noise / 2, d, x)
        intervals = (OLS(population=p).fit(data).conf_int() for p in (True, False))
        covered.append([low < 1 < high for low, high in intervals])
    default, without = np.mean(covered, axis=0)
    assert 0.92 < default < 0.98
    assert without < 0.85


def test_a_covariate_that_is_the_treatment_is_refused():
    with pytest.raises(InputError, match=r"'x4' determine the treatment"):
        refit(OLS(), x4=1 - DATA.d)


def test_more_columns_than_rows_are_refused():
    X = np.random.default_rng(0).normal(size=(10, 30))
    with pytest.raises(InputError, match="fewer covariates"):
        OLS().fit(Data.from_arrays(X[:, 0] ** 2, np.arange(10) % 2, X))


def test_a_category_of_one_arm_is_reported():
    rare = (DATA.frame.index == DATA.d.argmin()).astype(int)
    with pytest.warns(EstimationWarning, match="no variation of its own in d:x4"):
        result = refit(OLS(), x4=rare)
    assert result.collinear == ["d:x4"]
    assert np.isfinite(result.std_error)
    assert not refit(OLS(estimand="ATT"), x4=rare).cautions


def test_the_views_of_a_result_agree():
    result = OLS().fit(
        Data(DATA.frame.rename(columns={"x1": "<b>"}), **DATA.roles() | {"covariates": ["<b>"]})
    )
    row, plain = result.tidy(0.9).iloc[0], json.loads(json.dumps(result.to_dict()))
    assert (row.conf_low, row.conf_high) == result.conf_int(0.9)
    assert (plain["estimate"], plain["p_value"]) == (result.estimate, result.p_value)
    assert result.conf_int(1 - result.p_value)[0] == pytest.approx(0, abs=1e-6)
    assert f"{result.estimate:.6g}" in result.summary()
    assert "&lt;b&gt;" in result._repr_html_()
    with pytest.raises(InputError, match="level must be"):
        result.conf_int(95)
