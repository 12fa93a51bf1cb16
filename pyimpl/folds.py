"""Splits of the rows for cross-fitting, drawn as R's DoubleML draws them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pyimpl.arrays import Ints
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.rstream import RStream


@dataclass(frozen=True, eq=False)
class Folds:
    """One split. `labels` has a column of fold numbers per cluster variable, or one in all.

    Rows with the same labels form a cell, which is predicted from the rows that share none of
    its labels. With one fold, all rows are predicted from all rows.
    """

    labels: Ints
    n_folds: int
    by_cluster: bool = False

    @classmethod
    def draw(cls, stream: RStream, n_rows: int, n_folds: int, strata: Ints | None = None) -> Self:
        """Deal shuffled rows to the folds in turn; with `strata`, one stratum after another."""
        if n_folds == 1:
            return cls(np.zeros((n_rows, 1), dtype=np.int64), 1)
        position = stream.permutation(n_rows)
        if strata is not None:
            position[np.lexsort((position, strata))] = np.arange(n_rows)
        return cls(position[:, None] % n_folds, n_folds)

    @classmethod
    def draw_halves(cls, stream: RStream, n_rows: int) -> Self:
        """A sample split without cross-fitting: fold 1 trains, and fold 0 is predicted."""
        labels = np.zeros((n_rows, 1), dtype=np.int64)
        labels[stream.sample(n_rows, round(n_rows / 2))] = 1
        return cls(labels, 2)

    @classmethod
    def draw_clusters(cls, stream: RStream, clusters: Ints, n_folds: int) -> Self:
        """Deal whole clusters to the folds. `clusters` is `Data.clusters`."""
        labels = [stream.permutation(int(codes.max()) + 1)[codes] for codes in clusters.T]
        return cls(np.column_stack(labels) % n_folds, n_folds, by_cluster=True)

    @classmethod
    def draw_for(cls, stream: RStream, data: Data, n_folds: int) -> Self:
        """Keep each cluster whole, or else share out each arm evenly."""
        if data.cluster_names and n_folds > 1:
            return cls.draw_clusters(stream, data.clusters, n_folds)
        return cls.draw(stream, data.n_obs, n_folds, data.d.astype(np.int64))

    @classmethod
    def given(cls, folds: Any, clusters: Ints) -> list[Self]:
        """The caller's splits: a label per row, a column of labels per repeat, or a result's."""
        n_rows, ways = clusters.shape
        if isinstance(folds, list | tuple) and folds and all(isinstance(f, cls) for f in folds):
            splits = list(folds)
        else:
            table = np.asarray(folds)
            if table.ndim not in (1, 2) or ways > 1 or pd.isna(table).any():
                raise InputError(
                    "folds must give every row a label, in one column per repeat. "
                    "With two-way clusters, pass the folds of an earlier result."
                )
            coded = (pd.factorize(column, sort=True) for column in np.atleast_2d(table.T))
            splits = [cls(codes[:, None], len(names), bool(ways)) for codes, names in coded]
        for split in splits:
            if split.labels.shape != (n_rows, max(ways, 1)):
                raise InputError(f"folds has {len(split.labels)} rows, and the data {n_rows}.")
            for codes, labels in zip(clusters.T, split.labels.T, strict=False):
                if len(np.unique(codes * split.n_folds + labels)) > codes.max() + 1:
                    raise InputError("folds splits a cluster. Keep each cluster in one fold.")
        return splits

    @property
    def n_cells(self) -> int:
        return int(self.n_folds ** self.labels.shape[1])

    @cached_property
    def cells(self) -> Ints:
        """The cell of each row: with at most one cluster variable, its fold."""
        return np.asarray(np.ravel_multi_index(tuple(self.labels.T), self._shape, order="F"))

    def cell_labels(self, cell: int) -> tuple[int, ...]:
        """The fold that a cell holds of each cluster variable."""
        return tuple(map(int, np.unravel_index(cell, self._shape, order="F")))

    def test(self, cell: int) -> Ints:
        """The rows of a cell."""
        return self._members[cell]

    def train(self, cell: int) -> Ints:
        """The rows that predict a cell, in R's order, which a learner's inner folds follow."""
        if self.n_folds == 1:
            return self._members[0]
        if self.by_cluster:
            return np.flatnonzero((self.labels != self.cell_labels(cell)).all(axis=1))
        return np.concatenate(self._members[:cell] + self._members[cell + 1 :])

    @cached_property
    def _members(self) -> list[Ints]:
        order = np.argsort(self.cells.astype(np.min_scalar_type(self.n_cells)), kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.cells, minlength=self.n_cells))[:-1])

    @property
    def _shape(self) -> tuple[int, ...]:
        return (self.n_folds,) * int(self.labels.shape[1])
