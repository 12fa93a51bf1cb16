"""One web page about some results, fit to send to a co-author. It holds no row of the data."""

import platform
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from importlib import metadata, resources
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import rbridge
from causal_parity.comparison import Comparison
from causal_parity.reports import figures
from causal_parity.reports.code import python_code
from causal_parity.reports.entries import Entry, Fits
from causal_parity.reports.tables import Table, table
from pyimpl import diagnostics
from pyimpl.errors import EstimationWarning, InputError
from pyimpl.extras import require
from pyimpl.result import Result, figure

LIBRARIES = "numpy scipy pandas numba scikit-learn formulaic xgboost xgboost-cpu pyarrow rpy2"
MAX_BALANCE_ROWS = 30
FINDINGS = {
    "agrees": "Python and R agree at every stage ({level}).",
    "explained": "Python and R part at the stage “{stage}”, where R has a known defect. "
    "R's number follows from Python's by R's rule.",
    "inconclusive": "There were too few seeds to decide the stage “{stage}” ({level}).",
    "differs": "Python and R first differ at the stage “{stage}” ({level}).",
}


class Plot(NamedTuple):
    name: str
    caption: str
    address: str


@dataclass(frozen=True)
class Section:
    """What the page says of one specification."""

    entry: Entry
    finding: str
    facts: dict[str, str]
    notes: list[str]
    plots: list[Plot]
    code: dict[str, str]


def report(
    results: Fits,
    path: str | PathLike[str] | None = None,
    *,
    title: str | None = None,
    level: float = 0.95,
) -> str:
    """A self-contained HTML page about results or comparisons, also written to `path` if given."""
    text = page(table(results, level=level), title)
    if path is not None:
        Path(path).expanduser().write_text(text, encoding="utf-8")
    return text


def require_libraries() -> Any:
    """Jinja2, having checked for matplotlib too."""
    require("matplotlib", "plot", "An HTML report")
    return require("jinja2", "plot", "An HTML report")


def page(
    lined_up: Table, title: str | None = None, reading: Mapping[str, Any] | None = None
) -> str:
    """The HTML. `reading` holds the arguments of `read`, if the data came from a file."""
    jinja2 = require_libraries()
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters["figure"] = figure
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    rows = lined_up.to_frame()
    source = f" from {reading['path']}" if reading else ""
    with warnings.catch_warnings(action="ignore", category=EstimationWarning):
        sections = [_section(entry, reading) for entry in lined_up.entries]
    text: str = environment.from_string(template).render(
        title=title or f"Effect of {_joined(rows['term'])} on {_joined(rows['outcome'])}",
        subtitle=f"Estimated{source} with causal-parity. Report of {date.today()}.",
        grid=lined_up.grid(),
        forests=[figures.forest(x, lined_up.level) for _, x in rows.groupby("outcome", sort=False)],
        sections=sections,
        versions=_versions(lined_up.entries),
    )
    return text


def _section(entry: Entry, reading: Mapping[str, Any] | None) -> Section:
    result, comparison = entry.result, entry.comparison
    facts = {"Estimator": repr(result.estimator), **result._facts()}
    notes = list(result.notes)
    code = {"Python": python_code(entry, reading)}
    if "R" in entry.paths:
        facts["R packages"] = entry.paths["R"].source
    if comparison or ("R" in entry.paths and not result.given):  # a result has only their names
        given = comparison.given if comparison else {}
        code["R"] = (
            "# rbridge.script(estimator, data) gives this code with its data, ready to run.\n"
            + rbridge.script(result.estimator, result.data, with_data=False, **given)
        )
    plots = []
    for name, draw in [("overlap", _overlap), ("balance", _balance)]:
        try:
            plots.append(draw(result))
        except InputError as error:  # such as for a treatment that is not binary
            notes.append(f"There is no {name} plot. {error}")
    return Section(entry, _finding(comparison) if comparison else "", facts, notes, plots, code)


def _finding(comparison: Comparison[Any]) -> str:
    return FINDINGS[comparison.verdict].format(level=comparison.level, stage=comparison.stage)


def _overlap(result: Result) -> Plot:
    overlap = result.overlap()
    caption = (
        "The estimated probability of treatment in each arm. Both arms should cover its range. "
        "Crump's rule would trim any shaded end."
    )
    return Plot("Overlap", caption, figures.image(lambda ax: overlap.plot(ax=ax), 4.6, 3.2))


def _balance(result: Result) -> Plot:
    caption = "The gap between the arms' means, in standard deviations. The dashes mark ±0.1."
    if not result.data.names:
        raise InputError("There are no covariates.")
    try:
        balance = result.balance()
    except InputError:
        balance = diagnostics.balance(result.data)
        caption += " This estimator gives the rows no weights, so there is no “after”."
    gaps = balance["std_diff_pooled"].abs().groupby(level=1, sort=False).max()
    if len(gaps) > MAX_BALANCE_ROWS:
        caption += f" These are the {MAX_BALANCE_ROWS} least balanced of {len(gaps):,} columns."
        shown = gaps.nlargest(MAX_BALANCE_ROWS).index
        balance = balance[balance.index.get_level_values(1).isin(shown)]
    return Plot("Balance", caption, figures.love(balance))


def _versions(entries: list[Entry]) -> dict[str, str]:
    sources = (entry.paths["R"].source for entry in entries if "R" in entry.paths)
    versions = {
        "Python": ", ".join([f"Python {platform.python_version()}", *_installed()]),
        "R": ", ".join(dict.fromkeys(part for source in sources for part in source.split(", "))),
        "System": f"{platform.system()}, {platform.machine()}",
    }
    return {name: text for name, text in versions.items() if text}


def _installed() -> Iterator[str]:
    for name in ["causal-parity", *LIBRARIES.split()]:
        yield from (f"{name} {x.version}" for x in list(metadata.distributions(name=name))[:1])


def _joined(names: "pd.Series[Any]") -> str:
    return ", ".join(map(str, names.unique()))
