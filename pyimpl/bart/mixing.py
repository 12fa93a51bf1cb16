"""Whether chains have mixed: the rank-normalised, split diagnostics of Vehtari et al. (2021)."""

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.arrays import Floats


def r_hat(chains: Floats) -> float:
    """The spread of all draws over that within half-chains, in location or else in scale."""
    folded = np.abs(chains - np.median(chains))
    ratios = [_variances(_normal_scores(draws)) for draws in (chains, folded)]
    return max(_root_ratio(pooled, within) for within, pooled in ratios)


def effective_size(chains: Floats) -> float:
    """How many independent draws would locate the bulk of the posterior as well, at most all."""
    scores = _normal_scores(chains)
    within, pooled = _variances(scores)
    if pooled == 0:
        return float(scores.size)
    length = scores.shape[1]
    spectrum = np.abs(np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * length)) ** 2
    covariance = np.fft.irfft(spectrum.mean(axis=0))[:length] / length
    correlation = np.r_[1, 1 - (within - covariance[1:]) / pooled]
    # Geyer's estimate: sums of neighbours, for as long as they are positive, made to decrease.
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1
    return float(scores.size / max(time, 1))


def _normal_scores(chains: Floats) -> Floats:
    """Each half of each chain as a row, with the draws replaced by their normal scores."""
    half = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :half], chains[:, -half:]])
    ranks = pd.Series(halves.ravel()).rank().to_numpy().reshape(halves.shape)
    return np.asarray(special.ndtri((ranks - 3 / 8) / (ranks.size + 1 / 4)))


def _variances(scores: Floats) -> tuple[float, float]:
    """The variance within chains, and the estimate of the whole that also looks across them."""
    pooled = scores.var(axis=1).mean() + scores.mean(axis=1).var(ddof=1)
    return float(scores.var(axis=1, ddof=1).mean()), float(pooled)


def _root_ratio(pooled: float, within: float) -> float:
    if within == 0:
        return np.inf if pooled else 1.0
    return float(np.sqrt(pooled / within))
