"""Gaps between the arms' distributions of a covariate, and the bootstrap KS test."""

from collections.abc import Sequence

import numpy as np

from pyimpl.arrays import Bools, Floats, Ints
from pyimpl.rstream import RStream
from pyimpl.runtime import kernel

BATCH_DRAWS = 2**16


class Column:
    """A covariate, sorted once."""

    def __init__(self, values: Floats) -> None:
        self.order = np.argsort(values)
        ascending = values[self.order]
        self.is_last = np.append(ascending[1:] != ascending[:-1], True)  # of its equal values
        self.distinct = ascending[self.is_last]
        self.origin = ascending[len(values) // 2]
        self.centred = values - self.origin

    def gaps(self, counts: Floats, are_whole: bool) -> dict[str, float]:
        """The eQQ and eCDF statistics, given how often each arm holds each row."""
        running = counts.take(self.order, axis=1).cumsum(axis=1).compress(self.is_last, axis=1)
        is_held = np.diff(running, prepend=0).any(axis=0)
        values, running = self.distinct[is_held], running.compress(is_held, axis=1)
        sizes = running[:, -1]
        shares = running / sizes[:, None]
        ecdf = np.abs(shares[0] - shares[1])
        if are_whole and sizes[0] != sizes[1]:  # thin the larger arm to the smaller's size
            n = int(sizes.min())
            places, lengths = [np.floor(np.linspace(1, size, n)) for size in sizes], np.ones(n)
        else:
            running = running if are_whole else shares
            ends = np.unique(running)
            ends = ends[np.diff(ends, prepend=0) > 1e-14]
            places, lengths = [ends, ends], np.diff(ends, prepend=0)
        first, second = (values[np.searchsorted(*arm)] for arm in zip(running, places, strict=True))
        eqq = np.abs(first - second)
        return {
            "eqq_mean": float(np.average(eqq, weights=lengths)),
            "eqq_median": _median(eqq, lengths),
            "eqq_max": eqq.max(),
            "ecdf_mean": ecdf.mean(),
            "ecdf_median": float(np.median(ecdf)),
            "ks": ecdf.max(),
        }


def ks_p_values(
    columns: Sequence[Column],
    observed: Floats,
    arms: Sequence[Ints],
    n_bootstrap: int,
    stream: RStream,
) -> Floats:
    """The share of resamples of the pooled `arms` whose KS statistic reaches the observed one.

    Unlike the classical test, this one holds with ties (Abadie 2002). Its draws are R's.
    """
    rows, pool = np.unique(np.concatenate(arms), return_inverse=True)
    orders, lasts = np.empty((len(columns), len(rows)), dtype=np.uint32), []
    for order, column in zip(orders, columns, strict=True):
        values = column.centred[rows]
        order[:] = np.argsort(values)
        lasts.append(np.append(np.diff(values[order]) != 0, True))
    layout = pool.astype(np.uint32), len(arms[0]), orders, np.array(lasts)
    reached, batch = np.zeros(len(columns)), max(BATCH_DRAWS // len(pool), 1)
    for done in range(0, n_bootstrap, batch):
        draws = stream.sample(len(pool), min(batch, n_bootstrap - done) * len(pool), replace=True)
        statistics = _resampled(draws.reshape(-1, len(pool)), *layout)
        reached += (statistics >= observed - 2.0**-26).sum(axis=0)
    return reached / n_bootstrap


@kernel
def _resampled(draws: Ints, pool: Ints, n_first: int, orders: Ints, is_last: Bools) -> Floats:
    n_second = len(pool) - n_first
    statistics = np.empty((len(draws), len(orders)))
    steps = np.empty(orders.shape[1], dtype=np.int64)  # of the eCDFs' gap, in whole numbers
    for b in range(len(draws)):
        for row in range(len(steps)):
            steps[row] = 0
        for i in range(len(pool)):
            steps[pool[np.uint64(draws[b, i])]] += n_second if i < n_first else -n_first
        for k in range(len(orders)):
            gap = widest = 0
            for i in range(len(steps)):
                gap += steps[orders[k, i]]
                widest = max(widest, abs(gap) * is_last[k, i])
            statistics[b, k] = widest / (n_first * n_second)
    return statistics


def _median(values: Floats, lengths: Floats) -> float:
    order = np.argsort(values)
    running = np.cumsum(lengths[order])
    middle = [(running < running[-1] / 2).sum(), (running <= running[-1] / 2).sum()]
    return float(values[order[middle]].mean())
