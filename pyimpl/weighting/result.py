"""What the estimators that are built on working models return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from pyimpl import balancing
from pyimpl.arrays import Floats
from pyimpl.crossfit import Nuisance
from pyimpl.data import Data
from pyimpl.errors import InputError
from pyimpl.result import Result, figure
from pyimpl.varying import effect_table
from pyimpl.weighting.models import Fitted, ModelBased, is_learned, is_parametric, training_size

NO_STANDARD_ERROR = (
    "There is no standard error: the learner's bias enters in full, and is of unknown size. "
    "DML and TMLE correct it."
)
PROPENSITY_AS_KNOWN = (
    "The standard error treats the learner's propensity as known, and leaves out its bias. "
    "AIPW and DML correct that bias."
)
OVERFITTED = "With n_folds=1 a flexible learner overfits, which biases the estimate."
ROWS_PER_COEFFICIENT = 5  # with fewer, residuals are over a tenth smaller than the errors


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class WeightingResult(Result):
    """`means` are those of the potential outcomes, controls first. `predictions` are unclipped."""

    means: Floats
    covariance: Floats  # of `means`
    predictions: dict[str, Floats]
    clip: float

    @classmethod
    def of_fits(
        cls,
        estimator: ModelBased[Any],
        data: Data,
        fitted: Mapping[str, Fitted],
        means: Floats,
        covariance: Floats,
        **rest: Any,
    ) -> Self:
        """The result of a native fit."""
        models = {name: fit.model for name, fit in fitted.items() if fit.model}
        return cls.build(
            estimator,
            data,
            means,
            covariance,
            unconverged=[name for name, m in models.items() if not getattr(m, "converged", True)],
            n_collinear={name: int((~model.kept).sum()) for name, model in models.items()},
            predictions={name: fit.values for name, fit in fitted.items()},
            **rest,
        )

    @classmethod
    def build(
        cls,
        estimator: ModelBased[Any],
        data: Data,
        means: Floats,
        covariance: Floats,
        *,
        given: Any,
        unconverged: Sequence[str],
        n_collinear: Mapping[str, int],
        cautions: Sequence[str] = (),
        **fields: Any,
    ) -> Self:
        """The result of either path, with its notes and cautions."""
        planned, notes, cautions = estimator.plan(data, given), [], list(cautions)
        if "treatment" not in planned and not all(map(is_parametric, planned.values())):
            covariance = np.full((2, 2), np.nan)
            notes.append(NO_STANDARD_ERROR)
        if list(planned) == ["treatment"] and is_learned(planned["treatment"]):
            notes.append(PROPENSITY_AS_KNOWN)
        if estimator.n_folds == 1 and any(map(is_learned, planned.values())):
            cautions.append(OVERFITTED)
        notes += [
            f"The model of {name} left out {count} column(s) that are collinear in its rows."
            for name, count in n_collinear.items()
            if count
        ]
        cautions += [
            f"The logit of {name} did not converge: some covariates nearly determine it."
            for name in unconverged
        ]
        for name, count in n_collinear.items():
            if name != "treatment" and isinstance(part := planned[name], Nuisance):
                n_rows, size = training_size(part), part.X.shape[1] + 1 - count
                if n_rows < ROWS_PER_COEFFICIENT * size:
                    cautions.append(
                        f"The model of {name} fits {size} coefficients to {n_rows} rows, so the "
                        "standard error is too small. Use fewer covariates, or Lasso()."
                    )
        contrast = np.array([-1.0, 1.0])
        result = cls(
            estimator=estimator,
            data=data,
            estimate=float(contrast @ means),
            std_error=float(np.sqrt(np.maximum(contrast @ covariance @ contrast, 0))),
            means=means,
            covariance=covariance,
            cautions=tuple(cautions),
            **fields,
        )
        if n_clipped := result.n_clipped:
            notes.append(f"{n_clipped:,} row(s) had a propensity clipped at {result.clip:.3g}.")
        # With the propensity at hand, poor overlap costs little to find, and is warned of at once.
        found = result.cautions if result.propensity is None else result.concerns
        return replace(result, notes=tuple(notes), cautions=found)

    @property
    def propensity(self) -> Floats | None:
        """Each row's probability of treatment, if the estimator models it."""
        return self.predictions.get("treatment")

    @property
    def n_clipped(self) -> int:
        """How many rows had their propensity clipped."""
        e, (low, high) = self.propensity, balancing.propensity_bounds(self.estimand, self.clip)
        return 0 if e is None else int(((e < low) | (e > high)).sum())

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """The risk and odds ratios of a 0/1 outcome. `std_error` is that of their logarithms."""
        risks = self.means
        if set(np.unique(self.data.y)) != {0, 1} or not ((risks > 0) & (risks < 1)).all():
            raise InputError("Ratios need a 0/1 outcome, and both risks strictly between 0 and 1.")
        logarithms = np.diff([np.log(risks), special.logit(risks)])[:, 0]
        gradients = np.array([-1, 1]) / np.array([risks, risks * (1 - risks)])
        errors = np.sqrt(np.einsum("ij,jk,ik->i", gradients, self.covariance, gradients))
        table = effect_table(logarithms, errors, level).set_axis(["risk ratio", "odds ratio"])
        return table.transform(np.exp).assign(std_error=errors)

    def _facts(self) -> dict[str, str]:
        control, treated = map(figure, self.means)
        return super()._facts() | {"Mean outcome": f"{treated} if treated, {control} if not"}
