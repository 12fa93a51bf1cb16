import pickle

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, WhiteKernel

from pyimpl import BART, Data, GaussianProcess, InputError
from pyimpl.designs import NieWager, PoorOverlap
from pyimpl.gaussian_process import negative_log_likelihood


def test_the_likelihood_and_its_gradient_are_scikit_learns():
    rng = np.random.default_rng(0)
    Z, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    trend = ConstantKernel(0.3) * DotProduct(0, "fixed") + ConstantKernel(1, "fixed")
    kernel = WhiteKernel(0.5) + trend + ConstantKernel(2) * RBF([1, 2, 3])
    process = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(Z, y)
    value, gradient = process.log_marginal_likelihood(kernel.theta, eval_gradient=True)
    ours, slopes = negative_log_likelihood(np.log([0.5, 0.3, 2, 1, 2, 3]), Z, y)
    assert ours + 20 * np.log(2 * np.pi) == pytest.approx(-value)
    np.testing.assert_allclose(slopes, -gradient)


def test_the_posterior_is_scikit_learns():
    data = NieWager(n=120).draw().data
    result = GaussianProcess(estimand="ATT").fit(data)
    model, treated = result.model, data.d == 1
    Z = (data.X[treated] - model.centre) / model.spread
    means, posterior = [], 0
    for k, arm in enumerate(model.arms):
        prior, y = arm.prior, data.y[data.d == k]
        kernel = prior.signal * RBF(prior.lengths) + prior.trend * DotProduct(0, "fixed") + 1
        process = GaussianProcessRegressor(
            kernel, alpha=prior.noise, optimizer=None, normalize_y=True
        )
        mean, covariance = process.fit(arm.rows, y).predict(Z, return_cov=True)
        means, posterior = [*means, mean], posterior + covariance
    np.testing.assert_allclose(result.cate[treated], means[1] - means[0])
    assert result.effects(data.frame[:0]).empty
    sampling = result.cate[treated].var() / treated.sum()
    assert result.std_error**2 == pytest.approx(posterior.mean() + sampling)
    np.testing.assert_allclose(result.cate_std_error[treated] ** 2, np.diag(posterior))


@pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning")
def test_under_poor_overlap_its_intervals_keep_widening_and_barts_do_not():
    data, grid = PoorOverlap().draw().data, [[47], [20], [80], [5], [100]]
    process, bart = (one.fit(data).effects(grid) for one in (GaussianProcess(), BART(n_chains=2)))
    assert ((process.conf_low < 5) & (process.conf_high > 5)).all()
    assert process.std_error[1:3].min() > 4 * process.std_error[0]
    # From the edge of the data to well beyond it.
    growth = [table.std_error[3:].sum() / table.std_error[1:3].sum() for table in (process, bart)]
    assert growth[0] > 1.7
    assert growth[1] < 1.2


def test_units_constant_columns_and_threads_change_nothing():
    data = NieWager(n=200, setup="B").draw().data
    X = np.c_[data.X * [1e-9, 1, 1, 1, 1, 1e9] + [0, 1e6, 0, 0, 0, 0], np.full(200, 0.1)]
    first = GaussianProcess().fit(data, n_jobs=1)
    second = GaussianProcess().fit(Data.from_arrays(1e3 * data.y + 5, 1 - data.d, X), n_jobs=2)
    np.testing.assert_allclose(second.cate, -1e3 * first.cate, atol=0.1)
    assert second.std_error == pytest.approx(1e3 * first.std_error, rel=1e-4)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(first)).predict(data.frame), first.cate)


def test_it_learns_a_smooth_effect_from_a_subsample_of_tuning_rows():
    draw = NieWager(n=800, setup="B").draw()
    result = GaussianProcess(n_tuning_rows=200).fit(draw.data)
    table = result.effects()
    assert np.std(result.cate - draw.cate) < 0.45 * draw.cate.std()
    assert np.mean((table.conf_low < draw.cate) & (draw.cate < table.conf_high)) > 0.88


def test_refusals():
    with pytest.raises(InputError, match="at most 10,000 rows"):
        GaussianProcess().fit(NieWager(n=10_001).draw().data)
    data = NieWager(n=50).draw().data
    with pytest.raises(InputError, match="cannot honour weights"):
        GaussianProcess().fit(Data.from_arrays(data.y, data.d, data.X, weights=np.arange(1, 51)))
