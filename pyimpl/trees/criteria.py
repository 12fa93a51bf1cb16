"""What a node's rows contribute to a split, and the search for the best cut of one column.

Every tree here maximises the fall in the weighted sum of squares of a response,
S² W / (W_left W_right), where S is the left child's sum of the centred response. On a 0/1
response that is the Gini criterion. A causal tree's response is each row's influence on the
node's treatment effect.
"""

from typing import NamedTuple

import numpy as np

from pyimpl.arrays import Floats, Ints
from pyimpl.machine import inner_kernel
from pyimpl.trees.lanes import add_row

# The terms of a row. The first two do when a row's weight is how often it was drawn.
WEIGHT, RESPONSE, COUNT, LOW, DOSE, DOSE_SQUARED = range(6)
NARROW, WIDE = 2, 8

# A later cut must win by more than rounding, so that ties break alike in any units.
TIE = 1 + 1e-10


class Summary(NamedTuple):
    """A node's totals. `value` is its mean outcome or its effect, and `mean` its mean response."""

    value: float
    weight: float
    size: float
    mean: float
    squares: float
    n_low: float
    dose_squares: float


@inner_kernel
def outcome_terms(rows: Ints, y: Floats, weights: Floats, terms: Floats, width: int) -> Summary:
    """Write the terms of a regression split."""
    origin = y[rows[0]]  # keeps the sums small, and exactly zero in a pure node
    weight = total = squares = 0.0
    for i in range(len(rows)):
        w, response = weights[rows[i]], y[rows[i]] - origin
        terms[width * i + WEIGHT] = w
        terms[width * i + RESPONSE] = w * response
        if width == WIDE:
            terms[width * i + COUNT] = 1.0
        weight += w
        total += w * response
        squares += w * response**2
    mean = total / weight
    count = weight if width == NARROW else float(len(rows))
    return Summary(origin + mean, weight, count, mean, squares - total * mean, 0.0, 0.0)


@inner_kernel
def effect_terms(rows: Ints, y: Floats, d: Floats, weights: Floats, terms: Floats) -> Summary:
    """Write the terms of a causal split: (d - d̄) times the residual of y regressed on d."""
    y_origin, d_origin = y[rows[0]], d[rows[0]]
    weight = y_sum = d_sum = dy_sum = dd_sum = 0.0
    for i in range(len(rows)):
        w, outcome, dose = weights[rows[i]], y[rows[i]] - y_origin, d[rows[i]] - d_origin
        terms[WIDE * i + WEIGHT], terms[WIDE * i + RESPONSE] = w, outcome
        terms[WIDE * i + DOSE] = dose
        weight += w
        y_sum += w * outcome
        d_sum += w * dose
        dy_sum += w * dose * outcome
        dd_sum += w * dose**2
    y_mean, d_mean = y_sum / weight, d_sum / weight
    dose_squares = dd_sum - d_sum * d_mean
    effect = (dy_sum - d_sum * y_mean) / dose_squares if dose_squares > 0 else 0.0
    n_low = squares = 0.0
    for i in range(len(rows)):
        at = WIDE * i
        w, dose = terms[at + WEIGHT], terms[at + DOSE] - d_mean
        influence = dose * (terms[at + RESPONSE] - y_mean - effect * dose)
        terms[at + RESPONSE], terms[at + COUNT], terms[at + LOW] = w * influence, 1.0, dose < 0
        terms[at + DOSE], terms[at + DOSE_SQUARED] = w * dose, w * dose**2
        n_low += dose < 0
        squares += w * influence**2
    return Summary(effect, weight, float(len(rows)), 0.0, squares, n_low, dose_squares)


@inner_kernel
def best_narrow_cut(
    slots: Ints,
    n_slots: int,
    terms: Floats,
    sums: Floats,
    node: Summary,
    min_child: float,
    best: float,
) -> tuple[float, int]:
    """The gain that beats `best` and the last slot on its left, or -1. Leaves `sums` at zero."""
    _sum_by_slot(slots, n_slots, terms, sums, NARROW)
    cut = -1
    weight = total = 0.0
    for slot in range(n_slots):
        weight += sums[NARROW * slot + WEIGHT]
        total += sums[NARROW * slot + RESPONSE]
        sums[NARROW * slot + WEIGHT] = sums[NARROW * slot + RESPONSE] = 0.0
        excess, balance = (total - weight * node.mean) ** 2, weight * (node.weight - weight)
        gain = excess / balance if min(weight, node.weight - weight) >= min_child else -np.inf
        cut = slot if gain > best else cut
        best = max(best, TIE * gain)
    return best, cut


@inner_kernel
def best_wide_cut(
    slots: Ints,
    n_slots: int,
    terms: Floats,
    sums: Floats,
    node: Summary,
    min_child: float,
    min_share: float,
    best: float,
) -> tuple[float, int]:
    """As `best_narrow_cut`, with counts apart from weights, and balance in the treatment.

    Each child of a causal node needs `min_child` rows on either side of the node's mean
    treatment, and `min_share` of the node's sum of squares of the treatment.
    """
    _sum_by_slot(slots, n_slots, terms, sums, WIDE)
    cut = -1
    weight = total = count = n_low = dose = dose_squared = 0.0
    for slot in range(n_slots):
        at = WIDE * slot
        weight += sums[at + WEIGHT]
        total += sums[at + RESPONSE]
        count += sums[at + COUNT]
        n_low += sums[at + LOW]
        dose += sums[at + DOSE]
        dose_squared += sums[at + DOSE_SQUARED]
        for term in range(WIDE):
            sums[at + term] = 0.0
        rest = node.weight - weight
        excess, balance = (total - weight * node.mean) ** 2, weight * rest
        if excess <= best * balance or min(count, node.size - count) < min_child or rest <= 0:
            continue
        if node.dose_squares > 0:
            n_high, other_low = count - n_low, node.n_low - n_low
            fewest = min(min(n_low, n_high), min(other_low, node.size - count - other_low))
            left = dose_squared - dose**2 / weight
            right = node.dose_squares - dose_squared - dose**2 / rest
            if fewest < min_child or min(left, right) < min_share * node.dose_squares:
                continue
        best, cut = TIE * excess / balance, slot
    return best, cut


@inner_kernel
def _sum_by_slot(slots: Ints, n_slots: int, terms: Floats, sums: Floats, width: int) -> None:
    if 16 * n_slots > len(slots):
        for i in range(len(slots)):
            add_row(sums, slots[i], terms, i, width)
        return
    # With few slots each addition would wait for the last, so rows take turns among four copies.
    for i in range(len(slots)):
        add_row(sums, slots[i] + (i & 3) * n_slots, terms, i, width)
    for slot in range(3 * n_slots - 1, -1, -1):
        add_row(sums, slot, sums, slot + n_slots, width)
    for k in range(width * n_slots, 4 * width * n_slots):
        sums[k] = 0.0
