"""Compare a migrated call's result with the numbers that the script itself got."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from causal_parity.comparison import compare
from causal_parity.migration.report import Call
from causal_parity.migration.translation import Step, Translation, refusal
from causal_parity.stages import GIVEN, TOLERANCE, Level, Stage, exact
from causal_parity.trial import SEED_STRIDE
from pyimpl.arrays import Floats
from pyimpl.errors import InputError
from pyimpl.result import Result
from rbridge.errors import RError, RWarning

LOOKS = (5, 20)  # the numbers of seeds: more only if the first margin is missed
MARGIN_IN_SPREADS = 4
LEAST_MARGIN, WIDEST_MARGIN = 0.1, 2.0  # in R's standard errors


@dataclass(frozen=True)
class Figure:
    """An estimate or a standard error that R gave."""

    name: str
    attribute: str
    position: int | None  # among several treatments
    r: float
    r_std_error: float
    scale: float  # below which an error is not taken relative to the figure

    def of(self, result: Result) -> float:
        return float(np.atleast_1d(getattr(result, self.attribute))[self.position or 0])

    def exactly(self, result: Result, level: Level = "exact", **rule: Any) -> Stage:
        return exact(self.name, self.of(result), self.r, level=level, scale=self.scale, **rule)

    def allowance(self, stage: Stage) -> float:
        """The limit of a stage, in the figure's own units."""
        if stage.level == "statistical":
            return stage.limit * self.r_std_error
        return TOLERANCE * max(abs(self.r), self.scale)


def figures(estimates: Floats, std_errors: Floats) -> Iterator[Figure]:
    for k, (estimate, error) in enumerate(
        zip(estimates.tolist(), std_errors.tolist(), strict=True)
    ):
        position, suffix = (k, f" {k + 1}") if len(estimates) > 1 else (None, "")
        unit = error if error > 0 else 1e-4 * abs(estimate)
        yield Figure(f"estimate{suffix}", "estimate", position, estimate, unit, unit)
        rounding = 1e-4 * abs(estimate)  # all that a standard error holds after a perfect fit
        yield Figure(f"standard error{suffix}", "std_error", position, error, unit, rounding)


def given_stages(result: Result, estimates: Floats, std_errors: Floats) -> tuple[Stage, ...]:
    """The stages of a native fit that was handed R's predictions or draws."""
    return tuple(figure.exactly(result, GIVEN) for figure in figures(estimates, std_errors))


def call(step: Step, function: Callable[[], Result] | None) -> Call:
    """Run the function that was written for a call, and compare its result with R's."""
    if step.translation is None or function is None:
        return Call(step.name, step.call, reason=step.refusal)
    try:
        result = function()
        found = _stages(step.translation, result)
    except Exception as error:
        return Call(step.name, step.call, reason=refusal(error))
    return Call(
        step.name, step.call, result, tuple(found), (*step.translation.notes, *result.notes)
    )


def _stages(translation: Translation, result: Result) -> list[Stage]:
    """Every stage of one call. A random one that happens to be exact is reported as exact."""
    final = list(figures(translation.estimate, translation.std_error))
    found = [exact(name, read(result), r) for name, (read, r) in translation.earlier.items()]
    rule = translation.std_error_rule
    closing = [
        figure.exactly(result, by_r_rule=lambda: rule.recompute(result), defect=rule.defect)
        if rule and figure.attribute == "std_error"
        else figure.exactly(result)
        for figure in final
    ]
    if all(stage.verdict != "differs" for stage in [*found, *closing]):
        return [*found, *closing]
    if translation.is_random:
        within = _within_margins(translation, final, result)
        return [*found, *translation.given_stages, *within]
    return _explained(translation, final, [*found, *closing])


def _within_margins(translation: Translation, final: list[Figure], result: Result) -> list[Stage]:
    """R's one run against ours. Two runs differ by √2 times the spread of one over seeds."""
    same_folds = {"folds": result.folds} if hasattr(result, "folds") else {}

    @cache
    def rerun(k: int) -> list[float]:
        reseeded = result.estimator.replace(seed=k * SEED_STRIDE)
        other = reseeded.fit(result.data, **same_folds) if k else result
        return [figure.of(other) for figure in final]

    for n_seeds in LOOKS:
        spreads = np.std([rerun(k) for k in range(n_seeds)], axis=0, ddof=1)
        found = [
            _within_margin(translation, figure, result, spread, n_seeds)
            for figure, spread in zip(final, spreads, strict=True)
        ]
        if all(stage.verdict != "differs" for stage in found):
            break
    return found


def _within_margin(
    translation: Translation, figure: Figure, result: Result, spread: float, n_seeds: int
) -> Stage:
    unit, ours = figure.r_std_error, figure.of(result)
    margin = max(MARGIN_IN_SPREADS * math.sqrt(2) * float(spread) / unit, LEAST_MARGIN)
    rule = translation.std_error_rule if figure.attribute == "std_error" else None
    as_in_r = rule.recompute(result) if rule else ours
    gap = abs(as_in_r - figure.r) / unit
    detail = f"The gap is {gap:.2g} standard errors; {n_seeds} seeds give a margin of {margin:.2g}."
    stage = Stage(figure.name, "statistical", ours, figure.r, gap, margin, "agrees", detail)
    if not gap <= margin:
        return replace(stage, verdict="differs")
    if margin > WIDEST_MARGIN:
        detail += " The result depends too much on the seed for one run of R to confirm it."
        return replace(stage, verdict="inconclusive", detail=detail)
    if rule and not math.isclose(as_in_r, ours, rel_tol=TOLERANCE):
        return replace(stage, verdict="explained", detail=f"{rule.defect} By R's rule: {detail}")
    return stage


def _explained(translation: Translation, final: list[Figure], found: list[Stage]) -> list[Stage]:
    """A figure is explained if the bridge gets the script's number, and `compare` explains it."""
    try:
        with warnings.catch_warnings(action="ignore", category=RWarning):  # the script gave them
            comparison = compare(translation.estimator, translation.data, **translation.given)
    except (InputError, RError):
        return found
    if comparison.verdict != "explained":
        return found
    in_r = [exact(name, read(comparison.r), r) for name, (read, r) in translation.earlier.items()]
    in_r += [figure.exactly(comparison.r) for figure in final]
    defects = {step.stage: step.detail for step in comparison.steps if step.verdict == "explained"}
    return [
        replace(
            stage,
            verdict="explained",
            detail=defects.get(stage.stage, next(iter(defects.values()))),
        )
        if stage.verdict == "differs" and again.verdict == "agrees"
        else stage
        for stage, again in zip(found, in_r, strict=True)
    ]
