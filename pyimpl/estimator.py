"""What every estimator shares: its checks on the data, and `fit`."""

import inspect
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from pyimpl.arrays import Floats
from pyimpl.data import Data, is_binary
from pyimpl.errors import InputError
from pyimpl.options import Estimand, Options
from pyimpl.result import Result
from pyimpl.runtime import Runtime, single_threaded_blas

ResultType_co = TypeVar("ResultType_co", bound=Result, covariant=True)
Feature: TypeAlias = Literal[
    "weights",
    "clusters",
    "two-way clusters",
    "instruments",
    "several treatments",
    "missing covariates",
    "a treatment that is not binary",
]


class Estimator(Options, Generic[ResultType_co]):
    """An immutable specification. Subclasses declare options and write `_fit`."""

    estimand: Estimand = "ATE"

    smallest_arm: ClassVar[int] = 2

    def fit(
        self,
        data: Data,
        *,
        n_jobs: int | None = None,
        progress: bool | None = None,
        client: Any = None,
        **given: Any,
    ) -> ResultType_co:
        """Estimate natively, on `n_jobs` threads (default: every core).

        With `client`, a Dask client or a scheduler's address, any cross-fitting runs there.
        `given` takes what an estimator lets the caller supply, such as DML's `folds`. Any that
        models the treatment takes a known `propensity`: a number, one per row, or a column's name.
        """
        runtime = Runtime.of(n_jobs, progress, client)
        checked = self.check(data, **given)
        with single_threaded_blas():
            result = self._fit(data, runtime, **checked)
        return result.finished(given)

    def check(self, data: Data, **given: Any) -> dict[str, Any]:
        """Refuse data that this specification cannot use. Both paths call it before any work.

        It returns `given` as `_fit` takes it.
        """
        name = type(self).__name__
        if not isinstance(data, Data):
            raise InputError(
                f"{name} takes a pyimpl.Data; got a {type(data).__name__}. "
                "Wrap the table: Data(frame, outcome=..., treatment=..., covariates=...)."
            )
        accepted = inspect.signature(self._fit).parameters.keys()
        known = require_per_row(data, given.pop("propensity", None), "propensity")
        if known is not None:
            if known.min() < 0 or known.max() > 1:
                raise InputError("propensity must lie between 0 and 1.")
            if "predictions" in accepted:
                given["predictions"] = _with_treatment(given.get("predictions"), known)
            else:
                given["propensity"] = known
        for argument in given.keys() - accepted:
            raise InputError(f"{name} cannot be given {argument!r}.")
        honoured = self._honours()
        present: dict[Feature, Any] = {
            "weights": data.weights is not None,
            "clusters": data.cluster_names,
            "two-way clusters": len(data.cluster_names) > 1,
            "instruments": data.instrument_names,
            "several treatments": len(data.treatment_names) > 1,
            "missing covariates": data.missing == "keep" and np.isnan(data.X).any(),
        }
        for feature, is_present in present.items():
            if is_present and feature not in honoured:
                raise InputError(
                    f"{self!r} cannot honour {feature}. "
                    "Leave them out of Data, or choose another estimator."
                )
        for treatment, values in zip(data.treatment_names, data.treatments.T, strict=True):
            if "a treatment that is not binary" not in honoured or is_binary(values):
                require_arms(treatment, values, self.smallest_arm)
            elif values.min() == values.max():
                raise InputError(
                    f"Treatment {treatment!r} is constant, so it has no effect to find."
                )
        for cluster, codes in zip(data.cluster_names, data.clusters.T, strict=True):
            if codes.max() == 0:
                raise InputError(f"Cluster {cluster!r} has one value; a variance needs several.")
            # Residuals sum to zero within an arm, so its only cluster would show no variance.
            if is_binary(data.d) and not all(np.ptp(codes[data.d == arm]) for arm in (0, 1)):
                raise InputError(
                    f"An arm of {data.treatment!r} lies in one cluster of {cluster!r}, and a "
                    "variance needs several. Cluster at a finer level."
                )
        self._check(data, **given)
        return given

    def _honours(self) -> set[Feature]:
        """The features of `Data` that this specification can take. It refuses all others."""
        return set()

    def _check(self, data: Data) -> None:
        """This estimator's own checks. It takes the same further keywords as `_fit`."""

    def _fit(self, data: Data, runtime: Runtime) -> ResultType_co:
        raise NotImplementedError


def _with_treatment(predictions: Any, propensity: Floats) -> dict[str, Any]:
    if not isinstance(predictions, Mapping | None) or "treatment" in (predictions or {}):
        raise InputError('Beside propensity, predictions must be a dict without "treatment".')
    return {**(predictions or {}), "treatment": propensity}


def require_arms(name: Hashable, values: Floats, smallest: int) -> None:
    """Refuse a column that is not 0/1, or that has fewer than `smallest` rows of either."""
    if not is_binary(values):
        distinct = np.unique(values)
        shown = ", ".join(f"{value:g}" for value in distinct[:5])
        raise InputError(
            f"Column {name!r} must be binary, but holds {shown}{', ...' * (len(distinct) > 5)}. "
            "Code it 1 (or True) for the treated and 0 (or False) for the others."
        )
    n_treated = int(values.sum())
    for arm, size in [("treated", n_treated), ("control", len(values) - n_treated)]:
        if size < smallest:
            raise InputError(
                f"Column {name!r} has {size} {arm} row(s), and this estimator needs at least "
                f"{smallest} in each arm. Check its coding and any filter on the rows."
            )


def require_folds(data: Data, n_folds: int) -> None:
    """Refuse more folds than an arm has rows, or than there are clusters."""
    require_arms(data.treatment, data.d, n_folds)
    if n_folds > (n_clusters := data.units.max() + 1):
        raise InputError(f"n_folds={n_folds}, but there are {n_clusters} clusters.")


def require_aligned(data: Data, values: Any, name: str) -> None:
    """Refuse a caller's labelled values whose rows are not the data's, since position decides."""
    if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(data.index):
        raise InputError(f"{name} has another index than the data. Reindex it, or pass an array.")


def require_per_row(data: Data, values: Any, name: str) -> Floats | None:
    """A caller's number, numbers or column's name, as one number for each row."""
    if values is None:
        return None
    if isinstance(values, str):
        return data.column(values)
    require_aligned(data, values, name)
    try:
        numbers = np.broadcast_to(np.asarray(values, dtype=float), data.n_obs).copy()
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be one number, or one for each of the {data.n_obs:,} rows."
        ) from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} has missing or infinite values.")
    return numbers
