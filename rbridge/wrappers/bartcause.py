"""`BART` through R's bartCause."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyimpl.bart import BART, Draws
from pyimpl.bart.base import BayesianForest
from pyimpl.bart.result import BARTResult
from pyimpl.bart.summary import require_room
from pyimpl.data import Data, is_binary
from pyimpl.errors import InputError
from rbridge.call import RCall
from rbridge.code import Argument, Code, arguments, from_r, set_seed, template, to_r

# `target` is an argument of `summary`, and `k` goes inside `args.rsp`.
ARGUMENTS = (
    Argument("estimand", "estimand", {"ATE": "ate", "ATT": "att", "ATC": "atc"}),
    Argument("target", "target", {"population": "pate", "sample": "sate", "conditional": "cate"}),
    Argument("method.trt", "propensity", {"bart": "bart", "logit": "glm", None: "none"}),
    Argument("commonSup.rule", "common_support", {None: "none", "sd": "sd", "chisq": "chisq"}),
    Argument("commonSup.cut", "support_cut"),
    Argument("n.trees", "n_trees"),
    Argument("n.chains", "n_chains"),
    Argument("n.burn", "n_burn"),
    Argument("n.samples", "n_draws"),
    Argument("base", "split_base"),
    Argument("power", "split_power"),
    Argument("k", "shrinkage"),
)
ARMS = {"ATE": (0, 1), "ATT": (1,), "ATC": (0,)}

UNWEIGHTED_DEFECT = "bartCause's summary of the conditional target ignores the weights."
MISALIGNED_DEFECT = (
    "bartCause's summary gives the weights to the wrong rows once common support drops some."
)
BINARY_VARIANCE_DEFECT = (
    "With weights and a binary outcome, bartCause's standard error spreads the weights over the "
    "draws in place of the rows, so that it changes with the number of draws."
)
PROBIT_DEFECT = (
    "With weights and a binary outcome, dbarts fits P(y = 1) = Φ(f √w) but reports Φ(f), which "
    "is right only for a row of weight 1."
)


def options_from_r(r_arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Our options for the arguments of a `bartc` call, with those of `args.rsp` among them.

    A numeric `method.trt`, `group.by` and `weights` are data, and the caller's to name.
    """
    known = dict(r_arguments)
    if not isinstance(known.get("method.trt"), str):
        known.pop("method.trt", None)
    if known.get("commonSup.rule", "none") == "none":
        known.pop("commonSup.cut", None)
    return from_r(ARGUMENTS, known)


def bart(
    estimator: BART, data: Data, draws: Draws | None = None, keep_draws: bool = False
) -> RCall[BARTResult]:
    arrays = inputs(estimator, data, draws)
    fitted_score = None if estimator.score_column else estimator.propensity
    explicit = estimator.replace(propensity=fitted_score, support_cut=estimator.support_threshold)
    settings = to_r(ARGUMENTS, explicit)
    target, outcome_settings = settings.pop("target"), {"k": settings.pop("k")}
    if estimator.score_column:
        settings["method.trt"] = Code("given_score")
    if data.weights is not None:  # bartCause's standard error would depend on their unit
        settings["weights"] = Code("w / mean(w)")
    if estimator.groups is not None:
        settings |= {"group.by": Code("factor(group)"), "use.ranef": False}
    if data.n_obs <= estimator.columns(data).shape[1] + 3:  # least squares could leave no residual
        outcome_settings["sigest"] = Code("sd(y)")
    # bartc takes `args.rsp` only where it is written out as a call to `list`.
    settings["args.rsp"] = _present(outcome_settings) or None
    code = template(
        "wrappers/bartcause.R",
        set_seed=set_seed(estimator.seed),
        threads=threads(estimator),
        arguments=arguments(_present(settings)),
        target=target,
        describe=describe(estimator, data, keep_draws),
    )

    def read(value: Any) -> BARTResult:
        result = read_result(estimator, data, value)
        cautions = defects(estimator, data, result.supported)
        if data.weights is not None and is_binary(data.y):
            cautions.append(PROBIT_DEFECT)
        return replace(result, cautions=(*result.cautions, *cautions))

    return RCall(["bartCause"], code, arrays, read)


def defects(estimator: BART, data: Data, supported: Any) -> list[str]:
    """The ways in which bartCause's summary is wrong for this fit."""
    if data.weights is None:
        return []
    if estimator.target == "conditional":
        return [UNWEIGHTED_DEFECT]
    found = [MISALIGNED_DEFECT] * (not supported[data.target(estimator.estimand)].all())
    return found + [BINARY_VARIANCE_DEFECT] * is_binary(data.y)


def inputs(estimator: BayesianForest, data: Data, draws: Draws | None) -> dict[str, Any]:
    """The arrays that the R code reads."""
    if draws is not None:
        raise InputError("R summarises only its own draws. Pass `draws` to the native fit.")
    require_room(data.n_obs, estimator.n_chains * estimator.n_draws, "R")
    arrays: dict[str, Any] = {"y": data.y, "d": data.d, "X": data.X}
    if data.weights is not None:
        arrays["w"] = data.weights
    if estimator.groups is not None:
        arrays["group"] = data.groups(estimator.groups)[0]
    if estimator.score_column:
        arrays["given_score"] = data.column(estimator.score_column)
    return arrays


def threads(estimator: BayesianForest) -> Code:
    """dbarts draws the same on any number of threads but one, so chains get at least two."""
    return Code(f"min(max(n_threads, 2), {estimator.n_chains})")


def describe(estimator: BayesianForest, data: Data, keep_draws: bool) -> Code:
    """The R code that turns a fit's draws into what `read_result` reads."""
    imputed = "sum(shares * (2 * d - 1) * y) - counterfactual %*% (shares * (2 * d - 1))"
    code = template(
        "wrappers/bartcause_draws.R",
        shape=(estimator.n_chains, estimator.n_draws),
        arms=ARMS[estimator.estimand],
        draws=Code(imputed if estimator.target == "sample" else "effect %*% shares"),
        keep_draws=bool(keep_draws),
    )
    return code if data.weights is not None else Code(f"w <- rep(1, length(y))\n{code}")


def read_result(estimator: BayesianForest, data: Data, value: Any) -> BARTResult:
    supported, chains = value["supported"] == 1, value["chains"]
    estimator.rows(data, supported)  # refuses an average over no rows
    std_error, groups, row_draws = value["std_error"].item(), None, None
    if (by_group := value["groups"]) is not None:
        filled = by_group["n"] > 0
        estimates, errors, sizes = (by_group[name][filled] for name in ("estimate", "sd", "n"))
        groups = BARTResult.group_table(
            estimator.group_labels(data)[filled], estimates, errors, sizes
        )
    if (untreated := value["untreated"]) is not None:
        row_draws = Draws(untreated, untreated + value["effect"], value["sigma"])
    noise = 0 if estimator.target == "conditional" else std_error**2 - np.var(chains, ddof=1)
    return BARTResult(
        estimator=estimator,
        data=data,
        estimate=value["estimate"].item(),
        std_error=std_error,
        cate=value["cate"],
        cate_std_error=value["cate_std_error"],
        chains=chains,
        noise_variance=max(float(noise), 0.0),
        sigma=value["sigma"],
        propensity=value["propensity"],
        supported=supported,
        groups=groups,
        row_draws=row_draws,
    )


def _present(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}
