"""Exact neighbour search, by whichever method suits the data.

Equal rows are collapsed into points. One coordinate is searched in sorted order, and several in a
tree, with a screen where the tree prunes too little. All three give the same sets.
"""

from functools import cached_property

import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.errors import InputError
from pyimpl.matching import kernels
from pyimpl.matching.draws import draw
from pyimpl.matching.kernels import Scratch
from pyimpl.matching.lanes import SLOTS
from pyimpl.matching.sets import MatchSets, offsets
from pyimpl.matching.space import Space, distinct
from pyimpl.matching.tree import Screen, Tree, plant, tree_order
from pyimpl.runtime import Runtime

SLACK = 1e-10  # R's allowance for rounding, on distances and on weights
SCREEN_QUERIES = 240
NODE_COST = 4  # opening a node of the tree takes about as long as screening this many leaves
SCREEN_OVERHEAD = 30  # in nodes opened for each query
TRIAL_QUERIES = 32
POINT_OVERHEAD = 16  # in columns
MAX_RUNS = 100_000_000
MAX_STEPS = 1e14  # each compares one column of two rows; a core takes about half an hour


class Index:
    """The points of a `Space`, in blocks: one for each arm of each cell."""

    def __init__(self, space: Space, runtime: Runtime) -> None:
        self.space, self.runtime = space, runtime
        self.tolerance = space.spec.tie_tolerance + SLACK
        columns = [*space.coordinates, *space.limits]
        ruled = np.unique(space.ruled)
        self.on_line = len(space.coordinates) == 1 and not len(ruled)
        blocks = 2 * space.cells + space.treated
        kinds = blocks.copy()
        kinds[ruled] = -1 - ruled  # a restricted row is a point of its own
        point_of = distinct([*columns, kinds])
        rows = np.empty(point_of.max() + 1, dtype=np.int64)
        rows[point_of] = np.arange(len(point_of))
        self.blocks = offsets(np.bincount(blocks[rows], minlength=2 * space.cells.max() + 2))
        narrow = blocks.astype(np.min_scalar_type(blocks.max()))  # sorts by radix
        if self.on_line:
            rows = rows[np.argsort(columns[0][rows])]
            rows = rows[np.argsort(narrow[rows], kind="stable")]
            self.points = np.column_stack([column[rows] for column in columns])
        else:
            # A cut at the median cannot set a rare category apart, so sorting does that first.
            keys = np.vstack([narrow, space.indicators()]).take(rows, axis=1)
            order = np.lexsort(keys[::-1])
            rows, is_edge = rows[order], np.diff(keys.take(order, axis=1)).any(axis=0)
            points = np.column_stack([column[rows] for column in columns])
            edges = np.flatnonzero(np.r_[True, is_edge, True])
            in_tree = tree_order(points, edges, len(space.coordinates), runtime)
            rows, self.points = rows[in_tree], points.take(in_tree, axis=0)
        position = np.empty(len(rows), dtype=np.int64)
        position[point_of[rows]] = np.arange(len(rows))
        self.point_of = position[point_of]
        self.mass = np.bincount(self.point_of, space.weights).astype(float, copy=False)

    @cached_property
    def unconstrained(self) -> "Index":
        return Index(self.space.unconstrained, self.runtime)

    @cached_property
    def demand(self) -> tuple[Ints, Ints]:
        """The rows to be matched, group by group, and the number of matches for each.

        In a group with fewer than `n_matches` rows to offer, all of them are used.
        """
        space, spec = self.space, self.space.spec
        rows = np.flatnonzero(space.data.target(spec.estimand) & space.supported)
        if spec.by and not spec.keeps_ties:
            rows = rows[np.argsort(space.groups[rows], kind="stable")]
        on_offer = space.arm_totals()[:, spec.pools].min(axis=1).astype(np.int64)
        return rows, np.clip(on_offer, 1, spec.n_matches)[space.groups[rows]]

    def match(self) -> MatchSets:
        """The matches that the specification asks for."""
        (rows, sizes), spec = self.demand, self.space.spec
        if spec.keeps_ties:
            return self.search(rows, ~self.space.treated[rows], sizes)
        return draw(self, rows, sizes)

    def search(self, rows: Ints, in_treated: Bools, need: Floats | Ints) -> MatchSets:
        """For each row, the nearest rows of an arm that weigh `need` in all, with their ties.

        A row with too little within its calipers and cell is left out of the sets.
        """
        order = np.argsort(point := self.point_of[rows])
        is_new = np.ones(len(rows), dtype=bool)
        is_new[1:] = (np.diff(point[order]) != 0) | (np.diff(need[order]) != 0)
        asked, query_of = order[is_new], np.empty(len(rows), dtype=np.int64)
        query_of[order] = np.cumsum(is_new) - 1
        queries = self.queries(rows[asked], in_treated[asked])
        counts, runs = self._answer(queries, need[asked] * (1 - 1e-14) - SLACK)
        answered = counts > 0
        found = answered[query_of]
        set_of = (np.cumsum(answered) - 1)[query_of[found]]
        starts = offsets(counts[answered])
        return MatchSets(rows[found], set_of, starts, runs, self.point_of, self.space.weights)

    def queries(self, rows: Ints, in_treated: Bools) -> Ints:
        """The kernels' queries: each row's point, and the block that it searches."""
        block = 2 * self.space.cells[rows] + in_treated
        return np.column_stack([self.point_of[rows], self.blocks[block], self.blocks[block + 1]])

    def scratch(self) -> Scratch:
        """Working memory for one thread."""
        size, depth = int(np.diff(self.blocks).max()) + 1, len(self.tree.levels)
        n_leaves = size // SLOTS + 3 + self._most_rules
        return Scratch(
            np.empty(self.points.shape[1]),
            np.empty((depth, SLOTS)),
            np.empty(depth, dtype=np.int64),
            np.empty((n_leaves, 2), dtype=np.int64),
            np.empty((n_leaves, SLOTS)),
            np.empty((size, 2)),
        )

    @cached_property
    def tree(self) -> Tree:
        space, ruled = self.space, self.point_of[self.space.ruled]
        n_metric = len(space.coordinates)
        return plant(self.points, self.mass, n_metric, ruled, space.ruled_distance, self.tolerance)

    def parts(self, queries: Ints, need: Floats) -> tuple[list[slice], Screen | None]:
        """The queries in parts, and the screen if it pays."""
        by_tree, by_screen = self.work(queries, need)
        require_feasible(min(by_tree, by_screen), 'Use metric="propensity", or add exact= columns.')
        if by_screen < by_tree and not self.on_line:
            return _slices(len(queries), SCREEN_QUERIES), Screen.of(self.tree)
        return _slices(len(queries), max(2048, len(queries) // 64)), None

    def work(self, queries: Ints, need: Floats) -> tuple[float, float]:
        """The steps that these queries take in the tree alone, and with the screen.

        A few queries tell by the number of nodes they open: unlike a timing, that is repeatable.
        """
        trial = slice(None, None, max(len(queries) // TRIAL_QUERIES, 1))
        counts, _, n_opened = self.in_tree(self.tree, queries[trial].copy(), need[trial].copy())
        if counts.mean() * len(queries) > MAX_RUNS:
            raise InputError(
                f"So many unequal rows are tied that their matches would take over {MAX_RUNS:,} "
                "entries. Lower tie_tolerance or n_matches, or take logs of skewed covariates."
            )
        n_leaves = np.mean(queries[trial, 2] - queries[trial, 1]) / SLOTS
        per_leaf = len(queries) * SLOTS * (self.points.shape[1] + POINT_OVERHEAD)
        by_screen = float(n_leaves) + NODE_COST * SCREEN_OVERHEAD
        return per_leaf * NODE_COST * n_opened / len(counts), per_leaf * by_screen

    def bounds(self, queries: Ints, screen: Screen | None) -> Floats:
        """What the kernels take as a screen: a row per node, or none, and a column per query."""
        return np.empty((0, 0), dtype=np.float32) if screen is None else screen.bounds(queries)

    def in_tree(
        self, tree: Tree, queries: Ints, need: Floats, screen: Screen | None = None
    ) -> tuple[Ints, Ints, int]:
        """The number of runs that match each query, those runs, and the count of nodes opened."""
        scratch, bounds = self.scratch(), self.bounds(queries, screen)
        counts, parts, done, n_opened = np.empty(len(queries), dtype=np.int64), [], 0, 0
        while done < len(queries):
            runs = np.empty((8 * len(queries) + len(scratch.best), 2), dtype=np.int32)
            asked = queries, need, bounds, done
            done, n_runs, opened = kernels.search_tree(tree, scratch, *asked, counts, runs)
            parts.append(runs[:n_runs].copy())
            n_opened += opened
        return counts, np.concatenate(parts), n_opened

    def _answer(self, queries: Ints, need: Floats) -> tuple[Ints, Ints]:
        if self.on_line or not len(queries):
            return self._along_line(queries, need)
        parts, screen = self.parts(queries, need)
        answers = self.runtime.map(
            lambda part: self.in_tree(self.tree, queries[part], need[part], screen),
            parts,
            "Matching",
        )
        counts, runs, _ = zip(*answers, strict=True)
        return np.concatenate(counts), np.concatenate(runs)

    def _along_line(self, queries: Ints, need: Floats) -> tuple[Ints, Ints]:
        runs, x = np.empty((len(queries), 2), dtype=np.int32), self.points[:, 0].copy()
        limit = self.points[:, 1].copy() if len(self.space.limits) else np.zeros(len(x))

        def answer(part: slice) -> None:
            asked = queries[part], need[part]
            kernels.search_line(x, limit, self.mass, self.tolerance, *asked, runs[part])

        self.runtime.map(answer, _slices(len(queries), 2**13))
        found = runs[:, 0] < runs[:, 1]
        return found.astype(np.int64), runs.compress(found, axis=0)

    @cached_property
    def _most_rules(self) -> int:
        return int(np.bincount(self.space.ruled[0]).max(initial=0))


def require_feasible(n_steps: float, fix: str) -> None:
    """Refuse a search past the limit."""
    if n_steps > MAX_STEPS:
        raise InputError(
            f"Matching so many rows on these columns takes about {n_steps:.1e} comparisons, above "
            f"the limit of {MAX_STEPS:.0e}. {fix}"
        )


def _slices(n: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, n, size)]
