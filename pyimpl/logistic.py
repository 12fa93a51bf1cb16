"""The logistic regression, from `glm`'s start to `glm`'s stopping rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from pyimpl.arrays import Floats, Ints
from pyimpl.regression import SERIAL, Design, LinearModel, Solution, centred_design, row_runs, solve
from pyimpl.runtime import Runtime

GLM_TOLERANCE = 1e-11


@dataclass(frozen=True)
class LogitModel(LinearModel):
    """A logistic regression; `predict` gives probabilities."""

    converged: bool = True

    def predict(self, X: Floats) -> Floats:
        return probability(self.linear_predictor(X))


def probability(log_odds: Floats) -> Floats:
    """The inverse logit. Beyond ±30 it is one rounding error from 0 or 1, as in R."""
    extreme = np.abs(log_odds) > 30
    if extreme.any():
        log_odds = np.where(extreme, -np.sign(log_odds) * np.log(np.finfo(float).eps), log_odds)
    return 1 / (1 + np.exp(-log_odds))


def logit(
    X: Floats,
    y: Floats,
    weights: Floats | None = None,
    runtime: Runtime = SERIAL,
    among: Ints | None = None,
) -> LogitModel:
    """The logistic regression of `y`, with the arguments of `least_squares`."""
    centre, design = centred_design(X, among)
    return LogitModel(centre, *solve_logistic(design, y, weights, runtime))


class Working:
    """The weighted regression whose coefficients are Newton's next step."""

    def __init__(self, y: Floats, prior: Floats) -> None:
        self.outcome, self.prior = y, prior
        self.y, self.weights = np.empty((2, len(y)))

    def start(self, rows: slice) -> None:
        """Put these rows where `glm` starts: at their outcomes, drawn towards a half."""
        y, prior = self.outcome[rows], self.prior[rows]
        self.move(rows, np.log((prior * y + 0.5) / (prior * (1 - y) + 0.5)))

    def move(self, rows: slice, log_odds: Floats) -> float:
        """Put these rows at `log_odds`, and return -2 times their log likelihood."""
        y, prior, p = self.outcome[rows], self.prior[rows], probability(log_odds)
        variance = p * (1 - p)
        self.y[rows] = log_odds + (y - p) / variance
        self.weights[rows] = prior * variance
        return float(-2 * (prior * (y * np.log(p) + (1 - y) * np.log(1 - p))).sum())


def solve_logistic(
    design: Design,
    y: Floats,
    weights: Floats | None = None,
    runtime: Runtime = SERIAL,
    offset: Floats | None = None,
) -> tuple[Solution, bool]:
    """Maximum likelihood, and whether it converged. `y` may hold shares."""
    prior = np.broadcast_to(1.0, len(y)) if weights is None else weights
    shift = np.broadcast_to(0.0, len(y)) if offset is None else offset
    runs, working = row_runs(len(y), design(slice(0, 0)).shape[1]), Working(y, prior)
    shares = np.flatnonzero((y > 0) & (y < 1))
    saturated = float(2 * prior[shares] @ (special.entr(y[shares]) + special.entr(1 - y[shares])))

    def move_to(coefficients: Floats) -> float:
        def deviance(run: list[slice]) -> float:
            return sum(working.move(r, design(r) @ coefficients + shift[r]) for r in run)

        return sum(runtime.map(deviance, runs)) - saturated

    def step() -> Solution:
        target = working.y if offset is None else working.y - offset
        return solve(design, target, working.weights, runtime, GLM_TOLERANCE)

    runtime.map(lambda run: list(map(working.start, run)), runs)
    return newton(step(), move_to, step)


def newton(
    solution: Solution, move_to: Callable[[Floats], float], step: Callable[[], Solution]
) -> tuple[Solution, bool]:
    """Go on from the first step's `solution`, and tell whether the deviance settled.

    `move_to` returns the deviance of some coefficients, and `step` the solution from there.
    """
    reached, previous, was_shortened = solution.coefficients, move_to(solution.coefficients), False
    for _ in range(24):
        solution = step()
        current = move_to(proposal := solution.coefficients)
        if abs(current - previous) < 1e-8 * (abs(current) + 0.1):
            return step() if was_shortened else solution, True  # off `glm`'s path, go to the end
        for _ in range(30):  # Newton can overshoot when the arms are nearly separated
            if current < previous:
                break
            current, was_shortened = move_to(proposal := (proposal + reached) / 2), True
        reached, previous = proposal, current
    return replace(solution, coefficients=reached), False
