"""A convex blend of learners (Breiman, 1996; van der Laan, Polley and Hubbard, 2007)."""

from typing import Annotated

import numpy as np

from pyimpl.errors import InputError
from pyimpl.learners.base import FlexibleLearner, Learner, Predictor, Training
from pyimpl.learners.boosting import Boosting
from pyimpl.learners.forest import Forest
from pyimpl.learners.lasso import Lasso
from pyimpl.learners.linear import Linear, Logit
from pyimpl.learners.pursuit import ProjectionPursuit
from pyimpl.learners.scikit import LearnerLike, as_learner
from pyimpl.learners.undersmoothing import stretched
from pyimpl.learners.validation import Validation, best_blend, validate
from pyimpl.options import Range


class Stack(FlexibleLearner):
    """The convex blend of `learners` with the least cross-validated squared error.

    learners: the members. One that can only regress, or only classify, sits out the other task.
    n_folds: the folds, which all members share.
    undersmooth: stretch a regression about its mean, while its held-out loss stays near the least.
        A probability is left alone, since estimators divide by it.
    """

    learners: tuple[LearnerLike, ...] = (
        Linear(),
        Logit(),
        Lasso(penalty="lambda.min", n_penalties=20, min_ratio=0.01),
        Forest(n_trees=16, mtry_ratio=0.33, min_node_size=30),
        Boosting(max_depth=3, learning_rate=0.25, max_bins=32, patience=10, undersmooth=False),
        ProjectionPursuit(),
    )
    n_folds: Annotated[int, Range(2)] = 5
    undersmooth: bool = True

    def _validate(self) -> None:
        if not self.learners:
            raise InputError("Stack: learners is empty. Give at least one.")
        if self.task != "auto" and not self.members(self.task == "classification"):
            raise InputError(f"Stack: none of its learners can do {self.task}.")

    def members(self, binary: bool) -> list[Learner]:
        """The learners that take part in a classification, or in a regression."""
        return [one for one in self._all if one.classifies(binary) == binary]

    def fit(self, training: Training) -> Predictor:
        validation = Validation.draw(training, self.n_folds)
        members = self.members(training.binary)
        fits = [validate(member, training, validation) for member in members]
        for member, fit in zip(members, fits, strict=True):
            if not np.isfinite(fit.held_out).all():
                raise InputError(f"In a Stack, {member!r} predicted a non-number.")
        blend = best_blend(fits, training, validation)
        if self.undersmooth and not training.binary:
            return stretched(blend, training, validation)
        return blend.model

    def classifies(self, by_default: bool) -> bool:
        wanted = super().classifies(by_default)
        return wanted if self.members(wanted) else not wanted

    def check_columns(self, n_columns: int) -> None:
        for one in self._all:
            one.check_columns(n_columns)

    def takes_missing(self) -> bool:
        return all(one.takes_missing() for one in self._all)

    def takes_weights(self) -> bool:
        return all(one.takes_weights() for one in self._all)

    @property
    def _all(self) -> list[Learner]:
        return [as_learner(one) for one in self.learners]
