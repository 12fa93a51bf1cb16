"""`OLS` through R's `lm` and estimatr."""

from typing import Any

import numpy as np

from pyimpl.data import Data
from pyimpl.ols import OLS, OLSResult
from rbridge.call import RCall
from rbridge.code import Argument, Code, arguments, template, to_r

ARGUMENTS = (Argument("se_type", "variance"),)
CLUSTER_ARGUMENTS = (Argument("se_type", "variance", {"HC0": "CR0", "HC1": "stata", "HC2": "CR2"}),)
TARGETS = {"ATE": Code("1"), "ATT": Code("d"), "ATC": Code("(1 - d)")}


def ols(estimator: OLS, data: Data) -> RCall[OLSResult]:
    arrays: dict[str, Any] = {"y": data.y, "d": data.d, "X": data.X, "weights": data.row_weights}
    settings = to_r(ARGUMENTS, estimator)
    if data.cluster_names:
        arrays["cluster"] = data.clusters[:, 0]
        settings = to_r(CLUSTER_ARGUMENTS, estimator) | {"clusters": Code("cluster")}
    code = template(
        "wrappers/estimatr.R",
        target=TARGETS[estimator.estimand],
        interact=estimator.interact,
        population=estimator.population,
        groups=Code("cluster" if data.cluster_names else "seq_along(y)"),
        arguments=arguments(settings),
    )

    def read(value: Any) -> OLSResult:
        return OLSResult.build(
            estimator,
            data,
            value["coefficients"],
            value["confounded"].astype(int) - 1,
            std_error=value["std_error"].item(),
            df=value["df"].item(),
            population_term=value["population_term"].item(),
            centre=value["centre"],
            _covariance=np.atleast_2d(value["covariance"]),
        )

    return RCall(["estimatr"], code, arrays, read)
