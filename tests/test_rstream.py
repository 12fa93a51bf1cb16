import numpy as np
import pytest

import rbridge
from pyimpl.multiple_testing import adjust
from pyimpl.rstream import RStream
from rbridge.code import set_seed

pytestmark = pytest.mark.r


@pytest.mark.parametrize("seed", [0, -5, 123, 2**31 - 1])
def test_every_kind_of_draw_follows_r(seed):
    code = """list(sample(1), sample(70001), rnorm(999), sample(7, 50, TRUE), rexp(5000),
                   sample(2^15 + 1, 9), runif(3))"""
    theirs = rbridge.evaluate(f"{set_seed(seed)}; {code}").value.values()
    s = RStream.seeded(seed)
    ours = [s.permutation(1) + 1, s.permutation(70001) + 1, s.normals(999)]
    ours += [s.sample(7, 50, replace=True) + 1, s.exponentials(5000)]
    ours += [s.sample(2**15 + 1, 9) + 1, s.uniforms(3)]
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-13)


def test_a_stream_continues_from_rs_state():
    reply = rbridge.evaluate(
        "set.seed(1); rnorm(400); list(state = .Random.seed, next. = runif(900))"
    )
    state = tuple(reply.value["state"].astype(int).tolist())
    np.testing.assert_array_equal(RStream.seeded(state).uniforms(900), reply.value["next."])
    again = rbridge.evaluate(f"{set_seed(state)}; runif(900)").value
    np.testing.assert_array_equal(again, reply.value["next."])


@pytest.mark.r("future.apply")
def test_spawned_streams_are_those_of_mlr3s_folds():
    code = "set.seed(4); future.apply::future_sapply(1:3, \\(k) sample(50), future.seed = TRUE)"
    ours = [stream.permutation(50) + 1 for stream in RStream.seeded(4).spawn(3)]
    np.testing.assert_array_equal(ours, rbridge.evaluate(code).value.T)


@pytest.mark.parametrize("method", ["bonferroni", "holm", "hochberg", "hommel", "BH", "BY"])
@pytest.mark.parametrize("size", [1, 2, 25])
def test_adjusted_p_values_are_rs(method, size):
    p = np.random.default_rng(size).beta(0.3, 2, size).round(3)
    theirs = rbridge.evaluate(f'p.adjust(p, "{method}")', {"p": p}).value
    np.testing.assert_allclose(adjust(p, method), theirs, rtol=1e-13)
