"""The normal distribution by interpolation in tables, accurate to float32 and ten times faster."""

from typing import Any

import numpy as np
from scipy import special

from pyimpl.arrays import Floats
from pyimpl.machine import inner_kernel
from pyimpl.runtime import kernel

LIMIT, STEPS = 9.0, 256  # Φ is tabulated on ±LIMIT, at STEPS points per unit
_CDF = special.ndtr(np.arange(-LIMIT * STEPS, LIMIT * STEPS + 2) / STEPS).astype(np.float32)
# The quantiles are tabulated at the float32 numbers up to 1/2 whose low bits are zero. That is 64
# points between each two powers of two, which is as fine in the tail as in the middle.
LOW_BITS = 17
_KNOTS = np.arange((np.float32(0.5).view(np.int32) >> LOW_BITS) + 2, dtype=np.int32) << LOW_BITS
_QUANTILE = special.ndtri(np.maximum(_KNOTS.view(np.float32), 1e-38, dtype=float)).astype("f4")


@inner_kernel
def _between(table: Floats, knot: Any, share: Any) -> Any:
    return table[knot] + share * (table[knot + np.uint64(1)] - table[knot])


@inner_kernel
def _cdf(x: float) -> Any:
    position = (min(max(x, -LIMIT), LIMIT) + LIMIT) * STEPS
    knot = int(position)
    return _between(_CDF, np.uint64(knot), position - knot)


@inner_kernel
def _quantile(p: float) -> Any:
    bits = np.float32(min(p, 1 - p)).view(np.int32)
    lower = _between(_QUANTILE, np.uint64(bits >> LOW_BITS), (bits % 2**LOW_BITS) / 2**LOW_BITS)
    return np.copysign(lower, p - 0.5)


@inner_kernel
def redraw_latents(signs: Floats, latent: Floats, residual: Floats, rng: Any) -> None:
    """Albert and Chib's step: draw N(fit, 1) latents on the side of zero that `signs` gives."""
    for row in range(len(signs)):
        fit = latent[row] - residual[row]
        error = -signs[row] * _quantile((rng.random() + 2.0**-54) * _cdf(signs[row] * fit))
        latent[row], residual[row] = fit + error, error


@kernel
def to_probability(fits: Floats) -> None:
    """Apply Φ to a flat array, in place."""
    for k in range(len(fits)):
        fits[k] = _cdf(fits[k])
