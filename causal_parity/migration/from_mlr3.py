"""mlr3's learners as ours, by the tables of their twins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyimpl.errors import InputError
from pyimpl.learners import Boosting, Forest, Lasso, Learner, Linear, Logit, Tree
from rbridge.code import Argument, from_r, literal
from rbridge.learners import glmnet, ranger, rpart, xgboost

# Settings that change what a learner reports, or how fast, and never what it predicts.
REPORTING = {
    *("use_pred_offset", "x", "y", "model", "keep", "keep_model", "xval", "maxcompete"),
    *("verbose", "verbosity", "trace", "trace.it", "print_every_n", "eval_metric"),
    *("num.threads", "nthread", "parallel", "save.memory", "write.forest", "seed"),
    *("importance", "oob.error", "keep.inbag", "se.method", "sigma2.threshold"),
}


@dataclass(frozen=True)
class Counterpart:
    """`fixed` lists, for the settings that we lack, those values that describe our learner."""

    learner: type[Learner]
    arguments: Sequence[Argument] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)  # R's, where they are not ours
    fixed: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)


_GLMNET: dict[str, tuple[Any, ...]] = {
    "family": ("gaussian",),
    "standardize": (True,),
    "intercept": (True,),
    "type.measure": ("deviance",),
}
_RANGER = {"splitrule": ("variance", "gini"), "respect.unordered.factors": ("ignore",)}
_XGBOOST = {
    "objective": ("reg:squarederror", "binary:logistic"),
    "booster": ("gbtree",),
    "tree_method": ("auto", "hist"),
}
COUNTERPARTS = {
    "lm": Counterpart(Linear),
    "log_reg": Counterpart(Logit),
    "cv_glmnet": Counterpart(Lasso, glmnet.ARGUMENTS, fixed=_GLMNET),
    "glmnet": Counterpart(Lasso, glmnet.ARGUMENTS, {"s": 0.01}, _GLMNET),
    "rpart": Counterpart(Tree, rpart.ARGUMENTS),
    "ranger": Counterpart(Forest, ranger.ARGUMENTS, fixed=_RANGER),
    "xgboost": Counterpart(Boosting, xgboost.ARGUMENTS, xgboost.R_DEFAULTS, _XGBOOST),
}


def learner(key: str, settings: Mapping[str, Any]) -> Learner:
    """Our learner for `lrn(key, ...)`."""
    counterpart = COUNTERPARTS.get(key.partition(".")[2])
    if counterpart is None:
        raise InputError(f"The learner {key} has no counterpart.")
    known = REPORTING | {row.r for row in counterpart.arguments}
    for name, value in settings.items():
        allowed = counterpart.fixed.get(name, ())
        if name not in known and not (isinstance(value, str | bool) and value in allowed):
            raise InputError(f"{key}'s {name} = {literal(value):.60} has no counterpart.")
    options = from_r(counterpart.arguments, {**counterpart.defaults, **settings})
    return counterpart.learner(**options)
