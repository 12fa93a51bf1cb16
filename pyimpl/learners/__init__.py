"""Prediction methods for nuisance functions. Any scikit-learn estimator works in their place."""

from typing import TYPE_CHECKING

from pyimpl.lazy import exports

if TYPE_CHECKING:
    from pyimpl.learners.base import Learner as Learner
    from pyimpl.learners.boosting import Boosting as Boosting
    from pyimpl.learners.forest import Forest as Forest
    from pyimpl.learners.lasso import Lasso as Lasso
    from pyimpl.learners.linear import Linear as Linear
    from pyimpl.learners.linear import Logit as Logit
    from pyimpl.learners.pursuit import ProjectionPursuit as ProjectionPursuit
    from pyimpl.learners.sieve import Sieve as Sieve
    from pyimpl.learners.smoother import Smoother as Smoother
    from pyimpl.learners.stack import Stack as Stack
    from pyimpl.learners.tree import Tree as Tree
else:
    __getattr__, __dir__ = exports(
        __name__,
        {
            "base": ["Learner"],
            "boosting": ["Boosting"],
            "forest": ["Forest"],
            "lasso": ["Lasso"],
            "linear": ["Linear", "Logit"],
            "pursuit": ["ProjectionPursuit"],
            "sieve": ["Sieve"],
            "smoother": ["Smoother"],
            "stack": ["Stack"],
            "tree": ["Tree"],
        },
    )
    __all__ = __dir__()
