"""Any scikit-learn estimator as a learner."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from threadpoolctl import threadpool_limits

from pyimpl.arrays import Floats
from pyimpl.errors import InputError
from pyimpl.learners.base import Learner, Predictor, Training


@runtime_checkable
class ScikitEstimator(Protocol):
    """An estimator that follows scikit-learn's conventions."""

    def fit(self, *args: Any, **kwargs: Any) -> Any: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...


LearnerLike: TypeAlias = Learner | ScikitEstimator


def as_learner(learner: LearnerLike) -> Learner:
    """One of ours as it is, and scikit-learn's behind the same interface."""
    return learner if isinstance(learner, Learner) else Scikit(estimator=learner)


class Scikit(Learner):
    """Fits a clone, so the user's object stays as it is, and seeds whatever they left unseeded."""

    estimator: ScikitEstimator

    def _validate(self) -> None:
        method = "predict_proba" if self.classifies(False) else "predict"
        if not hasattr(self.estimator, method):
            raise InputError(f"{self!r} has no {method}, which a learner of its kind needs.")

    def fit(self, training: Training) -> Predictor:
        from sklearn.base import clone

        model: Any = clone(self.estimator)
        seed, n_jobs = training.stream.seed(), training.runtime.n_jobs
        for name, value in model.get_params().items():
            option = name.rpartition("__")[2]
            if option == "random_state" and value is None:
                model.set_params(**{name: seed})
            elif option == "n_jobs" and (value is not None or _is_booster(model)):
                model.set_params(**{name: n_jobs})
            elif option == "cv" and getattr(value, "random_state", 0) is None:
                value.random_state = seed  # a splitter of the clone; it has no set_params
        weights = (
            {_weight_argument(model): training.weights} if training.weights is not None else {}
        )
        with threadpool_limits(n_jobs, user_api="openmp"):
            model.fit(
                training.X, training.y.astype(int) if training.binary else training.y, **weights
            )
        return _Fitted(model, training.binary)

    def classifies(self, by_default: bool) -> bool:
        from sklearn.base import is_classifier

        return bool(is_classifier(self.estimator))

    def takes_missing(self) -> bool:
        from sklearn.utils import get_tags

        # A pipeline's tags do not tell; its first step is what meets the missing values.
        first = getattr(self.estimator, "steps", [(None, self.estimator)])[0][1]
        return bool(get_tags(first).input_tags.allow_nan)

    def takes_weights(self) -> bool:
        return bool(_weight_argument(self.estimator))

    def __repr__(self) -> str:
        return repr(self.estimator)


def _is_booster(model: Any) -> bool:
    """XGBoost and LightGBM read `n_jobs=None` as every core, and scikit-learn as one."""
    return type(model).__module__.startswith(("xgboost", "lightgbm"))


def _weight_argument(model: Any) -> str:
    """The keyword by which `model.fit` takes weights, or nothing."""
    from sklearn.model_selection._search import BaseSearchCV
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(model, BaseSearchCV):
        return _weight_argument(model.estimator)
    if hasattr(model, "steps"):
        name, last = model.steps[-1]
        return (inner := _weight_argument(last)) and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else ""


@dataclass(frozen=True)
class _Fitted:
    model: Any
    binary: bool

    def predict(self, X: Floats) -> Floats:
        if self.binary:
            return np.asarray(self.model.predict_proba(X) @ self.model.classes_, dtype=np.float64)
        return np.asarray(self.model.predict(X), dtype=np.float64).reshape(len(X))
