"""How each estimator did, with the Monte Carlo error of every figure."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self, TypeAlias, get_args

import numpy as np
import pandas as pd

from causal_parity.studies.store import Store
from pyimpl import plotting
from pyimpl.errors import InputError
from pyimpl.options import Range, conform
from pyimpl.result import Text, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Measure: TypeAlias = Literal[
    "bias", "variance", "mse", "std_error", "coverage", "length", "seconds", "failures", "cautions"
]
CELL = ["design", "estimator", "path"]
SHOWN: list[Measure] = ["bias", "variance", "mse", "coverage", "length", "seconds", "failures"]


@dataclass(frozen=True, repr=False, eq=False)
class StudyResult:
    """`draws` has one row per fit."""

    draws: pd.DataFrame

    @classmethod
    def load(cls, store: str | PathLike[str], study: int = -1) -> Self:
        """What a study in the file `store` has finished: by default the latest, even as it runs."""
        store = Path(store).expanduser()
        if not store.is_file() or not store.stat().st_size:
            raise InputError(f"There is no stored study at {store}.")
        with Store.open(store) as stored:
            studies = stored.studies() or [([], 0)]
            conform(study, Annotated[int, Range(-len(studies), len(studies) - 1)], "study")
            return cls(stored.read(*studies[study]))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per design, estimator and path. Each measure has its Monte Carlo error beside it.

        `failures` and `cautions` are shares of the draws. The others leave failed fits out.
        """
        draws = self.draws
        cells = [draws[name] for name in CELL]
        error = draws.estimate - draws.truth
        by_cell = error.groupby(cells, sort=False)
        n = by_cell.transform("count")
        covered = (draws.conf_low <= draws.truth) & (draws.truth <= draws.conf_high)
        # Every measure is the mean of one number per draw, so its error is that of a mean.
        per_draw = pd.DataFrame(
            {
                "bias": error,
                "variance": (error - by_cell.transform("mean")) ** 2 * n / (n - 1),
                "mse": error**2,
                "std_error": draws.std_error,
                "coverage": covered.astype(float).where(draws.conf_low.notna()),
                "length": draws.conf_high - draws.conf_low,
                "seconds": draws.seconds,
                "failures": draws.error.notna().astype(float),
                "cautions": draws.cautioned.astype(float),
            }
        ).groupby(cells, sort=False)
        both = pd.concat([per_draw.mean(), per_draw.sem().add_suffix("_error")], axis=1)
        order = [name + suffix for name in get_args(Measure) for suffix in ("", "_error")]
        return pd.concat([per_draw.size().rename("n_draws"), both[order]], axis=1).reset_index()

    @property
    def failures(self) -> pd.DataFrame:
        """Each distinct error of each cell, how often it occurred, and the first draw with it."""
        failed = self.draws.dropna(subset="error").groupby([*CELL, "error"], sort=False)
        return failed.draw.agg(count="size", first_draw="min").reset_index()

    def summary(self) -> Text:
        """The table by design, with Monte Carlo errors in brackets, and any failures."""
        sections = []
        for design, rows in self.table.groupby("design", sort=False):
            shown = rows[["estimator", "path", "n_draws"]].assign(
                **{
                    name: rows[name].map(lambda value: figure(value, 3))
                    + rows[f"{name}_error"].map(lambda error: f" ({figure(error, 2)})")
                    for name in SHOWN
                }
            )
            sections.append(f"{design}\n{shown.to_string(index=False)}")
        failures = self.failures
        sections += [
            f"{row['estimator']} ({row['path']}) failed {row['count']} time(s) on {row['design']}, "
            f"first in draw {row['first_draw']}: {row['error']}"
            for row in failures.head(10).to_dict("records")
        ]
        if len(failures) > 10:
            sections.append(f"The result's failures list {len(failures) - 10} more kinds.")
        return Text("\n\n".join(sections) or "No draw has finished.")

    def plot(self, measure: Measure = "mse", ax: "Axes | None" = None) -> "Axes":
        """One measure for every design and estimator, with two Monte Carlo errors on each side."""
        conform(measure, Measure, "measure")
        positions, designs = pd.factorize(self.table.design)
        series = self.table.assign(position=positions).groupby(["estimator", "path"], sort=False)
        ax = plotting.axes(ax, (9, 1.2 + len(designs) * (0.2 + 0.07 * series.ngroups)))
        offsets = 0.7 * ((np.arange(series.ngroups) + 0.5) / series.ngroups - 0.5)
        handles, labels = [], []
        for offset, ((name, path), rows) in zip(offsets, series, strict=True):
            bars = 2 * rows[f"{measure}_error"]
            handles += [
                ax.errorbar(rows[measure], rows.position + offset, xerr=bars, fmt="o", ms=4)
            ]
            labels += [plotting.literal(name) + " (R)" * (path == "r")]
        if measure == "bias":
            ax.axvline(0, color="grey", linewidth=0.8)
        ax.set_yticks(range(len(designs)), [plotting.literal(name) for name in designs])
        ax.set_yticks(np.arange(len(designs) - 1) + 0.5, minor=True)
        ax.grid(which="minor", axis="y", color="0.9")
        ax.tick_params(axis="y", which="both", length=0)
        ax.set(xlabel=measure, ylim=(len(designs) - 0.5, -0.5))
        ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return ax

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
