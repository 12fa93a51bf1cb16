"""`DoubleSelection` through R's hdm."""

from typing import Any

from pyimpl.data import Data
from pyimpl.double_selection import DoubleSelection, DoubleSelectionResult
from rbridge.call import RCall
from rbridge.code import template


def double_selection(estimator: DoubleSelection, data: Data) -> RCall[DoubleSelectionResult]:
    def read(value: Any) -> DoubleSelectionResult:
        return DoubleSelectionResult.build(
            data,
            value["selected"] == 1,
            bool(value["identified"].item()),
            estimator=estimator,
            estimate=value["estimate"].item(),
            std_error=value["std_error"].item(),
        )

    arrays = {"y": data.y, "d": data.d, "X": data.X, "keep": estimator.kept_columns(data)}
    return RCall(["hdm"], template("wrappers/hdm.R", penalty=estimator.penalty_scale), arrays, read)
