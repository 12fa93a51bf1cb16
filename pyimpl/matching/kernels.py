"""The neighbour search, compiled. It finds points: the distinct rows of each arm and cell.

A query is (its own point, the first point of its pool, the end of its pool). Its radius is the
squared distance at which the pool's mass reaches its `need`, and its matches are all the points
within `tolerance` of that radius. They are reported as runs of consecutive points.
"""

from typing import NamedTuple

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.machine import bare_kernel, inner_kernel
from pyimpl.matching.lanes import CALIPER, SLOTS, at_most, box_distances, first_bit
from pyimpl.matching.tree import BITS, Tree

FAR = 1e300


class Scratch(NamedTuple):
    """One thread's working memory."""

    x: Floats
    bounds: Floats  # for each level, the distances to the open node's slots
    pending: Ints  # and the mask of those not yet visited
    read: Ints  # (leaf, mask of its candidates) for each leaf that has any
    distances: Floats  # and the distances to its slots
    best: Floats  # (distance, mass) of the nearest points, in a heap with the farthest first


class Found(NamedTuple):
    """How far a query has come. While it is still `lacking` mass, its radius is `FAR`."""

    n_read: int
    n_best: int
    lacking: float
    radius: float


@inner_kernel
def _nearest_slot(distances: Floats, mask: int) -> int:
    best, least = 0, np.inf
    while mask:
        slot = first_bit(mask)
        best, least = slot if distances[slot] < least else best, min(distances[slot], least)
        mask &= mask - 1
    return best


@inner_kernel
def _push(heap: Floats, size: int, distance: float, mass: float) -> None:
    while size and heap[(size - 1) // 2, 0] < distance:
        parent = (size - 1) // 2
        heap[size, 0], heap[size, 1], size = heap[parent, 0], heap[parent, 1], parent
    heap[size, 0], heap[size, 1] = distance, mass


@inner_kernel
def _pop(heap: Floats, last: int) -> None:
    at = 0
    while 2 * at + 1 < last:
        child = 2 * at + 1 + (heap[2 * at + 2, 0] > heap[2 * at + 1, 0])
        if heap[child, 0] <= heap[last, 0]:
            break
        heap[at, 0], heap[at, 1], at = heap[child, 0], heap[child, 1], child
    heap[at, 0], heap[at, 1] = heap[last, 0], heap[last, 1]


@inner_kernel
def _admit(tree: Tree, scratch: Scratch, found: Found, leaf: int, mask: int) -> Found:
    """Take in the slots in `mask` of a leaf whose distances have just been written."""
    n_read, n_best, lacking, radius = found
    distances, best = scratch.distances[n_read], scratch.best
    mask &= at_most(distances, radius + tree.tolerance) & tree.alive[tree.levels[0] + leaf]
    scratch.read[n_read, 0], scratch.read[n_read, 1] = leaf, mask
    n_read += mask != 0
    mask &= at_most(distances, radius)
    while mask:
        slot = _nearest_slot(distances, mask)
        mass = tree.mass[leaf * SLOTS + slot]
        _push(best, n_best, distances[slot], mass)
        n_best, lacking = n_best + 1, lacking - mass
        while n_best > 1 and lacking + best[0, 1] <= 0:
            n_best, lacking = n_best - 1, lacking + best[0, 1]
            _pop(best, n_best)
        radius = best[0, 0] if lacking <= 0 else FAR
        mask &= at_most(distances, radius) & ~(1 << slot)
    return Found(n_read, n_best, lacking, radius)


@inner_kernel
def _write_runs(scratch: Scratch, n_read: int, reach: float, runs: Ints) -> int:
    n_runs = 0
    for i in range(n_read):
        first, mask = SLOTS * scratch.read[i, 0], scratch.read[i, 1]
        mask &= at_most(scratch.distances[i], reach)
        while mask:
            carried = mask + (mask & -mask)  # the carry stops just past the lowest run of bits
            start, end = first + first_bit(mask), first + first_bit(carried)
            mask &= carried
            if n_runs and runs[n_runs - 1, 1] == start:
                runs[n_runs - 1, 1] = end
            elif n_runs and runs[n_runs - 1, 0] == end:
                runs[n_runs - 1, 0] = start
            else:
                runs[n_runs, 0], runs[n_runs, 1] = start, end
                n_runs += 1
    return n_runs


@inner_kernel
def nearest(
    tree: Tree, scratch: Scratch, query: Ints, need: float, screen: Floats, runs: Ints
) -> tuple[int, int]:
    """Write a query's matches into `runs`; return the numbers of runs and of nodes opened.

    `screen`, unless empty, has a further lower bound on the distance to each node.
    """
    point, low, last, x = query[0], query[1], query[2] - 1, scratch.x
    for k in range(len(x)):
        x[k] = tree.lows[tree.levels[0] + point // SLOTS, k, point % SLOTS]
    found = Found(0, 0, need, FAR)
    rules = range(tree.ruled_start[point], tree.ruled_start[point + 1])
    for rule in rules:  # each set distance is read as a leaf of one point
        other = tree.ruled[rule]
        if low <= other <= last:
            scratch.distances[found.n_read, other % SLOTS] = tree.ruled_distance[rule]
            found = _admit(tree, scratch, found, other // SLOTS, 1 << other % SLOTS)

    top = n_opened = 0
    while low >> BITS * (top + 1) < last >> BITS * (top + 1):
        top += 1
    level, node = top, low >> BITS * (top + 1)
    while level <= top and low <= last:
        at, first = tree.levels[level] + node, node * SLOTS
        start = max((low >> BITS * level) - first, 0)
        end = min((last >> BITS * level) - first + 1, SLOTS)
        in_pool, n_opened = (1 << end) - (1 << start), n_opened + 1
        if level:
            bounds = scratch.bounds[level]
            box_distances(tree.lows[at], tree.highs[at], x, tree.stretch, bounds)
            for slot in range(start, end if len(screen) else 0):
                bounds[slot] = max(bounds[slot], screen[tree.levels[level - 1] + first + slot])
            scratch.pending[level] = in_pool & tree.alive[at]
        else:
            points = tree.lows[at]
            box_distances(points, points, x, tree.stretch, scratch.distances[found.n_read])
            for rule in rules:
                if tree.ruled[rule] // SLOTS == node:
                    in_pool &= ~(1 << tree.ruled[rule] % SLOTS)
            found = _admit(tree, scratch, found, node, in_pool)
            level, node = 1, node // SLOTS
        while level <= top:  # on to the nearest slot within reach, or back up
            bounds = scratch.bounds[level]
            pending = scratch.pending[level] & at_most(bounds, found.radius + tree.tolerance)
            if pending:
                slot = _nearest_slot(bounds, pending)
                scratch.pending[level] = pending & ~(1 << slot)
                level, node = level - 1, node * SLOTS + slot
                break
            level, node = level + 1, node // SLOTS
    n_read = found.n_read if found.radius < FAR else 0
    return _write_runs(scratch, n_read, found.radius + tree.tolerance, runs), n_opened


@bare_kernel
def search_tree(
    tree: Tree,
    scratch: Scratch,
    queries: Ints,
    need: Floats,
    screen: Floats,
    done: int,
    counts: Ints,
    runs: Ints,
) -> tuple[int, int, int]:
    """Write the `counts` runs of each query not yet `done`, while `runs` is sure to have room.

    Returns the numbers of queries now done, runs written and nodes opened.
    """
    n_runs = n_opened = 0
    for q in range(done, len(queries)):
        if n_runs + queries[q, 2] - queries[q, 1] > len(runs):
            return q, n_runs, n_opened
        counts[q], opened = nearest(tree, scratch, queries[q], need[q], screen[:, q], runs[n_runs:])
        n_runs, n_opened = n_runs + counts[q], n_opened + opened
    return len(queries), n_runs, n_opened


@inner_kernel
def _is_tied(x: Floats, limit: Floats, j: int, tie: tuple[float, float, float, int, int]) -> bool:
    centre, limit_centre, reach, low, high = tie
    return bool(
        low <= j < high
        and (x[j] - centre) ** 2 <= reach
        and abs(limit[j] - limit_centre) <= CALIPER
    )


@bare_kernel
def search_line(
    x: Floats,
    limit: Floats,
    mass: Floats,
    tolerance: float,
    queries: Ints,
    need: Floats,
    runs: Ints,
) -> None:
    """The search on one sorted coordinate, where the matches of a query are a single run."""
    last = 0
    for q in range(len(queries)):
        point, low, high = queries[q, 0], queries[q, 1], queries[q, 2]
        centre, limit_centre = x[point], limit[point]
        # Queries come sorted, so most fall just after the last one.
        is_near = low < last < high - 7 and x[last - 1] < centre <= x[last + 7]
        left, right = (last, last + 7) if is_near else (low, high)
        while left < right:
            middle = (left + right) // 2
            left, right = (middle + 1, right) if x[middle] < centre else (left, middle)
        lacking, radius, last = need[q], 0.0, left
        while lacking > 8 and low + 4 <= left and right <= high - 4:
            # While four more points on each side would not do, the nearer four are all needed.
            j, k = left - 4, right + 3
            lower = mass[j] + mass[j + 1] + mass[j + 2] + mass[j + 3]
            upper = mass[k] + mass[k - 1] + mass[k - 2] + mass[k - 3]
            farthest = max(abs(limit[j] - limit_centre), abs(limit[k] - limit_centre))
            if lower + upper >= lacking or farthest > CALIPER:
                break
            is_lower = centre - x[j] <= x[k] - centre
            lacking -= lower if is_lower else upper
            left, right = (j, right) if is_lower else (left, k + 1)
        while lacking > 0:
            below = above = np.inf
            if left > low and abs(limit[left - 1] - limit_centre) <= CALIPER:
                below = (x[left - 1] - centre) ** 2
            if right < high and abs(limit[right] - limit_centre) <= CALIPER:
                above = (x[right] - centre) ** 2
            radius = min(below, above)
            if radius == np.inf:
                left = right
                break
            lacking -= mass[left - 1 if below <= above else right]
            left, right = (left - 1, right) if below <= above else (left, right + 1)
        tie = centre, limit_centre, radius + tolerance, low, high
        for side in range(2 if left < right else 0):  # gallop outwards over the ties
            edge, direction = (right - 1, 1) if side else (left, -1)
            likely = runs[q - 1, side] - 4 * direction if q else edge  # just inside the last run
            if (likely - edge) * direction > 0 and _is_tied(x, limit, likely, tie):
                edge = likely
            step, growing = 1, True
            while step:
                tied = _is_tied(x, limit, edge + direction * step, tie)
                edge, growing = edge + direction * step * tied, growing and tied
                step = step * 2 if growing else step // 2
            left, right = (left, edge + 1) if side else (edge, right)
        runs[q, 0], runs[q, 1] = left, right
