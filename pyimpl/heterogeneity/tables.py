"""Tables of estimates."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.arrays import Floats, Ints
from pyimpl.result import critical_value


def effect_table(
    estimate: Floats, std_error: Floats | None, level: float = 0.95, df: Floats | float = math.inf
) -> pd.DataFrame:
    """Estimates with intervals, or alone where there is no standard error."""
    table, critical = pd.DataFrame({"estimate": estimate}), np.vectorize(critical_value)(level, df)
    if std_error is not None:
        half_width = critical * std_error
        table["std_error"] = std_error
        table["conf_low"], table["conf_high"] = estimate - half_width, estimate + half_width
    return table


def inference_table(
    estimate: Floats,
    std_error: Floats,
    level: float,
    df: Floats | float = math.inf,
    *,
    one_sided: bool = False,
) -> pd.DataFrame:
    """`effect_table` with a test of zero: against any other value, or against a positive one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(estimate == 0, 0, estimate / std_error)
    p_value = special.stdtr(df, -statistic) if one_sided else 2 * special.stdtr(df, -abs(statistic))
    table = effect_table(estimate, std_error, level, df)
    table.insert(2, "statistic", statistic)
    table.insert(3, "p_value", p_value)
    return table


def group_table(codes: Ints, labels: "pd.Index[Any]", effects: pd.DataFrame) -> pd.DataFrame:
    """`effects`, a row per group, with each group's label and size."""
    effects.insert(0, "n_obs", np.bincount(codes))
    return effects.set_axis(labels)
