"""The rules that a tree may use, and the rows that pass each of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.bart.masks import pack

Cuts: TypeAlias = Sequence[Floats]  # for each column, in increasing order
EVERY_ROW, NO_ROW = 0, 1  # the first two masks
CONSTANT = -1  # a last, imaginary column, whose rules every row passes


def even_cuts(values: Floats, n_cuts: int = 100) -> Floats:
    """Evenly spaced cuts inside the range, as dbarts has them. A constant column has none."""
    low, high = values.min(), values.max()
    return (
        low + np.arange(1, n_cuts + 1) * ((high - low) / (n_cuts + 1)) if low < high else values[:0]
    )


def level_cuts(values: Floats) -> Floats:
    """Cuts between the values where they are few, as bcf has them, or else a fine even grid."""
    levels = np.unique(values)
    return levels[:-1] + np.diff(levels) / 2 if len(levels) < 8 else even_cuts(values, 250)


def cuts_of(X: Floats, rule: Callable[[Floats], Floats] = even_cuts) -> Cuts:
    """The cuts of each column."""
    return [rule(values) for values in X.T]


class Grid(NamedTuple):
    """`masks[rules[column, cut]]` holds the rows whose value is at most that cut.

    Cuts with no value between them share a mask, so a 0/1 column takes one.
    """

    masks: Ints
    rules: Ints
    n_cuts: Ints
    n_rows: int

    @classmethod
    def of(cls, X: Floats, cuts: Cuts) -> Self:
        n_cuts = np.array([len(points) for points in cuts], np.int32)
        rules = np.full((len(cuts) + 1, n_cuts.max(initial=1)), EVERY_ROW, np.int32)
        masks, used = [pack(np.repeat([[True], [False]], len(X), axis=1))], 2
        for column, (values, points) in enumerate(zip(X.T, cuts, strict=True)):
            values = np.ascontiguousarray(values)
            n_passing = np.sort(values).searchsorted(points, side="right")
            _, first, rule = np.unique(n_passing, return_index=True, return_inverse=True)
            masks.append(pack(values <= points[first, None]))
            rules[column, : len(points)] = used + rule
            used += len(first)
        return cls(np.concatenate(masks), rules, n_cuts, len(X))

    def with_indicator(self, column: int, value: int) -> Self:
        """The same rows with a 0/1 column set to `value` in all of them."""
        rules = self.rules.copy()
        rules[column] = NO_ROW if value else EVERY_ROW
        return self._replace(rules=rules)
