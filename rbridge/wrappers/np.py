"""`KernelRegression` and the `Smoother` learner through R's np."""

from typing import Any

from pyimpl.data import Data
from pyimpl.learners.smoother import Smoother
from pyimpl.weighting.kernel import KernelRegression, KernelResult
from rbridge.call import RCall
from rbridge.code import Code, arguments, definitions, literal
from rbridge.learners import Twin
from rbridge.wrappers.working_models import Script, fields

TARGETS = {"ATE": Code("rep(1, length(d))"), "ATT": Code("d"), "ATC": Code("1 - d")}


def kernel_regression(
    estimator: KernelRegression, data: Data, *, predictions: Any = None, bandwidths: Any = None
) -> RCall[KernelResult]:
    script, choice = Script.of(estimator, data, predictions), "bandwidths[, k]"
    if bandwidths is None:
        choice = f"np_bandwidths(X, y, {literal(estimator.bandwidth)})"
    else:
        script.arrays["bandwidths"] = estimator.labelled(data, bandwidths).to_numpy()
    settings = {
        "target": TARGETS[estimator.estimand],
        "arms": estimator.arms,
        "choose": Code(f"function(X, y, k) {choice}"),
        "bias_adjust": estimator.bias_adjust,
    }
    fit = f"fit <- by_np(y, d, X, models, cluster, {arguments(settings)})"
    code = script.code(f"{fit}\nc(fit, described(models), n_obs = length(y))", "wrappers/np.R")

    def read(value: Any) -> KernelResult:
        return KernelResult.build(
            estimator,
            data,
            clip=0.0,
            cautions=estimator.cautions(data),
            bandwidths=estimator.labelled(data, value["bandwidths"]),
            outcome_weights=value["weights"],
            **fields(value, predictions),
        )

    packages = list(dict.fromkeys([*script.packages, "np", "numDeriv"]))
    return RCall(packages, code, script.arrays, read)


def smoother(learner: Smoother, binary: bool) -> Twin:
    """np's searches start from random points, so only a fixed bandwidth is exact."""
    built = f"""features <- function(task) as.matrix(task$data(cols = task$feature_names))
custom_learner({literal(binary)}, function(task) {{
  y <- as.double({'task$truth() == "1"' if binary else "task$truth()"})
  bandwidths <- np_bandwidths(features(task), y, {literal(learner.bandwidth)})
  list(X = features(task), y = y, bandwidths = bandwidths)
}}, function(model, task, settings) {{
  np_smooth(model$X, model$y, model$bandwidths, features(task))$means
}})"""
    needed = definitions("wrappers/np.R", f"{built} np_sums(")
    code = Code("\n".join(["local({", *needed, built, "})"]))
    return Twin(code, ("np",), exact=learner.bandwidth is not None)
