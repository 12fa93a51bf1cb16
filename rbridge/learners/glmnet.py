"""`Lasso` as mlr3's cv_glmnet."""

from pyimpl.learners.lasso import Lasso
from rbridge.code import Argument, template, to_r
from rbridge.learners import Twin, mlr3_learner

ARGUMENTS = (
    Argument("s", "penalty"),
    Argument("alpha", "l1_ratio"),
    Argument("nfolds", "n_folds"),
    Argument("nlambda", "n_penalties"),
    Argument("lambda.min.ratio", "min_ratio"),
)


def lasso(learner: Lasso, binary: bool) -> Twin:
    settings = {name: x for name, x in to_r(ARGUMENTS, learner).items() if x is not None}
    published = mlr3_learner("cv_glmnet", binary, settings)
    code = template("learners/glmnet.R", learner=published, binary=binary)
    return Twin(code, packages=("glmnet",), exact=True)
