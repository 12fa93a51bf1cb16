"""`BCF` through R's bcf, with its propensity score from dbarts or `glm`."""

from functools import partial

from pyimpl.bart import BCF, BARTResult, Draws
from pyimpl.bart.summary import UNSEEN_OUTCOMES
from pyimpl.data import Data
from rbridge.call import RCall
from rbridge.code import Argument, Code, arguments, set_seed, template, to_r
from rbridge.wrappers.bartcause import ARMS, describe, inputs, read_result, threads

ARGUMENTS = (
    Argument("ntree_control", "n_trees"),
    Argument("base_control", "split_base"),
    Argument("power_control", "split_power"),
    Argument("ntree_moderate", "n_effect_trees"),
    Argument("base_moderate", "effect_split_base"),
    Argument("power_moderate", "effect_split_power"),
    Argument("n_chains", "n_chains"),
    Argument("nburn", "n_burn"),
    Argument("nsim", "n_draws"),
)
IMPUTED_EFFECTS = "sign * (rep(y, each = nrow(effect)) - counterfactual)"
BY_GROUP = "do.call(rbind, lapply(0:max(group), function(code) figures(group == code)))"


def bcf(
    estimator: BCF, data: Data, draws: Draws | None = None, keep_draws: bool = False
) -> RCall[BARTResult]:
    arrays = inputs(estimator, data, draws)
    n_columns = estimator.columns(data).shape[1] - bool(estimator.score_column)
    arrays["moderating"] = estimator.moderating(data)[:n_columns]
    grouped = estimator.groups is not None
    levels = "1" if n_columns == len(data.names) + 1 else "0:max(group)"
    code = template(
        "wrappers/bcf.R",
        set_seed=set_seed(estimator.seed),
        weights=Code("rep(1, length(y))" if data.weights is None else "w / mean(w)"),
        columns=Code(f'cbind(X, outer(group, {levels}, "=="))' if grouped else "X"),
        score=_score(estimator, weighted=data.weights is not None),
        arguments=arguments(to_r(ARGUMENTS, estimator)),
        n_chains=estimator.n_chains,
        row_effects=Code(IMPUTED_EFFECTS if estimator.target == "sample" else "effect"),
        arms=ARMS[estimator.estimand],
        unseen=UNSEEN_OUTCOMES[estimator.target],
        groups=Code(BY_GROUP) if grouped else None,
        describe=describe(estimator, data, keep_draws),
    )
    packages = ["bcf", "dbarts"] if estimator.propensity == "bart" else ["bcf"]
    return RCall(packages, code, arrays, partial(read_result, estimator, data))


def _score(estimator: BCF, weighted: bool) -> Code | None:
    if estimator.propensity == "logit":
        return Code("fitted(glm(d ~ X, quasibinomial, weights = w))")
    if estimator.propensity != "bart":
        return Code("given_score") if estimator.score_column else None
    settings = {
        **({"weights": Code("w")} if weighted else {}),
        "n.chains": estimator.n_chains,
        "n.burn": estimator.n_burn,
        "n.samples": estimator.n_draws,
        "n.threads": threads(estimator),
        "seed": Code("sample.int(1e9, 1)"),
        "verbose": False,
    }
    return Code(f"fitted(dbarts::bart2(X, d, {arguments(settings)}))")
