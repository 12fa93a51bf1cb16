"""A seeded slice of the thesis's Monte Carlo study. `benchmarks.monte_carlo` runs all of it."""

import pytest

from benchmarks.monte_carlo import QUICK, estimator
from benchmarks.monte_carlo_tables import MEASURES, beside_printed
from causal_parity import Study
from pyimpl.designs import Thesis1, Thesis2


def largest_gaps(designs, names, n_draws):
    estimators = {name: estimator(name) for name in names}
    table = Study(designs=designs, estimators=estimators, n_draws=n_draws).run(n_jobs=1).table
    table["design"] = table.design.str.replace("as_printed=True", "")
    cells = beside_printed(table)
    assert len(cells) == len(designs) * len(names)
    return cells[[f"{measure}_z" for measure in MEASURES]].abs().max()


def test_ols_and_matching_give_the_printed_cells():
    designs = [Thesis1(n=500, heterogeneous=True), Thesis2(n=500, p=50, gamma=0.5)]
    assert largest_gaps(designs, QUICK, 100).max() < 3


@pytest.mark.parametrize("name", ["dml_forest", "dml_boosting", "bart"])
def test_the_flexible_estimators_give_the_printed_bias(name):
    gaps = largest_gaps([Thesis2(n=500, p=50)], [name], 10)
    assert gaps.bias_z < 3


def test_design_1_as_printed_does_not_give_them():
    assert largest_gaps([Thesis1(as_printed=True)], ["ols"], 100).length_z > 3
