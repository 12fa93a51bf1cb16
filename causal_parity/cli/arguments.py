"""The arguments of `estimate` and `compare`. Typer builds one of these classes, which then runs."""

from dataclasses import dataclass
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

Texts: TypeAlias = list[str] | None

# Typer leaves the estimators' own options among the words, for `specs` to read.
SETTINGS = {"ignore_unknown_options": True}
EPILOG = (
    "Every option of an estimator is a flag too, such as --estimand ATT, --n-matches 2, "
    "--bias-adjust or --outcome-learner 'Forest(n_trees=200)'. "
    "`causal-parity methods` lists the estimators and their options."
)


class Format(StrEnum):
    TABLE = auto()
    JSON = auto()
    CSV = auto()
    MARKDOWN = auto()
    LATEX = auto()


def _option(panel: str, metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **more)


@dataclass(kw_only=True)
class Estimate:
    """Estimate a treatment's effect from a CSV, Excel, Parquet, Stata or R file."""

    words: Annotated[list[str], typer.Argument(metavar="FILE", help="The data file.")]

    outcome: Annotated[str, _option("Analysis", "COLUMN", "The outcome.")]
    treatment: Annotated[list[str], _option("Analysis", "COLUMNS", "The treatment, coded 0/1.")]
    method: Annotated[
        list[str], _option("Analysis", "NAMES", "Such as ols,matching or 'DML(model=plr)'.")
    ]
    covariates: Annotated[
        Texts, _option("Analysis", "COLUMNS", "A list like age,educ, a formula, or . for the rest.")
    ] = None
    exclude: Annotated[Texts, _option("Analysis", "COLUMNS", "What . leaves out.")] = None
    weights: Annotated[str | None, _option("Analysis", "COLUMN", "Sampling weights.")] = None
    cluster: Annotated[Texts, _option("Analysis", "COLUMNS", "Clusters of rows.")] = None
    instrument: Annotated[Texts, _option("Analysis", "COLUMNS", "Instruments.")] = None
    missing: Annotated[
        str, _option("Analysis", "RULE", "For incomplete rows: raise, drop or keep.")
    ] = "raise"
    n_jobs: Annotated[int | None, _option("Analysis", "N", "Threads. Default: all cores.")] = None

    categorical: Annotated[Texts, _option("File", "COLUMNS", "Read these as categories.")] = None
    numeric: Annotated[Texts, _option("File", "COLUMNS", "Read these as numbers.")] = None
    na: Annotated[
        Texts, _option("File", "TEXTS", "What means missing, in place of NA, NaN, . and the like.")
    ] = None
    table: Annotated[
        str | None, _option("File", "NAME", "A sheet or an R data frame.", "--table", "--sheet")
    ] = None
    separator: Annotated[
        str | None, _option("File", "SIGN", "A character, or tab. Default: the header's.")
    ] = None
    decimal: Annotated[str | None, _option("File", "MARK", ". or , where either could be.")] = None
    encoding: Annotated[str | None, _option("File", "NAME", "Default: UTF-8.")] = None

    format: Annotated[
        Format,
        _option("Output", "NAME", "table, json, csv, markdown or latex.", case_sensitive=False),
    ] = Format.TABLE
    level: Annotated[float, _option("Output", "SHARE", "The level of the intervals.")] = 0.95
    html: Annotated[Path | None, _option("Output", "PATH", "Also write a report here.")] = None

    def __post_init__(self) -> None:
        from causal_parity.cli.analysis import run

        raise typer.Exit(run(self))


@dataclass(kw_only=True)
class Compare(Estimate):
    """Estimate in Python and in R, and compare every stage. Exit status 1 if they differ."""

    n_seeds: Annotated[
        int | None, _option("Comparison", "N", "Seeds for a random estimator. Default: 5 to 20.")
    ] = None
    timeout: Annotated[float | None, _option("Comparison", "SECONDS", "For each R call.")] = None
    strict: Annotated[
        bool, _option("Comparison", None, "Exit status 1 unless all agree.", "--strict")
    ] = False
