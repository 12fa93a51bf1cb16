"""`DifferenceInMeans` through R's estimatr."""

from typing import Any

from pyimpl.data import Data
from pyimpl.difference import DifferenceInMeans, DifferenceResult
from rbridge.call import RCall


def difference_in_means(estimator: DifferenceInMeans, data: Data) -> RCall[DifferenceResult]:
    design: dict[str, Any] = {} if data.weights is None else {"weights": data.weights}
    if data.cluster_names:
        design["clusters"] = data.clusters[:, 0]
    # difference_in_means refuses clusters that hold both arms. For the others it calls lm_robust.
    function = "lm_robust" if data.cluster_names else "difference_in_means"
    settings = "".join(f", {name} = {name}" for name in design)
    code = f"""fit <- estimatr::{function}(I(y - y[1]) ~ d{settings})
lapply(fit[c("coefficients", "std.error", "df", "nobs")], tail, 1)"""

    def read(value: Any) -> DifferenceResult:
        return DifferenceResult(
            estimator=estimator,
            data=data,
            estimate=value["coefficients"].item(),
            std_error=value["std.error"].item(),
            df=value["df"].item(),
        )

    return RCall(["estimatr"], code, {"y": data.y, "d": data.d, **design}, read)
