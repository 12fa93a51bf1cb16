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
from pyimpl.regression import IllConditioned, Solution, centred_design, solve, solve_normal
from pyimpl.runtime import Runtime

if TYPE_CHECKING:
    from pyimpl.crossfit import Nuisance

# The share of a column's length outside those before it. `lm` draws the line between these two.
REDUNDANT, DISTINCT = 1e-13, 1e-4

Fit: TypeAlias = Callable[[Ints], Solution]  # from the groups that train it


def predict_cells(
    nuisances: Sequence["Nuisance"], folds: Folds, n_cells: int, runtime: Runtime
) -> list[list[Floats | None]]:
    """For nuisances that have the same `X`, the predictions of each cell.

    None stands for a cell whose target is constant, or that must choose its columns for itself.
    """
    split = _Split(nuisances, folds, runtime)
    fitted = [split.predict(nuisance, n_cells) for nuisance in nuisances]
    all_failed = all(values is None for cells in fitted for values in cells)
    if all_failed and (basis := _orthogonal_basis(nuisances[0].X, runtime)) is not None:
        split.sheets.change_basis(basis)
        fitted = [split.predict(nuisance, n_cells) for nuisance in nuisances]
    return fitted


def _orthogonal_basis(X: Floats, runtime: Runtime) -> Floats | None:
    """Uncorrelated combinations of [1, X - mean] that predict the same, such as for polynomials.

    Redundant columns go. One that is only nearly so rules this out: `lm` may keep it in some folds.
    """
    solution = solve(centred_design(X)[1], np.zeros(len(X)), None, runtime, REDUNDANT)
    basis = solution.whitener / solution.whitener[0, 0]
    spreads = np.array([1, *(column.std() for column in X.T)])
    own_shares = 1 / np.abs(np.diag(basis[solution.kept]) * spreads[solution.kept])
    return basis if own_shares.min() > DISTINCT else None


class _Split:
    def __init__(self, nuisances: Sequence["Nuisance"], folds: Folds, runtime: Runtime) -> None:
        self.folds, self.runtime, self.groups = folds, runtime, _groups(folds, nuisances)
        self.examples = np.empty(self.groups.max() + 1, dtype=np.int64)  # a row of each group
        self.examples[self.groups] = np.arange(len(self.groups))
        self.folds_of_groups = replace(folds, labels=folds.labels[self.examples])
        self.sheets = Sheets(nuisances[0].X, self.groups, runtime)

    def predict(self, nuisance: "Nuisance", n_cells: int) -> list[Floats | None]:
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

        def fit(train: Ints) -> Solution:
            total = np.add.reduce([products[k] for k in train])
            if self.sheets.is_orthogonal and np.diag(total).min() < 1e-6 * total[0, 0]:
                raise IllConditioned  # on these rows a column is rounding error
            return solve_normal(total)

        return fit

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
