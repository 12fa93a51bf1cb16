"""`Forest` as mlr3's ranger."""

from pyimpl.learners.forest import Forest
from rbridge.code import Argument, Code, to_r
from rbridge.learners import Twin, mlr3_learner

ARGUMENTS = (
    Argument("num.trees", "n_trees"),
    Argument("mtry", "mtry"),
    Argument("mtry.ratio", "mtry_ratio"),
    Argument("min.node.size", "min_node_size"),
    Argument("min.bucket", "min_bucket"),
    Argument("max.depth", "max_depth", from_r=lambda depth: depth or None),
    Argument("replace", "bootstrap"),
    Argument("sample.fraction", "sample_fraction"),
)
# Under min.bucket, ranger 0.18's probability trees miss the best split. Its regression trees on
# 0 and 1 have the same criterion, and find it.
AS_PROBABILITY = """custom_learner(TRUE,
  train = function(task) with(task_arrays(task), trained({}, X, y, w)),
  predict = function(model, task, settings) model(task_arrays(task)$X)
)"""


def forest(learner: Forest, binary: bool) -> Twin:
    """ranger has no bins, so a binned forest is checked against its exact splits."""
    explicit = learner.replace(
        min_node_size=learner.node_size(binary), sample_fraction=learner.fraction()
    )
    settings = {name: x for name, x in to_r(ARGUMENTS, explicit).items() if x is not None}
    settings |= {"oob.error": False, "verbose": False, "num.threads": Code("n_threads")}
    if binary and learner.min_bucket > 1:
        regression = mlr3_learner("ranger", False, settings)
        return Twin(Code(AS_PROBABILITY.format(regression)), packages=("ranger",))
    return Twin(mlr3_learner("ranger", binary, settings), packages=("ranger",))
