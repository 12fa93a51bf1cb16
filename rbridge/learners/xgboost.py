"""`Boosting` as mlr3's xgboost or, when it stops early, as `xgb.cv`."""

from pyimpl.learners.boosting import LARGE, MAX_PATIENCES, PARAMETERS, Boosting
from rbridge.code import Argument, Code, template, to_r
from rbridge.learners import Twin, mlr3_learner

_SHARED = tuple(Argument(theirs, ours) for ours, theirs in PARAMETERS.items())
ARGUMENTS = (Argument("nrounds", "n_rounds"), Argument("max_depth", "max_depth"), *_SHARED)
# What mlr3's learner uses where its user gave nothing, and `Boosting` something else.
R_DEFAULTS = {
    "nrounds": 1000,
    "eta": 0.3,
    "max_depth": 6,
    "subsample": 1,
    "colsample_bynode": 1,
    "lambda": 1,
}


def boosting(learner: Boosting, binary: bool) -> Twin:
    fixed = {"booster": "gbtree", "tree_method": "hist", "nthread": Code("n_threads")}
    if learner.n_rounds is not None:
        explicit = learner.replace(max_depth=learner.depths(large=False)[0])
        published = mlr3_learner("xgboost", binary, to_r(ARGUMENTS, explicit) | fixed)
        code = template("learners/xgboost_rounds.R", binary=binary, learner=published)
        return Twin(code, packages=("xgboost",))
    objective = "binary:logistic" if binary else "reg:squarederror"
    code = template(
        "learners/xgboost.R",
        binary=binary,
        parameters=to_r(_SHARED, learner) | fixed | {"objective": objective},
        large=LARGE,
        longest_wait=learner.patience * (MAX_PATIENCES if learner.undersmooth else 1),
        large_depths=learner.depths(large=True),
        depths=learner.depths(large=False),
        **learner.options(),
    )
    return Twin(code, packages=("xgboost", "nnls"))
