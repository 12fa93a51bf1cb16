"""`Tree` as mlr3's rpart."""

from pyimpl.learners.tree import Tree
from rbridge.code import Argument, to_r
from rbridge.learners import Twin, mlr3_learner

ARGUMENTS = (
    Argument("cp", "cp"),
    Argument("minsplit", "min_split"),
    Argument("minbucket", "min_bucket"),
    Argument("maxdepth", "max_depth"),
)


def tree(learner: Tree, binary: bool) -> Twin:
    """On a 0/1 outcome two splits can tie exactly, and rounding error picks rpart's."""
    min_split, min_bucket = learner.sizes()
    settings = to_r(ARGUMENTS, learner.replace(min_split=min_split, min_bucket=min_bucket))
    may_be_binary = binary or learner.task == "regression"
    return Twin(mlr3_learner("rpart", binary, settings), ("rpart",), exact=not may_be_binary)
