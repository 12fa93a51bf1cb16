"""`CausalForest` through R's grf."""

from dataclasses import replace
from typing import Any

from pyimpl.causal_forest.forest import CausalForest, CausalForestResult
from pyimpl.data import Data
from pyimpl.estimator import require_per_row
from rbridge.call import RCall
from rbridge.code import Argument, Code, arguments, set_seed, template, to_r

ARGUMENTS = (
    Argument("num.trees", "n_trees"),
    Argument("sample.fraction", "sample_fraction"),
    Argument("honesty.fraction", "honesty_fraction"),
    Argument("mtry", "mtry"),
    Argument("min.node.size", "min_node_size"),
    Argument("alpha", "alpha"),
    Argument("ci.group.size", "bag_size"),
)
TARGETS = {"ATE": "all", "ATT": "treated", "ATC": "control"}
CLUSTER_DEFECT = (
    "grf's standard error of the ATT and ATC ignores the clusters in the variance of the row "
    "effects' mean. It is too small when the effect varies between clusters."
)


def causal_forest(
    estimator: CausalForest, data: Data, propensity: Any = None, outcome_mean: Any = None
) -> RCall[CausalForestResult]:
    optional = {
        "Y.hat": ("given_outcome_mean", require_per_row(data, outcome_mean, "outcome_mean")),
        "W.hat": ("given_propensity", propensity),
        "sample.weights": ("weights", data.weights),
        "clusters": ("cluster", data.clusters[:, 0] if data.cluster_names else None),
    }
    arrays: dict[str, Any] = {"y": data.y, "d": data.d, "X": data.X}
    settings = to_r(ARGUMENTS, estimator) | {"mtry": estimator.columns_tried(len(data.names))}
    for argument, (name, values) in optional.items():
        if values is not None:
            arrays[name], settings[argument] = values, Code(name)
    lowest, highest = estimator.propensity_bounds()
    code = template(
        "wrappers/grf.R",
        set_seed=set_seed(estimator.seed),
        arguments=arguments(settings),
        lowest=lowest,
        highest=highest,
        target=TARGETS[estimator.estimand],
    )

    def read(value: Any) -> CausalForestResult:
        result = CausalForestResult.build(
            estimator,
            data,
            cate=value["cate"],
            outcome_mean=value["outcome_mean"],
            propensity=value["propensity"],
            importance=value["importance"],
            estimate=value["estimate"].item(),
            std_error=value["std_error"].item(),
            cate_std_error=value["cate_std_error"],
        )
        if data.cluster_names and estimator.estimand != "ATE":
            return replace(result, cautions=(*result.cautions, CLUSTER_DEFECT))
        return result

    return RCall(["grf"], code, arrays, read)
