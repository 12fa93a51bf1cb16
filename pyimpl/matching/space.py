"""Where the rows lie: coordinates in which the metric is Euclidean, and who may match whom."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.matching.estimator import Matching
from pyimpl.matching.lanes import CALIPER

RIDGE = 2.0**-26  # what R adds to a metric matrix that is singular
SINGULAR = 1e-11


class Space:
    """Matrices here have a row per matching column, and a column per row of the data.

    Rows match only within their cell: those with one group of `by` and equal exact columns.
    Each group is standardised alone. `limits` are the columns with a caliper, in its widths.
    """

    def __init__(
        self, spec: Matching, data: Data, score: Floats | None, matrix: Floats | None = None
    ) -> None:
        self.spec, self.data, self.score, self.layout = spec, data, score, spec.layout(data)
        self.matrix = self.layout.matrix if matrix is None else matrix
        self.treated = data.d == 1
        self.weights = data.row_weights.copy()
        whole = len(self.layout.columns) == len(data.names)
        self.columns = data.X.T if whole else data.X.T[self.layout.columns]
        if score is not None:
            self.columns = np.vstack([score, self.columns])
        self.supported = self._support()
        self.groups = spec.groups(data) + ~self.supported
        self.place(self.layout.exact, self.layout.calipers)
        self._restrict(*spec.restrictions(data))

    @cached_property
    def unconstrained(self) -> Self:
        """The same metric with no groups, exact columns, calipers or restrictions."""
        free = object.__new__(type(self))
        vars(free).update(vars(self), groups=(~self.supported).astype(np.int64))
        free.place(np.zeros_like(self.layout.exact), np.full(len(self.columns), np.inf))
        free._restrict(self.ruled[:, :0], self.ruled_distance[:0])
        return free

    def arm_totals(self, values: Floats | None = None) -> Floats:
        """Rows, or the sum of `values`, by group (down) and arm (across)."""
        size = 2 * self.groups.max() + 2
        return np.bincount(2 * self.groups + self.treated, values, size).reshape(-1, 2) * 1.0

    def indicators(self) -> Ints:
        """The columns with two values, as bits. The rarest come first: theirs lie farthest apart.

        There are none under a metric matrix, which may give them no weight.
        """
        is_low = self.columns == self.columns.min(axis=1, keepdims=True)
        is_high = self.columns == self.columns.max(axis=1, keepdims=True)
        bits = is_high[(is_low != is_high).all(axis=1) & (self.matrix is None)]
        rarity = np.abs(bits.mean(axis=1) - 0.5)
        return np.packbits(bits[np.argsort(-rarity, kind="stable")], axis=0)

    def scales(self, columns: Floats, weights: Floats) -> Floats:
        """What standardises each column: its standard deviation."""
        n = len(weights)
        return np.asarray(deviation(columns, weights) * np.sqrt(n / max(n - 1, 1)))

    def widths(self, columns: Floats, weights: Floats, calipers: Floats) -> Floats:
        """Each caliper in its column's own units."""
        return np.asarray(calipers * deviation(columns, weights))

    def mahalanobis(self, standardised: Floats) -> Floats:
        """The pseudo-inverse, with which a collinear column changes no distance."""
        second_moments = standardised @ standardised.T / standardised.shape[1]
        return np.linalg.pinv(second_moments, SINGULAR, hermitian=True)

    def margin(self) -> float:
        """How far the common support reaches past its ends: as in R, unless the column is tiny."""
        return self.spec.tie_tolerance * min(1.0, float(self.columns[0].std()) / 1e-3)

    def _support(self) -> Bools:
        if not self.spec.common_support:
            return np.ones(len(self.treated), dtype=bool)
        first, margin = self.columns[0], self.margin()
        arms = first[self.treated], first[~self.treated]
        low, high = max(map(np.min, arms)) - margin, min(map(np.max, arms)) + margin
        supported: Bools = (low <= first) & (first <= high)
        if len(np.unique(self.treated[supported])) < 2:
            raise InputError(
                f"The arms have no common support in {self.layout.names[0]!r}: no range of it "
                "holds rows of both. Compare groups that overlap."
            )
        return supported

    def place(self, exact: Bools, calipers: Floats) -> None:
        """Set `cells`, `coordinates` and `limits`."""
        n, free, bounded = len(self.weights), ~exact, np.isfinite(calipers) & ~exact
        self.cells = distinct([self.groups, *self.columns[exact]]) if exact.any() else self.groups
        self.coordinates = np.zeros((max(int(free.sum()), 1), n))
        self.limits = np.zeros((bounded.sum(), n))
        members: Sequence[Ints | slice] = [slice(None)]
        if self.groups.any():
            order = np.argsort(self.groups, kind="stable")
            members = np.split(order, np.cumsum(np.bincount(self.groups))[:-1])
        for rows in members:
            columns, weights = self.columns[:, rows], self.weights[rows]
            scaled = _centred(columns, weights)
            if bounded.any():
                widths = self.widths(columns[bounded], weights, calipers[bounded])
                self.limits[:, rows] = scaled[bounded] * _inverse(widths)[:, None]
            scaled *= _inverse(self.scales(columns, weights))[:, None]
            matrix = self.matrix
            if matrix is not None:
                matrix = matrix + RIDGE * np.eye(len(matrix)) * (
                    np.linalg.eigvalsh(matrix)[0] < RIDGE
                )
            elif self.spec.metric == "mahalanobis":
                matrix = self.mahalanobis(scaled)
            scaled = scaled[free] if exact.any() else scaled
            if matrix is not None:
                values, vectors = np.linalg.eigh(matrix[np.ix_(free, free)])
                scaled = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T @ scaled
            self.coordinates[: len(scaled), rows] = scaled

    def _restrict(self, pairs: Ints, distances: Floats) -> None:
        """Keep each pair in both directions. A set distance does not lift a caliper."""
        gaps = np.abs(self.limits[:, pairs[0]] - self.limits[:, pairs[1]])
        self.ruled = np.hstack([pairs, pairs[::-1]])
        self.ruled_distance = np.tile(np.where((gaps > CALIPER).any(axis=0), np.inf, distances), 2)


def deviation(columns: Floats, weights: Floats) -> Floats:
    """Weighted standard deviations with divisor n; 0 for a column that varies by rounding alone."""
    centred = _centred(columns, weights)
    spread = np.sqrt(np.square(centred, out=centred) @ weights / weights.sum())
    if not np.isfinite(spread).all():
        raise InputError("A covariate has values too large to square. Rescale it.")
    return np.where(spread > 1e-15 * np.abs(columns[:, 0]), spread, 0.0)


def distinct(columns: Sequence[Floats | Ints]) -> Ints:
    """A code from 0 for each distinct combination of values."""
    codes, size = np.zeros(len(columns[0]), dtype=np.int64), 1
    for column in columns:
        own, values = pd.factorize(column)
        if len(values) == len(codes):
            return own
        codes, size = codes * len(values) + own, size * len(values)
        if size >= len(codes):
            codes, combinations = pd.factorize(codes)
            if (size := len(combinations)) == len(codes):
                return codes
    return pd.factorize(codes)[0]


def _centred(columns: Floats, weights: Floats) -> Floats:
    centred = columns - columns[:, :1]  # so that a constant column becomes exactly zero
    centred -= (centred @ weights / weights.sum())[:, None]
    return centred


def _inverse(scales: Floats) -> Floats:
    return np.asarray(1 / np.where(scales > 0, scales, np.inf))
