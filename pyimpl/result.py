"""What a fit returns, on either path."""

import html
import math
import textwrap
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from pyimpl.arrays import Floats
from pyimpl.data import Data
from pyimpl.errors import EstimationWarning, InputError
from pyimpl.options import Estimand, Fraction, conform

if TYPE_CHECKING:
    from pyimpl.diagnostics.confounding import Sensitivity
    from pyimpl.diagnostics.support import Overlap
    from pyimpl.estimator import Estimator

# A float; with several treatments, a Series that has one for each.
PerTreatment: TypeAlias = Any


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """An average effect with its standard error. Each estimator's subclass adds its own fields.

    `notes` are facts about the fit, and `cautions` reasons to doubt it, which are also warned.
    `std_error` is NaN only where a note says why the method has none. The diagnostics read a
    subclass's `propensity` (by rows, or rows by repeats) if it has one.
    """

    estimator: "Estimator[Any]"
    data: Data
    estimate: PerTreatment
    std_error: PerTreatment
    df: float = math.inf  # of the t distribution behind tests and intervals
    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    given: tuple[str, ...] = ()  # the names of what the caller supplied, such as "propensity"
    source: str = "Python"
    r_output: dict[str, Any] = field(default_factory=dict)  # all that the R code returned

    @property
    def n_obs(self) -> int:
        """The number of rows that the fit was given."""
        return self.data.n_obs

    @property
    def estimand(self) -> str:
        """What `estimate` estimates."""
        return self.estimator.estimand

    @property
    def statistic(self) -> PerTreatment:
        """The estimate in standard errors."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._plain(
                np.where(self.estimate == 0, 0, np.divide(self.estimate, self.std_error))
            )

    @property
    def p_value(self) -> PerTreatment:
        """The two-sided p-value for no effect."""
        return self._plain(2 * special.stdtr(self.df, -np.abs(self.statistic)))

    def conf_int(self, level: float = 0.95) -> tuple[PerTreatment, PerTreatment]:
        """The lower and upper bounds of the confidence interval."""
        half_width = critical_value(level, self.df) * self.std_error
        return self.estimate - half_width, self.estimate + half_width

    @cached_property
    def concerns(self) -> tuple[str, ...]:
        """`cautions`, and one about poor overlap, which `fit` does not stop to look for."""
        from pyimpl.diagnostics.support import POOR, remarks

        is_told = any(caution.startswith(POOR) for caution in self.cautions)
        return self.cautions if is_told else self.cautions + remarks(self)

    @property
    def adjusted_for(self) -> Floats:
        """The covariates that the estimate holds fixed."""
        return self.data.X

    @property
    def weights(self) -> "pd.Series[float]":
        """The estimator's weight for each row within its arm. A regression's can be negative."""
        from pyimpl.diagnostics.implied import require_weights

        return pd.Series(require_weights(self), index=self.data.index, name="weight")

    def overlap(self) -> "Overlap":
        """How far the arms share their covariates: see `pyimpl.diagnostics.Overlap`."""
        from pyimpl.diagnostics.support import overlap

        return overlap(self)

    def balance(self, covariates: str | Sequence[Hashable] | None = None) -> pd.DataFrame:
        """Covariate balance without and with `weights`: see `pyimpl.diagnostics.balance`."""
        from pyimpl.diagnostics.balance_table import balance

        return balance(self.data, self.weights, covariates)

    def sensitivity(self, level: float = 0.95) -> "Sensitivity":
        """What an unobserved confounder could do: see `pyimpl.diagnostics.Sensitivity`."""
        from pyimpl.diagnostics.confounding import sensitivity

        return sensitivity(self, level)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row per treatment, with the columns of R's broom."""
        low, high = self.conf_int(level)
        figures = {
            "estimate": self.estimate,
            "std_error": self.std_error,
            "statistic": self.statistic,
            "p_value": self.p_value,
            "conf_low": low,
            "conf_high": high,
        }
        labels = {"term": list(self.data.treatment_names), "estimand": self.estimand}
        return pd.DataFrame(labels | {name: np.atleast_1d(x) for name, x in figures.items()})

    def to_dict(self) -> dict[str, Any]:
        """The specification and the figures as plain values, ready for JSON."""
        table = self.tidy().drop(columns="estimand").astype(object)
        figures = table.replace({math.nan: None}).to_dict("list")
        return {
            "estimator": repr(self.estimator),
            "source": self.source,
            "estimand": self.estimand,
            "outcome": self.data.outcome,
            "covariates": list(self.data.names),
            **{str(name): x[0] if len(x) == 1 else x for name, x in figures.items()},
            "n_obs": self.n_obs,
            "n_dropped": self.data.n_dropped,
            "notes": list(self.notes),
            "cautions": list(self.concerns),
        }

    def summary(self, level: float = 0.95) -> "Text":
        """The estimate, what it was estimated from, and anything that calls for care."""
        table = self.tidy(level)
        shown = pd.DataFrame(
            {
                "": table["estimand"] + " of " + table["term"].astype(str),
                "estimate": table["estimate"].map(figure),
                "std. error": table["std_error"].map(figure),
                "p-value": table["p_value"].map(lambda p: figure(p, 3)),
                f"{100 * level:g}% interval": [
                    f"[{figure(low)}, {figure(high)}]"
                    for low, high in zip(table["conf_low"], table["conf_high"], strict=True)
                ],
            }
        )
        facts = [f"{name}: {value}" for name, value in self._facts().items()]
        remarks = [f"Note: {note}" for note in self.notes]
        remarks += [f"Caution: {caution}" for caution in self.concerns]
        title = textwrap.shorten(repr(self.estimator), 400, placeholder=" ...)")
        lines = [textwrap.fill(line, 100, subsequent_indent="  ") for line in facts + remarks]
        return Text(
            "\n".join([f"{title}, in {self.source}", "", shown.to_string(index=False), "", *lines])
        )

    def finished(self, given: Mapping[str, Any]) -> Self:
        """What `fit` hands over: never a non-number without its reason. Cautions are warned."""
        remarks = " ".join(self.notes + self.cautions)
        is_explained = np.isfinite(self.std_error).all() or "standard error" in remarks
        if not (np.isfinite(self.estimate).all() and is_explained):
            raise InputError(
                f"{self.estimator!r} has no finite estimate and standard error on these data. "
                "Look for arms that do not overlap, or values too large to square."
            )
        for caution in self.cautions:
            warnings.warn(caution, EstimationWarning, stacklevel=3)
        names = tuple(name for name, value in given.items() if not isinstance(value, bool | None))
        return replace(self, given=names) if names else self

    @property
    def _clipped_as(self) -> Estimand:
        """The estimand whose ends of the propensity were clipped."""
        return self.estimator.estimand

    def _contrast_weights(self) -> Floats | None:
        """`weights` at any scale, or None. By default, the inverses of the fit's propensities."""
        from pyimpl.diagnostics.implied import inverse_propensity_weights, own_propensity

        e = own_propensity(self)
        return None if e is None else inverse_propensity_weights(self, e)

    def _facts(self) -> dict[str, str]:
        """The lines of `summary` below its table. Subclasses add theirs."""
        data = self.data
        dropped = f" ({data.n_dropped:,} more dropped for missing values)" * bool(data.n_dropped)
        more = f" and {len(data.names) - 40} more" * (len(data.names) > 40)
        facts = {
            "Outcome": str(data.outcome),
            "Rows": f"{data.n_obs:,}{dropped}",
            "Covariates": ", ".join(data.names[:40]) + more or "none",
            "Weights": "" if data.weights is None else str(data.weights_name),
            "Clusters": ", ".join(map(str, data.cluster_names)),
            "Instruments": ", ".join(map(str, data.instrument_names)),
            "Given": ", ".join(self.given),
        }
        return {name: value for name, value in facts.items() if value}

    def _plain(self, values: Any) -> PerTreatment:
        return per_treatment(self.data, values)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class Text(str):
    """Text that shows as itself at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


def per_treatment(data: Data, values: Any) -> PerTreatment:
    """A float for one treatment, and a Series for several."""
    if len(data.treatment_names) == 1:
        return float(np.asarray(values).item())
    return pd.Series(np.asarray(values), index=list(data.treatment_names))


def critical_value(level: float, df: float = math.inf) -> float:
    """The multiple of a standard error that a two-sided interval spans on each side."""
    return float(special.stdtrit(df, (1 + conform(level, Fraction, "level")) / 2))


def figure(value: float, digits: int = 6) -> str:
    """A number as reports show it."""
    return "none" if math.isnan(value) else f"{value:.{digits}g}"
