"""`TMLE` through R's tmle, which is handed predictions from `glm` or mlr3."""

from typing import Any

import numpy as np

from pyimpl.data import Data
from pyimpl.weighting import TMLE, TMLEResult
from rbridge.call import RCall
from rbridge.code import arguments
from rbridge.wrappers.working_models import Script, fields

UNEQUAL_CLUSTERS = (
    "tmle averages influence values within clusters, though its estimate is a mean of rows. "
    "With clusters of unequal size, its standard error is that of another estimate."
)


def tmle(estimator: TMLE, data: Data, *, predictions: Any = None) -> RCall[TMLEResult]:
    script, clip = Script.of(estimator, data, predictions), estimator.clip_on(data)
    settings: dict[str, Any] = {"gbound": clip, "target.gwt": estimator.weighted}
    function, cautions = "by_glm", []
    if estimator.estimand == "ATE":
        function = "by_tmle"
        script.packages.append("tmle")
        if data.cluster_names and np.ptp(np.bincount(data.clusters[:, 0])):
            cautions.append(UNEQUAL_CLUSTERS)
    else:
        settings["shown"] = int(estimator.estimand == "ATT")
    fit = f"fit <- {function}(y, d, models, weights, cluster, {arguments(settings)})"
    code = script.code(f"{fit}\nc(fit, described(models), n_obs = length(y))", "wrappers/tmle.R")

    def read(value: Any) -> TMLEResult:
        own = {"clip": clip, "targeted": value["targeted"], "cautions": cautions}
        return TMLEResult.build(estimator, data, **own, **fields(value, predictions))

    return RCall(list(dict.fromkeys(script.packages)), code, script.arrays, read)
