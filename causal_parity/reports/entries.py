"""The results that a table or a page shows, each under a label."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from causal_parity.comparison import Comparison
from pyimpl.errors import InputError
from pyimpl.result import Result

Fit: TypeAlias = Result | Comparison[Any]
Fits: TypeAlias = Fit | Iterable[Fit] | Mapping[Any, Fit]

LABEL_WIDTH = 60


@dataclass(frozen=True)
class Entry:
    """One specification, with its result on one path or on both."""

    label: str
    paths: dict[str, Result]
    comparison: Comparison[Any] | None

    @property
    def result(self) -> Result:
        """The Python result, if there is one."""
        return next(iter(self.paths.values()))

    @property
    def concerns(self) -> list[str]:
        return list((self.comparison or self.result).concerns)


def entries(fits: Fits) -> list[Entry]:
    """A mapping's keys are the labels. Otherwise the estimators are told apart by their options."""
    listed = list(fits.values() if isinstance(fits, Mapping) else _listed(fits))
    if not listed:
        raise InputError("There is nothing to report. Pass one or more results.")
    for fit in listed:
        if not isinstance(fit, Result | Comparison):
            raise InputError(
                f"Pass what `fit` or `compare` returns, or a list or dict of them; got {fit!r:.80}."
            )
    paths = list(map(_paths, listed))
    labels = map(str, fits) if isinstance(fits, Mapping) else _labels(paths)
    return [
        Entry(label, results, fit if isinstance(fit, Comparison) else None)
        for label, results, fit in zip(labels, paths, listed, strict=True)
    ]


def _listed(fits: Any) -> Iterable[Any]:
    return fits if isinstance(fits, Iterable) else [fits]


def _paths(fit: Fit) -> dict[str, Result]:
    if isinstance(fit, Comparison):
        return {"Python": fit.python, "R": fit.r}
    return {"Python" if fit.source == "Python" else "R": fit}


def _labels(paths: list[dict[str, Result]]) -> list[str]:
    estimators = [next(iter(results.values())).estimator for results in paths]
    labels = []
    for estimator in estimators:
        kin = [other.options() for other in estimators if type(other) is type(estimator)]
        distinctive = ", ".join(
            f"{name}={value!r}"
            for name, value in estimator.options().items()
            if name != "estimand" and any(repr(other[name]) != repr(value) for other in kin)
        )
        if len(distinctive) > LABEL_WIDTH:
            distinctive = f"{distinctive[:LABEL_WIDTH]}..."
        labels.append(type(estimator).__name__ + (f"({distinctive})" if distinctive else ""))
    repeats = Counter(labels)
    return [f"{label} ({k})" if repeats[label] > 1 else label for k, label in enumerate(labels, 1)]
