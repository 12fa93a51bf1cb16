"""`Linear` and `Logit` on all folds of a split, with the work that folds have in common done once.

The rows are sorted once. A least-squares fit, and so the logit's first step, then only adds up
the cross-products of its groups of rows.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.folds import Folds
from pyimpl.learners.sheets import Sheets
from pyimpl.logistic import Working, newton, probability
from pyimpl.regression import IllConditioned, Solution, solve_normal
from pyimpl.runtime import Runtime

if TYPE_CHECKING:
    from pyimpl.crossfit import Nuisance

Fit: TypeAlias = Callable[[Ints], Solution]  # from the groups that train it


class LinearFolds:
    """One split, for nuisances that have the same `X`."""

    def __init__(self, nuisances: Sequence["Nuisance"], folds: Folds, runtime: Runtime) -> None:
        self.folds, self.runtime, self.groups = folds, runtime, _groups(folds, nuisances)
        self.examples = np.empty(self.groups.max() + 1, dtype=np.int64)  # a row of each group
        self.examples[self.groups] = np.arange(len(self.groups))
        self.folds_of_groups = replace(folds, labels=folds.labels[self.examples])
        self.sheets = Sheets(nuisances[0].X, self.groups, runtime)

    def predict(self, nuisance: "Nuisance", n_cells: int) -> list[Floats | None]:
        """Each cell's predictions, or None where it has collinear columns or a constant target."""
        usable = np.arange(len(self.examples))
        usable = usable if nuisance.rows is None else usable[nuisance.rows[self.examples]]
        weights = self.sheets.arrange(1.0 if nuisance.weights is None else nuisance.weights)
        fit = (self._logit if nuisance.binary else self._linear)(nuisance.y, weights, usable)
        low, high = nuisance.y[self.examples], nuisance.y[self.examples]
        np.minimum.at(low, self.groups, nuisance.y)
        np.maximum.at(high, self.groups, nuisance.y)

        def predict_cell(cell: int) -> Floats | None:
            train = np.intersect1d(self.folds_of_groups.train(cell), usable)
            if len(train) and low[train].min() < high[train].max():
                with suppress(IllConditioned):
                    values = self._linear_predictor(fit(train).coefficients, cell)
                    return probability(values) if nuisance.binary else values
            return None

        return self.runtime.map(predict_cell, range(n_cells))

    def _linear(self, y: Floats, weights: Floats, usable: Ints) -> Fit:
        level = np.median(y[:: len(y) // 100 + 1])  # taken out, so that `y` keeps its digits
        regress = self._regression(self.sheets.arrange(y - level), weights, usable)

        def fit(train: Ints) -> Solution:
            solution = regress(train)
            solution.coefficients[0] += level
            return solution

        return fit

    def _logit(self, y: Floats, weights: Floats, usable: Ints) -> Fit:
        sheets, outcome = self.sheets, self.sheets.arrange(y)
        initial = Working(outcome, weights)
        self.runtime.map(initial.start, sheets.blocks(usable))
        first_step = self._regression(initial.y, initial.weights, usable)

        def fit(train: Ints) -> Solution:
            blocks, working = sheets.blocks(train), Working(outcome, weights)

            def move_to(beta: Floats) -> float:
                # Backwards, since the blocks that a step read last are still in the cache.
                return sum(working.move(block, sheets.times(block, beta)) for block in blocks[::-1])

            def step() -> Solution:
                return solve_normal(sheets.cross_products(blocks, working.y, working.weights))

            return newton(first_step(train), move_to, step)[0]

        return fit

    def _regression(self, y: Floats, weights: Floats, usable: Ints) -> Fit:
        def of_group(group: int) -> tuple[int, Floats]:
            return group, self.sheets.cross_products(self.sheets.blocks([group]), y, weights)

        products = dict(self.runtime.map(of_group, usable.tolist()))
        return lambda train: solve_normal(np.add.reduce([products[k] for k in train]))

    def _linear_predictor(self, coefficients: Floats, cell: int) -> Floats:
        arranged = np.empty(self.sheets.starts[-1])
        for block in self.sheets.blocks(self.folds_of_groups.test(cell)):
            arranged[block] = self.sheets.times(block, coefficients)
        return arranged[self.sheets.places[self.folds.test(cell)]]


def _groups(folds: Folds, nuisances: Sequence["Nuisance"]) -> Ints:
    """Each row's group, which every fit takes whole or not at all."""
    keys = folds.cells
    for nuisance in nuisances:
        if nuisance.rows is not None:
            keys = 2 * keys + nuisance.rows
    return np.asarray(np.cumsum(np.bincount(keys) > 0) - 1)[keys]
