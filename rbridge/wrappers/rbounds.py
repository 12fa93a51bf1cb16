"""Rosenbaum bounds through R's rbounds."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from pyimpl.data import is_binary
from pyimpl.diagnostics.inputs import GAMMA, require_pairs
from pyimpl.errors import EstimationWarning
from pyimpl.options import Positive, conform
from rbridge.call import evaluate
from rbridge.code import template

BINARY = (
    "binarysens leaves the observed count out of its tail, so its p-values are too small, and it "
    "tests in whichever direction the data point."
)
ZEROS = "At gamma = 1, hlsens drops the pairs with equal outcomes, which biases its estimate."


def rosenbaum_bounds(
    treated: Any,
    control: Any,
    gamma: Any = GAMMA,
    *,
    precision: float | None = None,
    timeout: float | None = None,
) -> pd.DataFrame:
    """`pyimpl.diagnostics.rosenbaum_bounds`, by R, which rounds p-values to four or five places.

    R finds the estimates in steps of `precision`; by default a 1,000th of the differences' range.
    """
    outcomes, levels = require_pairs(treated, control, gamma)
    step = (
        conform(precision, Positive | None, "precision") or np.ptp(outcomes[0] - outcomes[1]) / 1e3
    )
    if binary := is_binary(outcomes):
        warnings.warn(BINARY, EstimationWarning, stacklevel=2)
    elif 1 in levels and (outcomes[0] == outcomes[1]).any():
        warnings.warn(ZEROS, EstimationWarning, stacklevel=2)
    code = template("wrappers/rbounds.R", binary=binary)
    arrays = {
        "treated": outcomes[0],
        "control": outcomes[1],
        "gamma": levels,
        "precision": step or 1,
    }
    values = evaluate(code, arrays, ["rbounds"], timeout=timeout).value
    columns = ["p_low", "p_high", "estimate_low", "estimate_high"][: values.shape[1]]
    return pd.DataFrame(values, index=pd.Index(levels, name="gamma"), columns=columns)
