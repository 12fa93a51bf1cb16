"""What a `DML` fit returns."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import special

from pyimpl import multiple_testing
from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.diagnostics import implied
from pyimpl.dml.solve import combine, solve
from pyimpl.errors import InputError
from pyimpl.folds import Folds
from pyimpl.heterogeneity.averages import GroupCount, column_groups
from pyimpl.heterogeneity.tables import group_table, inference_table
from pyimpl.learners.linear import Linear, Logit
from pyimpl.multiple_testing import Adjustment
from pyimpl.options import Fraction, conform
from pyimpl.result import PerTreatment, Result, critical_value, figure, per_treatment

if TYPE_CHECKING:
    from pyimpl.dml.estimator import DML

EXTREME_PROPENSITY = 0.01
WEAK_INSTRUMENT_F = 10
NO_COVARIATE_EFFECT = (
    'partial_out="instruments" assumes that the outcome has no intercept, and that the covariates '
    'move it only through the treatment. "both" assumes neither.'
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DMLResult(Result):
    """Arrays of rows are rows by repeats by treatments; `predictions` are not clipped."""

    estimator: "DML"
    folds: list[Folds]
    predictions: dict[str, Floats]
    score_a: Floats  # the score is score_a * estimate + score_b
    score_b: Floats
    repeat_estimates: Floats  # repeats by treatments
    repeat_std_errors: Floats
    bootstrap_statistics: Floats | None  # repeats by draws by treatments

    @classmethod
    def build(
        cls, estimator: "DML", data: Data, estimate: Floats, std_error: Floats, **fields: Any
    ) -> Self:
        """The result of either path, with its notes and cautions."""
        result = cls(
            estimator=estimator,
            data=data,
            estimate=per_treatment(data, estimate),
            std_error=per_treatment(data, std_error),
            **fields,
        )
        clipped = f"{result.n_clipped:,} row(s) had a propensity clipped at {estimator.clip:g}."
        notes = [clipped] if result.n_clipped else []
        notes += [NO_COVARIATE_EFFECT] if estimator.partial_out == "instruments" else []
        return replace(result, notes=tuple(notes), cautions=result.cautions + result._doubts())

    @property
    def estimand(self) -> str:
        named = {"iivm": "LATE", "plr": "effect", "pliv": "effect"}
        return named.get(self.estimator.model, self.estimator.estimand)

    @property
    def propensity(self) -> Floats | None:
        """The probability of the treatment (IRM) or instrument (IIVM), as rows by repeats."""
        name = self.estimator.propensity_nuisance
        return None if name is None else self.predictions[name][:, :, 0]

    @property
    def n_clipped(self) -> int:
        """How many rows had their propensity clipped, in any repeat."""
        m, clip = self.propensity, self.estimator.clip
        return 0 if m is None else int(((m < clip) | (m > 1 - clip)).any(axis=1).sum())

    @cached_property
    def nuisance_error(self) -> dict[str, float]:
        """Each nuisance's out-of-fold root mean squared error, on the rows of its own arm.

        It is averaged over repeats and treatments. The adjusted outcome is taken at the estimate.
        """
        return {
            role.name: float(
                np.mean(
                    [
                        role.nuisance(self.data, j, float(theta)).error(
                            self.predictions[role.name][:, r, j]
                        )
                        for (r, j), theta in np.ndenumerate(self.repeat_estimates)
                    ]
                )
            )
            for role in self.estimator.roles(self.data)
        }

    def conf_int(
        self, level: float = 0.95, *, joint: bool = False
    ) -> tuple[PerTreatment, PerTreatment]:
        """Confidence bounds. If `joint`, they cover all treatments' effects at once."""
        estimates, std_errors = self._units()
        critical: Any = critical_value(level)
        if joint:
            largest = np.abs(self._draws()).max(axis=2)
            critical = np.quantile(
                largest, conform(level, Fraction, "level"), axis=1, keepdims=True
            )
        low, high = estimates - critical * std_errors, estimates + critical * std_errors
        return self._plain(np.median(low, axis=0)), self._plain(np.median(high, axis=0))

    def p_adjust(self, method: Literal["romano_wolf"] | Adjustment = "romano_wolf") -> PerTreatment:
        """The p-values, adjusted for testing every treatment."""
        conform(method, Literal["romano_wolf"] | Adjustment, "method")
        statistics = np.divide(*self._units())
        if method == "romano_wolf":
            adjusted = list(map(multiple_testing.romano_wolf, statistics, self._draws()))
        else:
            p_values = 2 * special.ndtr(-np.abs(statistics))
            adjusted = [multiple_testing.adjust(p, method) for p in p_values]
        return self._plain(np.median(adjusted, axis=0))

    def group_effects(
        self, by: Hashable, *, n_groups: int | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The effect in each group of the column `by`, from that group's scores.

        The groups must be covariates or functions of them. Numbers with more than ten values are
        cut at their quartiles, or into `n_groups`.
        """
        conform(n_groups, GroupCount, "n_groups")
        data, dml = self.data, self.estimator
        if by in data.instrument_names:
            raise InputError(f"Group by a covariate; {by!r} is an instrument.")
        if len(data.treatment_names) > 1:
            raise InputError("Group effects need a single treatment.")
        codes, labels = column_groups(data, by, n_groups)
        informative = np.bincount(codes, np.nan_to_num(self.score_a[:, 0, 0]) != 0)
        if informative.min() < 2:
            raise InputError(
                f"Group {labels[int(informative.argmin())]!r} of {by!r} has fewer than 2 rows to "
                "estimate its effect from. Use fewer, larger groups."
            )
        figures = []
        for group in range(len(labels)):
            a, b = (part[:, :, 0].T * (codes == group) for part in (self.score_a, self.score_b))
            roots = np.array(
                [
                    solve(*one, data.clusters, dml.procedure)
                    for one in zip(a, b, self.folds, strict=True)
                ]
            )
            figures.append(
                combine(roots[:, 0], np.sqrt(roots[:, 1]), data.clusters, dml.convention)
            )
        estimates, std_errors = np.array(figures).T
        return group_table(codes, labels, inference_table(estimates, std_errors, level))

    def _units(self) -> tuple[Floats, Floats]:
        """What inference is done on: R's combined estimate, or Python's repeats one by one."""
        if self.estimator.convention == "python":
            return self.repeat_estimates, self.repeat_std_errors
        return np.atleast_2d(self.estimate), np.atleast_2d(self.std_error)

    def _draws(self) -> Floats:
        draws = self.bootstrap_statistics
        if draws is None:
            raise InputError('This needs a bootstrap. Fit DML(..., bootstrap="normal").')
        return draws.reshape(len(self._units()[0]), -1, draws.shape[2])

    def _doubts(self) -> tuple[str, ...]:
        dml, data, doubts = self.estimator, self.data, []
        if (m := self.propensity) is not None:
            too_low = (m < EXTREME_PROPENSITY) & (dml.estimand != "ATT")
            too_high = (m > 1 - EXTREME_PROPENSITY) & (dml.estimand != "ATC")
            arm = (data.instruments if dml.model == "iivm" else data.treatments) == 1
            extreme = (too_low | too_high).any(axis=1)
            heavy = np.where(arm, too_low, too_high).any(axis=1)
            if heavy.any() or extreme.mean() > 0.01:
                doubts.append(
                    f"Poor overlap: {extreme.sum():,} row(s) have a propensity within "
                    f"{EXTREME_PROPENSITY} of 0 or 1, and {heavy.sum():,} of them are in the "
                    f"unlikely arm. The estimate depends on clip={dml.clip:g}."
                )
        if data.instrument_names:
            a = self.score_a[:, 0]
            strength = (
                np.nanmean(a, axis=0) ** 2 / np.nanvar(a, axis=0) * np.isfinite(a).sum(axis=0)
            )
            n_instruments = len(data.instrument_names) if dml.partial_out == "covariates" else 1
            if (first_stage := strength.min() / n_instruments) < WEAK_INSTRUMENT_F:
                doubts.append(
                    f"Weak instrument: the first stage's F is about {first_stage:.2g}, so the "
                    "interval may be far too narrow."
                )
        parametric = all(isinstance(role.learner, Linear | Logit) for role in dml.roles(data))
        if dml.n_folds == 1 and not parametric:
            doubts.append("With n_folds=1 a flexible learner overfits, which biases the estimate.")
        return tuple(doubts)

    @property
    def _clipped_as(self) -> Literal["ATE"]:
        return "ATE"

    def _contrast_weights(self) -> Floats | None:
        if self.estimator.model != "plr":
            return super()._contrast_weights()
        fitted = self.predictions["treatment"][:, :, 0].mean(axis=1)
        return implied.residual_weights(self.data, fitted)

    def _facts(self) -> dict[str, str]:
        errors = (f"{name} {figure(error, 4)}" for name, error in self.nuisance_error.items())
        return super()._facts() | {"Out-of-fold RMSE": ", ".join(errors)}
