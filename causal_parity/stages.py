"""The tests that one stage of a comparison can pass: exact, and statistical."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from scipy import special

from pyimpl.result import Result

Verdict: TypeAlias = Literal["agrees", "explained", "inconclusive", "differs"]
Level: TypeAlias = Literal["exact", "exact given the nuisances", "statistical"]

GIVEN: Level = "exact given the nuisances"
TOLERANCE = 1e-8
MARGIN_IN_SPREADS = 2
LEAST_MARGIN = 0.05  # of a standard error


@dataclass(frozen=True)
class Stage:
    """One step of an estimator on both paths. `python` and `r` are an array's worst entry."""

    stage: str
    level: Level
    python: float
    r: float
    error: float
    limit: float
    verdict: Verdict
    detail: str = ""


def worst(stages: Iterable[Stage]) -> Verdict:
    """The verdict on all stages together."""
    return max((stage.verdict for stage in stages), key=get_args(Verdict).index)


def exact(
    name: str,
    python: Any,
    r: Any,
    *,
    level: Level = "exact",
    scale: float = 0.0,
    by_r_rule: Callable[[], Any] | None = None,
    defect: str = "",
) -> Stage:
    """Compare numbers or arrays, relative to R's largest or to `scale` if that is larger.

    `by_r_rule` recomputes R's figure from Python's result where R has a known `defect`. It is
    tried only on a disagreement, and explains it only if it gives R's figure.
    """
    ours, theirs = np.asarray(python, dtype=float), np.asarray(r, dtype=float)
    if ours.size != theirs.size:
        detail = f"Python has {ours.size} values and R {theirs.size}."
        return Stage(name, level, ours.size, theirs.size, math.inf, TOLERANCE, "differs", detail)
    if not ours.size:
        return Stage(name, level, math.nan, math.nan, 0, TOLERANCE, "agrees")
    ours, theirs = ours.ravel(), theirs.ravel()
    errors = _relative_errors(ours, theirs, scale)
    at = int(errors.argmax())
    figures = name, level, float(ours[at]), float(theirs[at]), float(errors[at]), TOLERANCE
    if errors[at] <= TOLERANCE:
        return Stage(*figures, "agrees")
    if by_r_rule and exact(name, by_r_rule(), r, scale=scale).verdict == "agrees":
        return Stage(*figures, "explained", defect)
    n_off = int((errors > TOLERANCE).sum())
    where = f"{n_off:,} of {ours.size:,} values differ, the most at position {at}."
    return Stage(*figures, "differs", where if ours.size > 1 else "")


def effect(python: Result, r: Result, level: Level = "exact") -> Iterator[Stage]:
    """The last two stages of most estimators. An estimate near 0 is judged against its error."""
    yield exact("estimate", python.estimate, r.estimate, level=level, scale=_largest(r.std_error))
    # After a perfect fit, a standard error is only the estimate's rounding error.
    rounding = _largest(r.estimate) * 1e-4
    yield exact("standard error", python.std_error, r.std_error, level=level, scale=rounding)


def equivalent(
    name: str, python: Any, r: Any, *, unit: float, least_margin: float, alpha: float = 0.05
) -> Stage:
    """Two one-sided t tests that the mean gap, over the same seeds, lies within a margin.

    Gaps are measured in `unit`. The margin is twice R's own seed-to-seed standard deviation, and
    at least `least_margin`. The stage differs when the gap lies beyond the margin just as surely.
    """
    n, means = len(r), (float(np.mean(python)), float(np.mean(r)))
    gaps = (np.asarray(python) - r) / unit
    gap = abs(float(gaps.mean()))
    if n < 2:
        detail = "One seed cannot show R's spread."
        return Stage(name, "statistical", *means, gap, math.nan, "inconclusive", detail)
    margin = max(MARGIN_IN_SPREADS * float(np.std(r, ddof=1)) / unit, least_margin)
    doubt = float(special.stdtrit(n - 1, 1 - alpha) * gaps.std(ddof=1)) / math.sqrt(n)
    verdict: Verdict = "differs"
    if gap + doubt <= margin:
        verdict = "agrees"
    elif gap - doubt <= margin:
        verdict = "inconclusive"
    detail = f"Over {n} seeds the gap is {gap:.2g} ± {doubt:.2g}, against a margin of {margin:.2g}."
    return Stage(name, "statistical", *means, gap, margin, verdict, detail)


def _largest(values: Any) -> float:
    """The largest finite size. An infinite one would make every error relative to it zero."""
    sizes = np.abs(np.asarray(values, dtype=float))
    return float(np.max(sizes, where=np.isfinite(sizes), initial=0))


def _relative_errors(ours: Any, theirs: Any, scale: float) -> Any:
    size = max(_largest(theirs), _largest(scale), np.finfo(float).tiny)
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(same, 0, np.nan_to_num(np.abs(ours - theirs) / size, nan=np.inf))
