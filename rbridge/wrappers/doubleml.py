"""`DML` through R's DoubleML and mlr3."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyimpl.data import Data
from pyimpl.dml import DML, DMLResult
from pyimpl.dml.roles import Role
from pyimpl.errors import InputError
from pyimpl.folds import Folds
from rbridge.call import RCall
from rbridge.code import Argument, Code, arguments, definitions, literal, set_seed, template, to_r
from rbridge.learners import twin

CLASSES = {model: f"DoubleML{model.upper()}" for model in ("plr", "irm", "pliv", "iivm")}
# DoubleML's name for the learner of each nuisance.
LEARNERS = {
    "plr": {"outcome": "ml_l", "treatment": "ml_m", "adjusted_outcome": "ml_g"},
    "irm": {"outcome": "ml_g", "treatment": "ml_m"},
    "pliv": {
        "outcome": "ml_l",
        "instrument": "ml_m",
        "treatment": "ml_r",
        "adjusted_outcome": "ml_g",
    },
    "iivm": {"outcome": "ml_g", "instrument": "ml_m", "treatment": "ml_r"},
}
# PLIV's partialX and partialZ, and its learners where partialZ changes them.
PARTIAL_OUT = {"covariates": (True, False), "instruments": (False, True), "both": (True, True)}
_PARTIAL_Z_LEARNERS = {
    "instruments": {"first_stage": "ml_r"},
    "both": {"outcome": "ml_l", "first_stage": "ml_m", "treatment": "ml_r"},
}
_SPLITTING = (
    Argument("n_folds", "n_folds"),
    Argument("n_rep", "n_repeats"),
    Argument("dml_procedure", "procedure"),
    Argument("apply_cross_fitting", "cross_fit"),
)
_SCORE = Argument("score", "score", {"partialling_out": "partialling out", "iv_type": "IV-type"})
_CLIP = Argument("trimming_threshold", "clip")
_ESTIMAND = Argument("score", "estimand", {"ATE": "ATE", "ATT": "ATTE", "ATC": "ATTE"})
ARGUMENTS = {
    "plr": (*_SPLITTING, _SCORE),
    "irm": (*_SPLITTING, _ESTIMAND, _CLIP),
    "pliv": (*_SPLITTING, _SCORE),
    "iivm": (*_SPLITTING, _CLIP),
}
SUBGROUPS = (Argument("always_takers", "always_takers"), Argument("never_takers", "never_takers"))
BOOTSTRAP = (
    Argument("method", "bootstrap", {"normal": "normal", "wild": "wild", "bayes": "Bayes"}),
    Argument("n_rep_boot", "n_bootstrap"),
)

UNSCALED_BOOTSTRAP = (
    "Without cross-fitting, DoubleML's bootstrap t statistics are not divided by the standard "
    "error, so its joint intervals and Romano-Wolf p-values are wrong."
)


@dataclass
class _Parts:
    """The pieces of the script that depend on the specification."""

    arrays: dict[str, Any]
    settings: dict[str, Any]
    packages: list[str] = field(default_factory=lambda: ["DoubleML", "mlr3", "mlr3learners"])
    learners: dict[str, Code] = field(default_factory=dict)
    before_fit: list[str] = field(default_factory=list)
    after_fit: list[str] = field(default_factory=list)


def dml(
    estimator: DML, data: Data, *, folds: Any = None, predictions: Any = None
) -> RCall[DMLResult]:
    # DoubleML has no ATC: it is minus the ATT of the other arm.
    d = 1 - data.treatments if estimator.estimand == "ATC" else data.treatments
    parts = _Parts({"y": data.y, "d": d, "X": data.X}, to_r(ARGUMENTS[estimator.model], estimator))
    if estimator.n_folds == 1:
        parts.settings["apply_cross_fitting"] = False
    if estimator.model == "pliv":
        parts.settings["partialX"], parts.settings["partialZ"] = PARTIAL_OUT[estimator.partial_out]
    if estimator.model == "iivm":
        parts.settings["subgroups"] = to_r(SUBGROUPS, estimator)
    _add_folds(parts, estimator, data, folds)
    _add_learners(parts, estimator, data, predictions or {})
    if estimator.convention == "python":
        parts.after_fit.append("result$std_error <- python_std_error(model)")
    if estimator.bootstrap:
        choices = ", ".join(map(literal, to_r(BOOTSTRAP, estimator).values()))
        parts.after_fit.append(f"result <- c(result, joint_inference(model, {choices}))")

    more = {"instrument": data.instruments, "cluster": data.clusters}
    more = {name: values for name, values in more.items() if values.size}
    parts.arrays |= more
    keywords = {"instrument": "z_cols", "cluster": "cluster_cols"}
    slots = {
        "more_columns": Code("".join(f', named({name}, "{name}")' for name in more)),
        "data_class": Code("DoubleMLClusterData" if data.cluster_names else "DoubleMLData"),
        "data_arguments": Code("".join(f', {keywords[name]} = columns("{name}")' for name in more)),
        "set_seed": set_seed(estimator.seed),
        "model_class": _model_class(parts, estimator, data),
        "learners": Code(",\n  ".join(f"{name} = {code}" for name, code in parts.learners.items())),
        "arguments": arguments(parts.settings),
        "before_fit": Code("\n".join(parts.before_fit)),
        "after_fit": Code("\n".join(parts.after_fit)),
    }
    used = "\n".join(slots.values())
    needed = definitions("wrappers/doubleml_extensions.R", used)
    needed = definitions("learners/custom.R", "\n".join([used, *needed])) + needed
    code = template("wrappers/doubleml.R", definitions=Code("\n\n".join(["", *needed])), **slots)
    packages = list(dict.fromkeys(parts.packages))
    return RCall(packages, code, parts.arrays, lambda value: _read(value, estimator, data))


def _add_folds(parts: _Parts, estimator: DML, data: Data, folds: Any) -> None:
    if folds is not None:
        splits = estimator.given_folds(data, folds)
        parts.arrays["folds"] = np.column_stack([split.cells for split in splits])
    elif estimator.stratify:
        parts.arrays["strata"] = estimator.strata(data)
        deal = f"deal_by_stratum(strata, {estimator.n_folds})"
        parts.before_fit.append(f"folds <- replicate({estimator.n_repeats}, {deal})")
    else:
        return
    parts.settings["draw_sample_splitting"] = False
    parts.before_fit.append(
        f"set_cluster_folds(model, folds, cluster, {estimator.n_folds})"
        if data.cluster_names
        else f"model$set_sample_splitting(as_splits(folds, {literal(estimator.cross_fit)}))"
    )


def _add_learners(parts: _Parts, estimator: DML, data: Data, predictions: Any) -> None:
    given = estimator.given_predictions(data, predictions)
    for role in estimator.roles(data):
        slot = learner_slots(estimator)[role.target]
        if role.name in given:
            # Outside a propensity, a look-up can pose as a regression whatever the learner was.
            is_probability = estimator.model in ("irm", "iivm") and role.target != "outcome"
            parts.learners[slot] = Code(f"look_up({literal(is_probability)})")
            parts.arrays[f"given_{role.name}"] = _as_r_sees(given[role.name], role, estimator)
            nuisance = literal(nuisance_name(role, estimator, data))
            parts.before_fit.append(f"hand_over(model, {nuisance}, given_{role.name})")
            continue
        learner = twin(role.learner, role.binary)
        if learner is None:
            raise InputError(
                f"{role.learner!r} has no R twin. Pass its predictions=, or use compare, "
                "which hands Python's predictions to R."
            )
        parts.packages += learner.packages
        parts.learners[slot] = learner.code
        regression_only = estimator.model == "pliv" or slot == "ml_l"
        weights = "NULL" if data.weights is None else "weights"
        if role.pooled:
            arms = "instrument" if data.instrument_names else "d"
            parts.learners[slot] = Code(f"pooled({learner.code}, {arms}[, 1], {weights})")
        elif data.weights is not None and role.target == "adjusted_outcome":
            target = "function(rows) model$adjusted_outcome[rows]"
            parts.learners[slot] = Code(f"adapted({learner.code}, FALSE, weights, {target})")
        elif data.weights is not None or (role.binary and regression_only):
            binary = literal(role.binary and not regression_only)
            parts.learners[slot] = Code(f"adapted({learner.code}, {binary}, {weights})")
    if estimator.model == "iivm":  # DoubleML asks for this learner even if it fits nothing with it
        parts.learners.setdefault("ml_r", Code("look_up(TRUE)"))


def _model_class(parts: _Parts, estimator: DML, data: Data) -> Code:
    name, factors = f"DoubleML::{CLASSES[estimator.model]}", []
    if len(data.instrument_names) > 1 and estimator.partial_out == "covariates":
        name = f"with_instruments({name}, {'NULL' if data.weights is None else 'weights'})"
    if data.weights is not None:
        if estimator.score == "iv_type":
            name = f"with_weighted_start({name}, weights)"
        parts.arrays["weights"] = data.weights
        factors.append("weights")
    if estimator.convention == "python" and estimator.estimand != "ATE":
        factors.append("pooled_share(smpls)")
    return Code(f"reweighted({name}, function(smpls) {' * '.join(factors)})" if factors else name)


def learner_slots(estimator: DML) -> dict[str, str]:
    """DoubleML's name for the learner of each target."""
    return _PARTIAL_Z_LEARNERS.get(estimator.partial_out, LEARNERS[estimator.model])


def nuisance_name(role: Role, estimator: DML, data: Data) -> str:
    """DoubleML's name for the predictions of a nuisance."""
    slot = learner_slots(estimator)[role.target]
    if role.arm is not None:
        return f"{slot}{1 - role.arm if estimator.estimand == 'ATC' else role.arm}"
    if role.target == "instrument" and len(data.instrument_names) > 1:
        return f"{slot}_instrument_{role.instrument + 1:05d}"
    return slot


def _as_r_sees(values: Any, role: Role, estimator: DML) -> Any:
    """Predictions under R's labels of the arms, or R's under ours."""
    return 1 - values if estimator.estimand == "ATC" and role.target == "treatment" else values


def read_folds(cells: Any, estimator: DML, data: Data) -> list[Folds]:
    """The splits, from R's number of each row's cell, in a column per repeat."""
    shape = (estimator.n_folds,) * max(len(data.cluster_names), 1)
    return [
        Folds(np.column_stack(np.unravel_index(one, shape, "F")), shape[0], data.clusters.size > 0)
        for one in cells.T.astype(np.int64) - 1
    ]


def _read(value: Any, estimator: DML, data: Data) -> DMLResult:
    sign, draws = -1 if estimator.estimand == "ATC" else 1, value.get("draws")
    if draws is not None:
        draws = sign * draws.reshape(estimator.n_repeats, estimator.n_bootstrap, -1)
    is_cross_fitted = estimator.cross_fit and estimator.n_folds > 1
    return DMLResult.build(
        estimator,
        data,
        sign * value["estimate"],
        value["std_error"],
        folds=read_folds(value["cells"], estimator, data),
        predictions={
            role.name: _as_r_sees(
                value["predictions"][nuisance_name(role, estimator, data)], role, estimator
            )
            for role in estimator.roles(data)
        },
        score_a=value["score_a"],
        score_b=sign * value["score_b"],
        repeat_estimates=sign * value["repeat_estimates"],
        repeat_std_errors=value["repeat_std_errors"],
        bootstrap_statistics=draws,
        cautions=(UNSCALED_BOOTSTRAP,) if draws is not None and not is_cross_fitted else (),
    )
