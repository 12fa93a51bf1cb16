"""The mlr3 twin of each learner. Each function takes a learner and whether it classifies."""

from dataclasses import dataclass
from typing import Any

from rbridge.call import lookup
from rbridge.code import Code, arguments

TWINS = {
    "Linear": "rbridge.learners:linear",
    "Logit": "rbridge.learners:linear",
    "Forest": "rbridge.learners.ranger:forest",
    "Tree": "rbridge.learners.rpart:tree",
    "Lasso": "rbridge.learners.glmnet:lasso",
    "Boosting": "rbridge.learners.xgboost:boosting",
    "ProjectionPursuit": "rbridge.learners.pursuit:projection_pursuit",
    "Smoother": "rbridge.wrappers.np:smoother",
    "Stack": "rbridge.learners.stack:stack",
}


@dataclass(frozen=True)
class Twin:
    """An R expression that builds an mlr3 learner. It may read `n_threads` and `X`.

    It is `exact` if both paths predict the same to 1e-8 from the same seed.
    """

    code: Code
    packages: tuple[str, ...] = ()
    exact: bool = False


def twin(learner: object, binary: bool) -> Twin | None:
    """The twin of a learner, or None for one that R lacks, such as scikit-learn's."""
    build = lookup(TWINS, learner)
    return None if build is None else build(learner, binary)


def mlr3_learner(key: str, binary: bool, settings: dict[str, Any] | None = None) -> Code:
    """`lrn("regr.<key>", ...)`, or the classifier that predicts probabilities."""
    name = f'"{"classif" if binary else "regr"}.{key}"'
    rest = arguments(({"predict_type": "prob"} if binary else {}) | (settings or {}))
    return Code(f"mlr3::lrn({', '.join(filter(None, [name, rest]))})")


def linear(learner: object, binary: bool) -> Twin:
    return Twin(mlr3_learner("log_reg" if binary else "lm", binary), exact=True)
