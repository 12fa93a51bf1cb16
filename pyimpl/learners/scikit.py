"""Any scikit-learn estimator as a learner."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from threadpoolctl import ThreadpoolController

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
        n_jobs = training.runtime.n_jobs
        _settle(model, training.stream.seed(), n_jobs)
        weights = (
            {_weight_argument(model): training.weights} if training.weights is not None else {}
        )
        y = training.y.astype(int) if training.binary else training.y
        try:
            with _openmp(len(sys.modules)).limit(limits=n_jobs):
                model.fit(training.X, y, **weights)
        except ValueError as error:
            raise InputError(
                f"{self!r} failed on a fold's coded covariates, an array of shape "
                f"{training.X.shape} without column names: {error}"
            ) from error
        return _Fitted(model, training.binary, n_jobs)

    def classifies(self, by_default: bool) -> bool:
        from sklearn.base import is_classifier

        return bool(is_classifier(self.estimator))

    def takes_missing(self) -> bool:
        return _takes_missing(self.estimator)

    def takes_weights(self) -> bool:
        return bool(_weight_argument(self.estimator))

    def __repr__(self) -> str:
        return repr(self.estimator)


@lru_cache(maxsize=1)
def _openmp(n_modules: int) -> Any:
    """Finding the libraries takes as long as a small fit, and only an import can add one."""
    return ThreadpoolController().select(user_api="openmp")


def _settle(model: Any, seed: int, n_jobs: int) -> None:
    """Seed each part of `model` that has no seed, and hold it to its share of the threads."""
    for name, value in model.get_params().items():
        option = name.rpartition("__")[2]
        if option == "random_state" and value is None:
            model.set_params(**{name: seed})
        elif option == "n_jobs" and (value is not None or _is_booster(model, name)):
            model.set_params(**{name: n_jobs})
        elif option == "cv" and getattr(value, "random_state", 0) is None:
            value.random_state = seed  # a splitter of the clone; it has no set_params
        elif option in ("param_grid", "param_distributions"):
            for grid in [value] if isinstance(value, Mapping) else value:
                for choices in grid.values():
                    for choice in choices if isinstance(choices, list | tuple) else []:
                        if isinstance(choice, ScikitEstimator):
                            _settle(choice, seed, n_jobs)


def _takes_missing(model: Any) -> bool:
    """The tags of a search or a pipeline do not tell, so ask what meets the missing values."""
    from sklearn.model_selection._search import BaseSearchCV
    from sklearn.utils import get_tags

    if isinstance(model, BaseSearchCV):
        return _takes_missing(model.estimator)
    if not hasattr(model, "steps"):
        return bool(get_tags(model).input_tags.allow_nan)
    for _, step in model.steps:
        if hasattr(step, "missing_values") or hasattr(step, "transformers"):
            return True  # an imputer, or a ColumnTransformer that may hold one
        if step not in (None, "passthrough") and not _takes_missing(step):
            return False
    return True


def _is_booster(model: Any, option: str) -> bool:
    """XGBoost and LightGBM read `n_jobs=None` as every core, and scikit-learn as one."""
    owner = model.get_params().get(option.rpartition("__")[0], model)
    return type(owner).__module__.startswith(("xgboost", "lightgbm"))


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
    n_jobs: int

    def predict(self, X: Floats) -> Floats:
        with _openmp(len(sys.modules)).limit(limits=self.n_jobs):
            if self.binary:
                values = self.model.predict_proba(X) @ self.model.classes_
            else:
                values = self.model.predict(X)
        return np.asarray(values, dtype=np.float64).reshape(len(X))
