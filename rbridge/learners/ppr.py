"""`ProjectionPursuit` as R's `ppr`, its nearest published relative."""

from pyimpl.learners.pursuit import ProjectionPursuit
from rbridge.code import Argument, template, to_r
from rbridge.learners import Twin

ARGUMENTS = (Argument("nterms", "max_terms"),)


def projection_pursuit(learner: ProjectionPursuit, binary: bool) -> Twin:
    """`ppr` does not shrink its directions, so it predicts worse with many covariates."""
    settings = to_r(ARGUMENTS, learner)
    return Twin(template("learners/ppr.R", binary=binary, n_folds=learner.n_folds, **settings))
