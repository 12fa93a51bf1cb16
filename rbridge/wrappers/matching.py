"""`Matching` through R's Matching package: `Match`, `Matchby`, `GenMatch` and `MatchBalance`."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.learners.linear import Logit
from pyimpl.learners.scikit import as_learner
from pyimpl.matching.estimator import N_FOLDS, Matching
from pyimpl.matching.result import MatchingResult, require_matches, require_overlap
from rbridge.call import RCall
from rbridge.code import Argument, Code, arguments, definitions, from_r, set_seed, template, to_r
from rbridge.learners import twin
from rbridge.wrappers.matching_defects import DEFECTS, defects, has_abadie_imbens

NO_CALIPER = 1e12  # in standard deviations; R has no way to leave one column unbounded
MAX_ROWS = 200_000  # Match visits every pair of rows, which takes about an hour at this size
METRICS = {1: "inverse_variance", 2: "mahalanobis"}
ARGUMENTS = (
    Argument("estimand", "estimand"),
    Argument("M", "n_matches"),
    Argument("replace", "replacement", from_r=bool),
    Argument("ties", "ties", {"keep": True, "random": False}),
    Argument("distance.tolerance", "tie_tolerance"),
    Argument("CommonSupport", "common_support", from_r=bool),
    Argument(
        "Weight", "metric", to_r=lambda metric: 1 + (metric == "mahalanobis"), from_r=METRICS.get
    ),
    Argument("BiasAdjust", "bias_adjust", from_r=bool),
    Argument("Var.calc", "variance_matches"),
    Argument("sample", "population", {True: False, False: True}),
)
ESTIMATION = ("Weight", "BiasAdjust", "Var.calc", "sample")  # which GenMatch does not take
NOT_BY = ("CommonSupport", "BiasAdjust", "Var.calc", "sample", "weights", "restrict")


def options_from_r(r_arguments: Mapping[str, Any], names: Sequence[Hashable]) -> dict[str, Any]:
    """Our options for the arguments of a `Match` or `Matchby` call whose `X` has these columns.

    The rows of `restrict` become labels from 0. `Z`, `by` and `weights` are data, and the
    caller's to name.
    """
    options = from_r(ARGUMENTS, r_arguments)
    if (matrix := r_arguments.get("Weight.matrix")) is not None:
        options["metric"] = np.reshape(matrix, (len(names), len(names)))
    calipers, exact = (r_arguments.get(name) for name in ("caliper", "exact"))
    widths = np.broadcast_to(NO_CALIPER if calipers is None else calipers, len(names))
    is_exact = (widths == 0) | np.asarray(False if exact is None else exact, dtype=bool)
    options["exact"] = [name for name, chosen in zip(names, is_exact, strict=True) if chosen]
    bounded = {name: c for name, c in zip(names, widths, strict=True) if 0 < c < NO_CALIPER}
    is_uniform = len(bounded) == len(names) and len(set(widths)) == 1
    options["caliper"] = widths[0] if is_uniform else bounded or None
    if (rules := r_arguments.get("restrict")) is not None:
        options["restrict"] = [
            (int(i) - 1, int(j) - 1, *([distance] if distance >= 0 else []))
            for i, j, distance in np.reshape(rules, (-1, 3))
        ]
    return options


def matching(estimator: Matching, data: Data, propensity: Any = None) -> RCall[MatchingResult]:
    if np.linalg.norm(np.bincount(estimator.groups(data))) > MAX_ROWS:
        raise InputError(
            f"R's Match takes at most {MAX_ROWS:,} rows, or groups of by= with as many pairs; got "
            f"{data.n_obs:,}. Check a sample of them: data.subset(rows)."
        )
    layout = estimator.layout(data)
    arrays: dict[str, Any] = {"y": data.y, "d": data.d, "X": data.X}
    packages = ["Matching", *(["rgenoud"] if estimator.metric == "genetic" else [])]

    def send(name: str, values: Any, otherwise: str = "NULL") -> Code:
        if values is not None:
            arrays[name] = values
        return Code(otherwise if values is None else name)

    def design(covariates: Any) -> Any:
        return None if covariates is None else data.design(covariates).X

    settings = to_r(ARGUMENTS, estimator) | {
        "ties": estimator.keeps_ties,
        "caliper": estimator.caliper and np.minimum(layout.calipers, NO_CALIPER),
        "exact": layout.exact if layout.exact.any() else None,
        "weights": send("weights", data.weights),
        "restrict": Code("restrict"),
    }
    Z = send("Z", design(estimator.bias_covariates), "columns")
    shared = {"seed": set_seed(estimator.seed), "metric": send("metric", layout.matrix)}
    if estimator.by:
        _refuse_beyond_matchby(estimator, data)
        is_robust = has_abadie_imbens(estimator)
        variance = {"AI": is_robust, "Var.calc": estimator.variance_matches * is_robust}
        fit = template(
            "wrappers/matching_by.R",
            arguments=_without(settings, NOT_BY),
            variance=arguments(variance),
            **shared,
        )
    else:
        pairs, distances = estimator.restrictions(data)
        rules = np.vstack([pairs + 1, np.where(np.isinf(distances), -1, distances)]).T
        search = None
        if estimator.metric == "genetic":
            balanced = send("balanced", design(estimator.balance_covariates), "columns")
            search = Code(
                f"Matching::GenMatch(\n  Tr = d, X = columns, BalanceMatrix = {balanced}, "
                f"print.level = 0, pop.size = 100,\n  {_without(settings, ESTIMATION)}\n)"
            )
        fit = template(
            "wrappers/matching_match.R",
            restrict=send("rules", rules if len(rules) else None),
            search=search,
            Z=Z,
            arguments=arguments(settings),
            **shared,
        )
    score_code, prelude = _score(estimator, data, propensity, arrays, packages)
    code = template(
        "wrappers/matching.R",
        weights=Code("rep(1, length(y))" if data.weights is None else "weights"),
        groups=send("groups", estimator.groups(data) if estimator.by else None, "0 * y"),
        score=score_code,
        columns=[k + 1 for k in layout.columns],
        common_support=estimator.common_support,
        tolerance=estimator.tie_tolerance,
        exact=layout.exact,
        mahalanobis=estimator.metric == "mahalanobis",
        bias_adjust=estimator.bias_adjust,
        Z=Z,
        fit=fit,
    )
    is_known = propensity is not None or estimator.propensity is not None
    is_fitted = not is_known and isinstance(estimator.treatment_learner, Logit)
    return RCall(packages, prelude + code, arrays, lambda r: _read(estimator, data, is_fitted, r))


def _without(settings: Mapping[str, Any], names: Sequence[str]) -> Code:
    return arguments({name: value for name, value in settings.items() if name not in names})


def _refuse_beyond_matchby(estimator: Matching, data: Data) -> None:
    beyond = {
        "weights": data.weights is not None,
        "restrict": bool(estimator.restrict),
        'metric="genetic"': estimator.metric == "genetic",
    }
    for name, is_present in beyond.items():
        if is_present:
            raise InputError(f"R's Matchby cannot honour {name}. Use exact= in place of by=.")


def _score(
    estimator: Matching, data: Data, given: Any, arrays: dict[str, Any], packages: list[str]
) -> tuple[Code | None, str]:
    """The expression for the score, and any code that it needs first."""
    source, prelude = estimator.treatment_learner, ""
    if estimator.score_scale is None:
        return None, prelude
    as_probability = estimator.score_scale == "propensity"
    probability = "probability"
    if given is not None:
        arrays[probability] = np.asarray(given, dtype=np.float64)
    elif estimator.propensity is not None:
        arrays[probability] = data.column(estimator.propensity)
    elif isinstance(source, Logit):
        logit = "glm.fit(cbind(1, scale(X, scale = FALSE)), d, w, family = quasibinomial())"
        return Code(f"{logit}${'fitted.values' if as_probability else 'linear.predictors'}"), ""
    else:
        binary = as_learner(source).classifies(True)
        learner = twin(source, binary)
        if learner is None:
            raise InputError(
                f"R has no twin of {source!r}. Pass its scores as propensity=, or use compare."
            )
        packages += ["mlr3learners", *learner.packages]
        prelude = "".join(f"{code}\n" for code in definitions("learners/custom.R", learner.code))
        probability = template(
            "wrappers/matching_learner.R",
            seed=set_seed(estimator.seed),
            target=Code("factor(d)" if binary else "d"),
            task=Code(f"mlr3::as_task_{'classif' if binary else 'regr'}"),
            weight_role=Code("character()") if data.weights is None else "weights_learner",
            learner=learner.code,
            n_folds=N_FOLDS,
        )
    return Code(probability if as_probability else f"qlogis({probability})"), prelude


def _read(estimator: Matching, data: Data, is_fitted: bool, value: Any) -> MatchingResult:
    if is_fitted and value["score"] is not None:
        require_overlap(value["score"], data)
    require_matches(estimator, 0 if value["focal"] is None else len(value["focal"]))
    supported = np.ones(data.n_obs, dtype=bool)
    supported[value["dropped_for_support"].astype(int) - 1] = False
    focal, matches = (value[name].astype(np.int64) - 1 for name in ("focal", "match"))
    std_error = value["std_error" if has_abadie_imbens(estimator) else "paired_std_error"].item()
    unadjusted = value["estimate" if estimator.by else "unadjusted_estimate"]
    found = defects(estimator, data, supported, np.unique(focal), value["faults"])
    return MatchingResult.from_pairs(
        focal,
        matches,
        estimator=estimator,
        data=data,
        estimate=value["estimate"].item(),
        std_error=std_error,
        conditional_std_error=std_error,
        unadjusted_estimate=unadjusted.item(),
        supported=supported,
        score=value["score"],
        matrix=value["matrix"],
        balance_p_values=tuple(value["balance_p_values"].tolist()),
        cautions=tuple(DEFECTS[name] for name in found),
    )
