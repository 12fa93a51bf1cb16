import pickle

import numpy as np
import pytest

from pyimpl import OLS, InputError, designs
from pyimpl.designs import (
    NieWager,
    PlantedEffect,
    PoorOverlap,
    Thesis1,
    Thesis2,
    ThesisExample3,
    WagerAthey,
)

DESIGNS = [
    Thesis1(heterogeneous=True, p=7),
    Thesis2(heterogeneous=True, p=20),
    ThesisExample3(),
    *(NieWager(setup=setup) for setup in "ABCD"),
    WagerAthey(),
    PoorOverlap(),
]


@pytest.mark.parametrize("design", DESIGNS, ids=repr)
def test_a_large_sample_shows_the_stated_truth(design):
    draw = design.replace(n=100_000).draw(1)
    data = draw.data
    for estimand, truth in draw.truth.items():
        effects = draw.cate[data.target(estimand)]
        assert effects.mean() == pytest.approx(truth, abs=4 * effects.std() / len(effects) ** 0.5)
    noise = data.y - draw.baseline - data.d * draw.cate
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.015)
    likely = draw.propensity >= np.median(draw.propensity)
    assert data.d[likely].mean() == pytest.approx(draw.propensity[likely].mean(), abs=0.01)


@pytest.mark.parametrize(
    ("design", "ate"),
    [
        # The mean log odds: -0.4 + 0.1 (E x2 (x1 + x2) + P(x3 > 0) + P(x3 > 1) + E (x4 + x5)² / 5).
        (Thesis1(heterogeneous=True), 1.25 + 2 * (-0.4 + 0.1 * (1.5 + 0.5 + 0.158655 + 0.6))),
        (NieWager(setup="A"), 0.5),
        (NieWager(setup="D"), (3**0.5 - 2**0.5) / (2 * np.pi) ** 0.5),
    ],
)
def test_the_integration_meets_closed_forms(design, ate):
    assert design.truth["ATE"] == pytest.approx(ate, abs=1e-4)


# Van Zeebroeck (2024): the difference in means of table 6.1, and OLS's bias in table 6.2.
@pytest.mark.parametrize(
    ("design", "difference"),
    [
        (Thesis1(), 1.44),
        (Thesis1(gamma=0.5, heterogeneous=True), 1.31),
        (Thesis2(), 1.41),
        (Thesis2(gamma=0.5, heterogeneous=True), 1.33),
    ],
)
def test_the_thesis_differences_in_means(design, difference):
    data = design.replace(n=400_000).draw().data
    gap = data.y[data.d == 1].mean() - data.y[data.d == 0].mean()
    assert gap == pytest.approx(difference, abs=0.025)


def test_only_the_mended_term_gives_the_thesis_bias():
    mended, printed = (Thesis1(n=400_000, as_printed=flag).draw().data for flag in (False, True))
    assert OLS().fit(mended).estimate - 1 == pytest.approx(0.32, abs=0.02)
    assert OLS().fit(printed).estimate - 1 > 0.36


def test_a_seed_fixes_the_draw():
    design = pickle.loads(pickle.dumps(Thesis1(n=50)))
    first, again, other = (design.draw(seed).data.y for seed in ([1, 2], (1, 2), [2, 1]))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    with pytest.raises(InputError, match="seed"):
        design.draw(-1)


def test_the_thesis_has_48_scenarios():
    assert len(set(designs.thesis_scenarios())) == 48


def test_a_planted_effect_in_another_order_is_refused():
    design = PlantedEffect(data=Thesis1(n=100).draw().data, effect=lambda rows: rows.x1[::-1])
    with pytest.raises(InputError, match="another index"):
        design.draw()
