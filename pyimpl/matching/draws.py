"""Matching with ties broken at random, with or without replacement: one row after another."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.machine import bare_kernel
from pyimpl.matching.kernels import Scratch, nearest
from pyimpl.matching.lanes import SLOTS
from pyimpl.matching.sets import MatchSets, offsets
from pyimpl.matching.tree import Tree, select
from pyimpl.rstream import RStream

if TYPE_CHECKING:
    from pyimpl.matching.search import Index

# R strikes random places off the list of n tied rows until few enough are left, which takes about
# n log n uniforms. In a larger group than this, the rows are picked directly, with equal chances.
MAX_STRIKING_ROWS = 50_000


class Members(NamedTuple):
    """The rows of point p that are still free are `rows[start[p] : start[p] + mass[p]]`."""

    rows: Ints
    start: Ints
    point_of: Ints
    place_of: Ints
    runs: Ints  # working memory from here on
    listed: Ints
    keys: Floats
    struck: Ints


def draw(index: "Index", rows: Ints, sizes: Ints, stretch: Floats | None = None) -> MatchSets:
    """Exactly `sizes` matches in the other arm for each of `rows`."""
    space, tree, n = index.space, index.tree, len(index.point_of)
    tree = tree._replace(mass=tree.mass.copy(), alive=tree.alive.copy())
    tree = tree if stretch is None else tree._replace(stretch=stretch)
    by_point, place_of = np.argsort(index.point_of, kind="stable"), np.empty(n, dtype=np.int64)
    place_of[by_point] = np.arange(n)
    members = Members(
        by_point,
        offsets(np.bincount(index.point_of)),
        index.point_of,
        place_of,
        np.empty((n, 2), dtype=np.int32),
        np.empty(n, dtype=np.int64),
        np.empty(n),
        np.empty(n, dtype=np.int8),
    )
    state, stream = (tree, index.scratch(), members), RStream.seeded(space.spec.seed)
    queries = index.queries(rows, ~space.treated[rows])
    chosen = np.full((len(rows), sizes.max()), -1)
    rules = space.spec.replacement, bool(np.bincount(space.groups).max() <= MAX_STRIKING_ROWS)
    parts, screen = index.parts(queries, sizes * 1.0)

    def draw_part(part: slice) -> None:
        asked = queries[part], sizes[part], index.bounds(queries[part], screen)
        done, supply = 0, 1024
        while done < len(asked[0]):
            done, used = _draw(*state, *asked, done, stream.peek(supply), *rules, chosen[part])
            stream.uniforms(used)
            supply *= 1 if used and supply > 2**15 else 2
        if screen is not None:
            taken = index.point_of[chosen[part][chosen[part] >= 0]]
            screen.remove(taken[tree.mass[taken] == 0])

    index.runtime.collect(
        map(draw_part, parts), len(parts), "Matching" if stretch is None else None
    )
    unit, place = np.nonzero(chosen >= 0)
    return MatchSets.from_pairs(rows[unit], chosen[unit, place], space.weights)


@bare_kernel
def _draw(
    tree: Tree,
    scratch: Scratch,
    members: Members,
    queries: Ints,
    sizes: Ints,
    screen: Floats,
    done: int,
    uniforms: Floats,
    replacement: bool,
    by_striking: bool,
    chosen: Ints,
) -> tuple[int, int]:
    """Fill `chosen` until the uniforms run out; return the queries done and the uniforms used."""
    used = 0
    for q in range(done, len(queries)):
        n_runs, _ = nearest(tree, scratch, queries[q], float(sizes[q]), screen[:, q], members.runs)
        if n_runs == 0:
            continue
        runs, taken, n_tied = members.runs[:n_runs], chosen[q, : sizes[q]], 0
        for run in range(n_runs):
            for mass in tree.mass[runs[run, 0] : runs[run, 1]]:
                n_tied += int(mass)
        if by_striking:
            spent = _strike(tree, members, runs, n_tied, uniforms[used:], taken)
        else:
            spent = _pick(tree, members, runs, n_tied, uniforms[used:], taken)
        if spent < 0:
            return q, used
        used += spent
        for row in taken:
            point = members.point_of[row]
            tree.mass[point] += replacement
            for start in tree.levels[: len(tree.levels) if tree.mass[point] == 0 else 0]:
                tree.alive[start + point // SLOTS] &= ~(1 << point % SLOTS)
                point //= SLOTS
                if tree.alive[start + point]:
                    break
    return len(queries), used


@bare_kernel
def _strike(
    tree: Tree, members: Members, runs: Ints, n_tied: int, uniforms: Floats, taken: Ints
) -> int:
    """Take the rows that R takes. Returns the uniforms used, or -1 if it needs more."""
    struck, left, used = members.struck, n_tied, 0
    for place in range(n_tied):
        struck[place] = 0
    while left > len(taken):
        if used == len(uniforms):
            return -1
        place = int(n_tied * uniforms[used])
        left, used = left - 1 + struck[place], used + 1
        struck[place] = 1
    place = 0
    for run in range(len(runs)):
        for point in range(runs[run, 0], runs[run, 1]):
            for k in range(members.start[point], members.start[point] + int(tree.mass[point])):
                members.keys[place] = members.listed[place] = members.rows[k]
                place += 1
    settled = m = 0
    for place in range(n_tied):
        if not struck[place]:  # R's list is in row order
            select(members.keys, members.listed, settled, n_tied, place)
            taken[m], settled, m = members.listed[place], place + 1, m + 1
            _take(tree, members, members.listed[place])
    return used


@bare_kernel
def _pick(
    tree: Tree, members: Members, runs: Ints, n_tied: int, uniforms: Floats, taken: Ints
) -> int:
    """Take rows with one uniform each. Returns the uniforms used, or -1 if it needs more."""
    if len(uniforms) < len(taken):
        return -1
    for m in range(len(taken)):
        place, run, point = int((n_tied - m) * uniforms[m]), 0, runs[0, 0]
        while place >= int(tree.mass[point]):
            place, point = place - int(tree.mass[point]), point + 1
            if point == runs[run, 1]:
                run, point = run + 1, runs[run + 1, 0]
        taken[m] = members.rows[members.start[point] + place]
        _take(tree, members, taken[m])
    return len(taken)


@bare_kernel
def _take(tree: Tree, members: Members, row: int) -> None:
    """Move a row just past its point's free rows, where adding to the mass puts it back."""
    point = members.point_of[row]
    tree.mass[point] -= 1
    place, last = members.place_of[row], members.start[point] + int(tree.mass[point])
    other = members.rows[last]
    members.rows[place], members.rows[last] = other, row
    members.place_of[other], members.place_of[row] = place, last
