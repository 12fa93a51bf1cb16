"""What a meta-learner returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimpl import columns
from pyimpl.arrays import Floats
from pyimpl.covariates import Design
from pyimpl.errors import InputError
from pyimpl.folds import Folds
from pyimpl.heterogeneity.evidence import Evidence
from pyimpl.heterogeneity.linear import JointTest, LinearEffect
from pyimpl.result import figure
from pyimpl.varying import VaryingResult, effect_table


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MetaLearnerResult(VaryingResult):
    """`predictions` are the first stage's, out of fold and unclipped, by the nuisance's name.

    `cate` is out of fold too, except after a linear final stage.
    """

    folds: Folds
    predictions: dict[str, Floats]
    nuisance_error: dict[str, float]
    n_clipped: int
    modifiers: Design | None = None  # the effect's own columns, if it has any
    variation_kept: float = 1.0  # the share of the final learner's, after shrinking
    own_evidence: Evidence | None = None

    @property
    def propensity(self) -> Floats:
        return self.predictions["treatment"]

    def effect_coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """After a linear final stage: the effect where all modifiers are 0, and its slopes."""
        line = self._line()
        table = line.table((self.modifiers or self.data).names, level)
        return table[["estimate"]] if self.cate_std_error is None else table

    def heterogeneity_test(self) -> JointTest:
        """After a linear final stage: the F test that all the slopes are zero."""
        line = self._line()
        if self.cate_std_error is None:
            raise InputError(" ".join(self.notes))
        return line.joint_test(self.data.clusters)

    def _line(self) -> LinearEffect:
        if not isinstance(self.model, LinearEffect):
            raise InputError(
                "This fit has no coefficients. Use an IPWLearner, DRLearner or RLearner with "
                "final_learner=Linear(), or call best_linear_projection() or calibration()."
            )
        return self.model

    def _gather(self) -> Evidence:
        return self.own_evidence or super()._gather()

    def _designs(self) -> list[Design]:
        return [self.modifiers] if self.modifiers else super()._designs()

    def _encode(self, frame: Any) -> Floats:
        if self.modifiers is None:
            return super()._encode(frame)
        return self.modifiers.encode(columns.to_pandas(frame))

    def _effects(self, X: Floats | None, level: float) -> pd.DataFrame:
        if self.cate_std_error is None:
            return super()._effects(X, level)
        line, X = self._line(), (self.modifiers or self.data).X if X is None else X
        return effect_table(line.predict(X), line.std_errors(X), level, line.df)

    def _facts(self) -> dict[str, str]:
        quartiles = np.quantile(self.cate, [0.25, 0.5, 0.75])
        errors = (f"{name} {figure(error, 4)}" for name, error in self.nuisance_error.items())
        facts = {
            "Effect modifiers": ", ".join(self.modifiers.names) if self.modifiers else "",
            "Quartiles of the row effects": ", ".join(figure(q, 4) for q in quartiles),
            "Variation kept": f"{self.variation_kept:.0%}" * (self.variation_kept < 1),
            "Out-of-fold RMSE": ", ".join(errors),
        }
        return super()._facts() | {name: value for name, value in facts.items() if value}
