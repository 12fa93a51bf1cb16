"""Awkward tables, of kinds that no estimator was tuned on."""

import numpy as np
import pandas as pd
from scipy import special

from pyimpl import Data

SHAPES = ("wide", "categorical", "tied", "rare")


def table(shape: str, n_rows: int) -> pd.DataFrame:
    """An outcome y, a treatment d whose effect is 1, and covariates.

    wide: 100 numbers. categorical: 8 factors of 2 to 25 levels, and 2 numbers. tied: 6 whole
    numbers from 0 to 3, and a rounded outcome. rare: 10 numbers, and 2% treated.
    """
    random = np.random.default_rng(SHAPES.index(shape))
    n_columns = {"wide": 100, "tied": 6}.get(shape, 10)
    X = random.normal(size=(n_columns, n_rows))
    if shape == "tied":
        X = np.floor(4 * special.ndtr(X))
    frame = pd.DataFrame({f"x{k}": column for k, column in enumerate(X)})
    if shape == "categorical":
        for k, n_levels in enumerate((2, 3, 4, 5, 8, 10, 12, 25), start=2):
            codes = (n_levels * special.ndtr(X[k])).astype(int)
            frame[f"x{k}"] = pd.Categorical.from_codes(codes, [f"c{j:02}" for j in range(n_levels)])
            X[k] = 3 * codes / (n_levels - 1) - 1.5
    index = (X[0] - X[1] + X[2] - X[3]) / 4
    d = random.random(n_rows) < special.expit(index - 4 * (shape == "rare"))
    y = d + 2 * index + np.sin(X[0]) + random.normal(size=n_rows)
    return frame.assign(y=y.round() if shape == "tied" else y, d=d.astype(int))


def as_data(frame: pd.DataFrame) -> Data:
    return Data(frame, outcome="y", treatment="d", covariates=list(frame.columns[:-2]))
