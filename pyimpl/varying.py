"""The result of an estimator whose effect varies with the covariates."""

from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from pyimpl.arrays import Floats
from pyimpl.errors import InputError
from pyimpl.result import Result, critical_value


class EffectModel(Protocol):
    """A fitted effect function. Implementations are picklable classes."""

    def predict(self, X: Floats) -> Floats:
        """The effect at each row of `X`."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class VaryingResult(Result):
    """An average effect and the effect of each row.

    `cate` is out of sample where the method allows. `cate_std_error` is None where the method
    has no valid one, and `model` is None where the fit kept no model, as on the R path.
    """

    cate: Floats
    cate_std_error: Floats | None = None
    model: EffectModel | None = None

    def predict(self, frame: Any) -> Floats:
        """The effect for each row of a table that has the covariates."""
        model: EffectModel = self._model()
        return model.predict(self._encode(frame))

    def effects(self, frame: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Row effects with their intervals, for the fitted rows or for those of `frame`."""
        table = self._effects(None if frame is None else self._encode(frame), level)
        if frame is None or isinstance(frame, pd.DataFrame):
            table.index = self.data.index if frame is None else frame.index
        return table

    def _encode(self, frame: Any) -> Floats:
        """What the model reads of new rows."""
        return self.data.encode(frame)

    def _effects(self, X: Floats | None, level: float) -> pd.DataFrame:
        if X is None:
            return effect_table(self.cate, self.cate_std_error, level)
        return effect_table(*self._predict_with_error(X), level)

    def _predict_with_error(self, X: Floats) -> tuple[Floats, Floats | None]:
        """Effects at new rows and their standard errors. Override it where those are valid."""
        return self._model().predict(X), None

    def _model(self) -> Any:
        if self.model is None:
            raise InputError(f"This fit in {self.source} kept no model to predict with.")
        return self.model


def effect_table(estimate: Floats, std_error: Floats | None, level: float = 0.95) -> pd.DataFrame:
    """Estimates with normal intervals, or alone where there is no standard error."""
    table = pd.DataFrame({"estimate": estimate})
    if std_error is not None:
        half_width = critical_value(level) * std_error
        table["std_error"] = std_error
        table["conf_low"], table["conf_high"] = estimate - half_width, estimate + half_width
    return table
