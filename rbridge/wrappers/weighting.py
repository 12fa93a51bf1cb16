"""`IPW` through WeightIt and `AIPW` through PSweight.

Neither package clips, or leaves weights unnormalised, and PSweight's ATT is not doubly robust.
Such options, and `PlugIn`, go to R's `glm` and stacked estimating equations.
"""

from typing import Any

from pyimpl.balancing import TILTS
from pyimpl.data import Data
from pyimpl.weighting import AIPW, IPW, PlugIn, WeightingResult
from rbridge.call import RCall
from rbridge.code import literal
from rbridge.wrappers.working_models import Script, fields


def ipw(estimator: IPW, data: Data, *, predictions: Any = None) -> RCall[WeightingResult]:
    script, clip = Script.of(estimator, data, predictions), estimator.clip_on(data)
    is_fitted = script.kinds["treatment"] == "parametric"
    if not estimator.normalize or (is_fitted and (clip or not data.names)):
        return _by_equations(estimator, data, script, predictions, clip, estimator.normalize)
    low, high = map(literal, _bounds(estimator.estimand, clip))
    clipped = f"modifyList(models$treatment, list(values = pmin(pmax(e, {low}), {high})))"
    script.statements += ["e <- models$treatment$values", f"model <- {clipped}"]
    script.packages += ["WeightIt", "numDeriv"]
    # WeightIt fits the logit from `glm`'s own start, so it diverges wherever that does.
    fit = (
        f"if (isTRUE(model$is_restarted)) {_equations(estimator, clip, True)} else\n"
        f"  by_weightit(y, d, model, {literal(estimator.estimand)}, weights, cluster)"
    )
    return _call(estimator, data, script, fit, predictions, clip)


def ipw_by_equations(estimator: IPW, data: Data) -> RCall[WeightingResult]:
    """The same fit with exact derivatives, which WeightIt's variance matches to about 1e-8."""
    script, clip = Script.of(estimator, data, None), estimator.clip_on(data)
    return _by_equations(estimator, data, script, None, clip, estimator.normalize)


def aipw(estimator: AIPW, data: Data, *, predictions: Any = None) -> RCall[WeightingResult]:
    script, clip = Script.of(estimator, data, predictions), estimator.clip_on(data)
    plain = estimator.estimand == "ATE" and estimator.normalize and not clip
    is_unweighted = data.weights is None and not data.cluster_names
    if not (plain and is_unweighted and set(script.kinds.values()) == {"parametric"}):
        return _by_equations(estimator, data, script, predictions, clip, estimator.normalize)
    script.packages += ["PSweight", "numDeriv"]
    # It takes one formula for both arms, with a term or more, all of which each arm can fit.
    script.statements.append(
        "suits <- identical(models$outcome_0$design, models$outcome_1$design) &&\n"
        "  all(sapply(models, function(model) length(model$beta) > 1 && !model$is_restarted))"
    )
    fit = f"if (suits) by_psweight(y, d, models) else {_equations(estimator, clip, True)}"
    return _call(estimator, data, script, fit, predictions, clip)


def plug_in(estimator: PlugIn, data: Data, *, predictions: Any = None) -> RCall[WeightingResult]:
    script = Script.of(estimator, data, predictions)
    return _by_equations(estimator, data, script, predictions, 0.0, True)


def _bounds(estimand: str, clip: float) -> tuple[float, float]:
    divides_by_e, divides_by_complement = (power == 0 for power in TILTS[estimand])
    return clip * divides_by_e, 1 - clip * divides_by_complement


def _equations(estimator: Any, clip: float, normalize: bool) -> str:
    settings = map(literal, [estimator.estimand, _bounds(estimator.estimand, clip), normalize])
    return f"by_equations(y, d, models, {', '.join(settings)}, weights, cluster)"


def _by_equations(
    estimator: Any, data: Data, script: Script, predictions: Any, clip: float, normalize: bool
) -> RCall[WeightingResult]:
    script.packages.append("numDeriv")
    return _call(estimator, data, script, _equations(estimator, clip, normalize), predictions, clip)


def _call(
    estimator: Any, data: Data, script: Script, fit: str, predictions: Any, clip: float
) -> RCall[WeightingResult]:
    ending = f"fit <- {fit}\nc(fit, described(models), n_obs = length(y))"
    return RCall(
        list(dict.fromkeys(script.packages)),
        script.code(ending, "wrappers/weighting.R"),
        script.arrays,
        lambda value: WeightingResult.build(
            estimator, data, clip=clip, **fields(value, predictions)
        ),
    )
