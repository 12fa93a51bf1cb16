"""The results of estimators whose effect varies with the covariates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import pandas as pd

from pyimpl import heterogeneity
from pyimpl.arrays import Bools, Floats
from pyimpl.covariates import Design
from pyimpl.errors import InputError
from pyimpl.heterogeneity.evidence import Evidence, gather
from pyimpl.heterogeneity.tables import effect_table as effect_table
from pyimpl.result import Result


class EffectModel(Protocol):
    """A fitted effect function. Implementations are picklable classes."""

    def predict(self, X: Floats) -> Floats:
        """The effect at each row of `X`."""


class RowEffects(Result):
    """An average effect and the effect of each row, with the analyses of how it varies.

    `cate` is out of sample where the method allows. `cate_std_error` is None where the method
    has no valid one.
    """

    cate: Floats
    cate_std_error: Floats | None

    group_effects = heterogeneity.group_effects
    best_linear_projection = heterogeneity.best_linear_projection
    calibration = heterogeneity.calibration
    rank_weighted_effect = heterogeneity.rank_weighted_effect
    r_loss = heterogeneity.r_loss
    plot_effects = heterogeneity.plot_effects

    def predict(self, frame: Any) -> Floats:
        """The effect for each row of a table that has the covariates."""
        return self._predict(self._encode(frame))

    def effects(self, frame: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Row effects with their intervals, for the fitted rows or for those of `frame`."""
        table = self._effects(None if frame is None else self._encode(frame), level)
        if frame is None or isinstance(frame, pd.DataFrame):
            table.index = self.data.index if frame is None else frame.index
        return table

    @cached_property
    def evidence(self) -> Evidence:
        """The doubly robust scores and the residuals that the analyses rest on."""
        return self._gather()

    def _gather(self) -> Evidence:
        return gather(self)

    @cached_property
    def _halves(self) -> dict[int, tuple[Bools, Floats]]:
        """The halves of the rows that refits have predicted so far, with those predictions."""
        return {}

    def _designs(self) -> list[Design]:
        """Every coding of columns that `predict` depends on."""
        return [self.data._design]

    def _encode(self, frame: Any) -> Floats:
        """What the model reads of new rows."""
        return self.data.encode(frame)

    def _predict(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _effects(self, X: Floats | None, level: float) -> pd.DataFrame:
        if X is None:
            return effect_table(self.cate, self.cate_std_error, level)
        return effect_table(*self._predict_with_error(X), level)

    def _predict_with_error(self, X: Floats) -> tuple[Floats, Floats | None]:
        """Effects at new rows and their standard errors. Override it where those are valid."""
        return self._predict(X), None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class VaryingResult(RowEffects):
    """Row effects that the fit stored. `model` is None where it kept none, as on the R path."""

    cate: Floats
    cate_std_error: Floats | None = None
    model: EffectModel | None = None

    def _predict(self, X: Floats) -> Floats:
        model: EffectModel = self._model()
        return model.predict(X)

    def _model(self) -> Any:
        if self.model is None:
            raise InputError(f"This fit in {self.source} kept no model to predict with.")
        return self.model
